import { controlPlaneBinaries } from './binaries.js';

/** Downloads happen here, once, where no test's time limit is running. */
export async function setup(): Promise<void> {
  await controlPlaneBinaries();
}
