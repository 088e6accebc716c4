import { availableParallelism, constants, loadavg } from 'node:os';
import { bundleCli } from '../support/cli.js';
import { controlPlaneBinaries } from '../support/programs/binaries.js';
import { folderOfThisRun } from '../support/programs/processes.js';
import { createInjector } from './faults.js';
import { startFleet } from './fleet.js';
import { readOptions } from './options.js';
import { say, soak } from './soak.js';
import { evidence, judge, table } from './verdict.js';

/** For starting and converging. A soak that takes longer has hung. */
const OVERHEAD_SECONDS = 300;

const load = () => `load ${loadavg()[0]?.toFixed(1)} on ${availableParallelism()} cores`;

function scratchFolder(): string {
  const folder = folderOfThisRun();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const)
    process.on(signal, () => process.exit(128 + constants.signals[signal]));
  return folder;
}

async function main(): Promise<number> {
  const options = readOptions(process.argv.slice(2), process.env);
  const { seconds, seed, sabotage } = options;
  say(`Seed ${seed}, Node ${process.version}, ${load()}${sabotage ? ', with sabotage' : ''}`);
  await Promise.all([controlPlaneBinaries(), bundleCli()]);
  const limit = seconds + OVERHEAD_SECONDS;
  setTimeout(() => {
    console.error(`The soak did not end within ${limit} s`);
    process.exit(1);
  }, limit * 1000);

  const injector = createInjector(seed);
  const fleet = await startFleet(scratchFolder(), injector.faults);
  const findings = await soak(fleet, injector, options);
  await fleet.stop();

  const checks = judge(findings, seconds);
  const passed = checks.every((check) => check.passed);
  console.log(`\n${table(checks)}\n\n${evidence(findings).join('\n')}\n`);
  say(`${passed ? 'Passed' : 'FAILED'} with seed ${seed}, ${load()}`);
  return passed ? 0 : 1;
}

// Exiting outright ends whatever an error has left running.
process.exit(
  await main().catch((error: unknown) => {
    console.error(error instanceof Error ? error.message : error);
    return 1;
  }),
);
