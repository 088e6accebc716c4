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

/** Downloads and bundling happen here, once for all projects, where no test's time limit is running. */
export async function setup(): Promise<(() => Promise<void>) | undefined> {
  if (process.env.CERTROTOR_ABSENCES) return undefined;
  // Every temporary folder of the run goes in this one, those of control planes that files share too.
  const folder = temporaryFolder();
  Object.assign(process.env, { CERTROTOR_ABSENCES: folder, TMPDIR: folder });
  await Promise.all([controlPlaneBinaries().catch(warn), bundleCli()]);
  return () => rm(folder, { recursive: true, force: true, maxRetries: 5 });
}
