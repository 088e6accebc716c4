import { type RunnerTestCase, test, TestRunner } from 'vitest';
import { type Absence, excuse } from './obtain.js';

declare module 'vitest' {
  interface TaskMeta {
    absence?: Absence;
    /** The test stands for those of a file that could not be loaded. */
    wholeFile?: boolean;
  }
}

/**
 * Skips what throws `MissingProgram`. A hook is not covered, so ask for a program at the top of the
 * file if every test needs it, and otherwise in the test.
 */
export default class SkippingRunner extends TestRunner {
  override async importFile(...args: Parameters<TestRunner['importFile']>): Promise<void> {
    try {
      await super.importFile(...args);
    } catch (error) {
      excuse(error);
      test('every test of this file', { meta: { wholeFile: true } }, () => Promise.reject(error));
    }
  }

  async runTask(task: RunnerTestCase): Promise<void> {
    try {
      await TestRunner.getTestFn(task)();
    } catch (error) {
      task.meta.absence = excuse(error);
      task.context.skip(`needs ${task.meta.absence.name}`);
    }
  }
}
