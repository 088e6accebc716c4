import { defineConfig } from 'vitest/config';
import { NO_CLOUD } from './test/support/clouds.js';
import { reporters, runner } from './test/support/programs/vitest-options.js';

export default defineConfig({
  test: {
    reporters,
    projects: [
      {
        test: {
          name: 'unit',
          runner,
          env: NO_CLOUD,
          include: ['test/unit/**/*.test.ts'],
          testTimeout: 60_000,
        },
      },
      {
        test: {
          name: 'integration',
          include: ['test/integration/**/*.test.ts'],
          runner,
          env: NO_CLOUD,
          globalSetup: 'test/support/global-setup.ts',
          // These catch a hang. No test passes or fails by how fast the machine is.
          testTimeout: 180_000,
          hookTimeout: 180_000,
          maxConcurrency: 4,
        },
      },
    ],
  },
});
