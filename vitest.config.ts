import { defineConfig, type TestProjectInlineConfiguration } from 'vitest/config';
import { NO_CLOUD } from './test/support/clouds.js';
import { reporters, runner } from './test/support/programs/vitest-options.js';

const SETUP = 'test/support/global-setup.ts';

function project(name: string, settings: TestProjectInlineConfiguration['test']) {
  const test = {
    name,
    include: [`test/${name}/**/*.test.ts`],
    runner,
    env: NO_CLOUD,
    // A worker keeps its modules, its warm CLIs and its shared control plane from file to file.
    isolate: false,
    setupFiles: 'test/support/file-setup.ts',
    // These catch a hang. No test passes or fails by how fast the machine is.
    testTimeout: 600_000,
    hookTimeout: 600_000,
    maxConcurrency: 4,
  };
  return { test: { ...test, ...settings } };
}

export default defineConfig({
  test: {
    reporters,
    // Tests spend much of their time waiting for servers.
    maxWorkers: 4,
    projects: [
      project('unit', { testTimeout: 120_000 }),
      project('integration', { globalSetup: SETUP }),
      project('full', { globalSetup: SETUP }),
      project('node', {
        include: ['test/node/*.test.ts', 'test/integration/live/*.test.ts'],
        globalSetup: [SETUP, 'test/support/node/global-setup.ts'],
      }),
    ],
  },
});
