import { defineConfig, type TestProjectInlineConfiguration } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';
import { NO_CLOUD } from './test/support/clouds.js';
import { reporters, runner } from './test/support/programs/vitest-options.js';

const SETUP = 'test/support/global-setup.ts';
const ON_A_NODE = [SETUP, 'test/support/node/global-setup.ts'];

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

/** Those tests wait minutes for the kubelet, and the others can run meanwhile. */
class NodeFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const place = ({ project }: TestSpecification) => (project.name === 'node' ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => place(a) - place(b));
  }
}

export default defineConfig({
  test: {
    reporters,
    // Tests spend much of their time waiting for servers.
    maxWorkers: 4,
    sequence: { sequencer: NodeFirst },
    projects: [
      project('unit', { testTimeout: 120_000 }),
      project('integration', { globalSetup: SETUP }),
      project('full', {
        include: ['test/full/**/*.test.ts', 'test/unit/certificates/model/*.test.ts'],
        globalSetup: SETUP,
        provide: { moreSeeds: true },
      }),
      project('node', {
        include: ['test/node/*.test.ts', 'test/integration/live/*.test.ts'],
        globalSetup: ON_A_NODE,
      }),
      project('soak', { globalSetup: ON_A_NODE }),
    ],
  },
});
