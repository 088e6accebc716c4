import type { Reporter, TestCase, TestModule, Vitest } from 'vitest/node';
import { explain } from './obtain.js';

/** Ends the run with the tests that were skipped for want of a program, and how to get each. */
export function skipReporter(): Reporter {
  let vitest: Vitest;

  /** A file that could not be loaded has declared no tests, so Vitest reads them from its text. */
  async function namesOf(test: TestCase): Promise<string[]> {
    const { module } = test;
    const declared = test.meta().wholeFile
      ? await vitest.experimental_parseSpecification(module.toTestSpecification())
      : undefined;
    const tests = [...(declared?.children.allTests() ?? [])];
    return (tests.length > 0 ? tests : [test]).map(
      ({ fullName }) => `${module.relativeModuleId} > ${fullName}`,
    );
  }

  return {
    onInit(given): void {
      vitest = given;
    },
    async onTestRunEnd(modules: readonly TestModule[]): Promise<void> {
      const groups = new Map<string, { explanation: string; names: string[] }>();
      for (const test of modules.flatMap((module) => [...module.children.allTests('skipped')])) {
        const { absence } = test.meta();
        if (!absence) continue;
        const group = groups.get(absence.name) ?? { explanation: explain(absence), names: [] };
        group.names.push(...(await namesOf(test)));
        groups.set(absence.name, group);
      }
      if (groups.size === 0) return;

      // The longest list comes first, and the advice last, where it is still on the screen.
      const sorted = [...groups].sort(([, a], [, b]) => b.names.length - a.names.length);
      const lists = sorted.map(([program, { names }]) =>
        [`SKIPPED for want of ${program}:`, ...names.map((name) => `  ${name}`)].join('\n'),
      );
      const advice = sorted.map(
        ([, { names, explanation }]) => `${names.length} SKIPPED. ${explanation}`,
      );
      vitest.logger.log(`${[...lists, 'THIS RUN IS INCOMPLETE.', ...advice].join('\n\n')}\n`);
    },
  };
}
