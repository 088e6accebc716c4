import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 60_000 } },
      {
        test: {
          name: 'integration',
          include: ['test/integration/**/*.test.ts'],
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
