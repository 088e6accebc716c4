import { bundleCli } from './cli.js';
import { controlPlaneBinaries } from './programs/binaries.js';

/** Downloads and bundling happen here, once, where no test's time limit is running. */
export async function setup(): Promise<void> {
  await Promise.all([controlPlaneBinaries(), bundleCli()]);
}
