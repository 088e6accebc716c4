import type { Run } from '../reconcile/run.js';
import type { Sources, Sync } from './content.js';
import type { TrustBundle } from './policy.js';
export function syncBundles(
  _run: Run,
  _bundles: readonly TrustBundle[],
  _sources: Sources,
): Promise<Sync[]> {
  return Promise.reject(new Error('not built'));
}
