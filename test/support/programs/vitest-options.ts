import { skipReporter } from './reporter.js';

export const runner = 'test/support/programs/runner.ts';

export const reporters = [
  'default',
  ...(process.env.GITHUB_ACTIONS ? ['github-actions'] : []),
  skipReporter(),
];
