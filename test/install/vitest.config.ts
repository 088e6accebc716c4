import { defineConfig } from 'vitest/config';
import { reporters, runner } from '../support/programs/vitest-options.js';

// Apart from `npm test`, because these install from the registry and take minutes.
export default defineConfig({
  test: {
    include: ['test/install/*.test.ts'],
    reporters,
    runner,
    globalSetup: 'test/support/global-setup.ts',
    testTimeout: 900_000,
    hookTimeout: 900_000,
  },
});
