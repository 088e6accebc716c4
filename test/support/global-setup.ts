import { rm } from 'node:fs/promises';
import { bundleCli } from './cli.js';
import { controlPlaneBinaries } from './programs/binaries.js';
import { excuse, explain } from './programs/obtain.js';
import { temporaryFolder } from './programs/processes.js';

function warn(error: unknown): void {
  console.error(
    `\n${explain(excuse(error))}\nEVERY TEST THAT NEEDS AN API SERVER WILL BE SKIPPED.\n`,
  );
}

/** Downloads and bundling happen here, once, where no test's time limit is running. */
export async function setup(): Promise<() => Promise<void>> {
  const absences = temporaryFolder();
  process.env.CERTROTOR_ABSENCES = absences;
  await Promise.all([controlPlaneBinaries().catch(warn), bundleCli()]);
  return () => rm(absences, { recursive: true, force: true });
}
