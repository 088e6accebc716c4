import { bundleCli } from './cli.js';
import { controlPlaneBinaries } from './programs/binaries.js';
import { excuse, explain } from './programs/obtain.js';
import { folderOfThisRun } from './programs/processes.js';

function warn(error: unknown): void {
  console.error(
    `\n${explain(excuse(error))}\nEVERY TEST THAT NEEDS AN API SERVER WILL BE SKIPPED.\n`,
  );
}

/** Downloads and bundling happen here, once for all projects, where no test's time limit is running. */
export async function setup(): Promise<void> {
  if (process.env.CERTROTOR_ABSENCES) return;
  process.env.CERTROTOR_ABSENCES = folderOfThisRun();
  await Promise.all([controlPlaneBinaries().catch(warn), bundleCli()]);
}
