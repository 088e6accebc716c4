import { itemsIn, type Job, type JobItem } from '../job/job.js';
import type { Operation } from '../job/operation.js';
import type { Result } from '../job/result.js';
import type { Run } from '../job/run.js';
import { cleanUp } from './apply/cleanup.js';
import { reconcileCertificates } from './apply/reconcile.js';
import { permissions, watches } from './permissions.js';
import type { CertificateSpec } from './spec.js';
import type { CertificateRun, SyncBundles } from './run.js';

export function certificatesJob(
  configured: readonly CertificateSpec[],
  syncBundles: SyncBundles,
): Job<CertificateSpec> {
  /** Every certificate that this cluster has. */
  const resolve = (run: Run): Promise<CertificateSpec[]> =>
    Promise.resolve(itemsIn(run.cluster, configured));

  return {
    about: { kind: 'Certificate', name: '*' },
    configured,
    items: async (run) =>
      (await resolve(run)).filter(
        (each) =>
          isInFocus(run, each) &&
          !(each.mode === 'monitor' && run.sweep.operation.kind === 'request'),
      ),
    async reconcile(given, items) {
      const run = await certificateRun(given, await resolve(given), syncBundles);
      if (run.sweep.operation.kind === 'cleanup') return cleanUp(run, items);
      const results = (await reconcileCertificates(run, items)).map((each) => amongAll(run, each));
      // A run with no focus comes to the bundles anyway. Here they must not keep a retired CA.
      const changed =
        run.focus && run.mode === 'apply' && run.intent?.kind !== 'release'
          ? results.filter(({ actions }) => actions.length > 0)
          : [];
      await Promise.all(changed.map(({ name }) => syncBundles(run, name)));
      return results;
    },
    permissions,
    hubPermissions: ({ issuer }) => issuer?.hubPermissions() ?? [],
    watches,
  };
}

export async function certificateRun(
  run: Run,
  neighbours: readonly CertificateSpec[],
  syncBundles: SyncBundles,
): Promise<CertificateRun> {
  const { operation } = run.sweep;
  return {
    ...run,
    intent: operation.kind === 'request' ? operation.intent : undefined,
    probe: needsProbe(operation)
      ? (await import('../servers/probe.js')).probeThrough(run.api)
      : undefined,
    neighbours,
    syncBundles,
  };
}

export function isInFocus({ focus, sweep, cluster }: Run, { name }: JobItem): boolean {
  if (focus?.kind === 'certificate') return focus.name === name;
  if (focus?.kind === 'admitted') return sweep.gate.mayStart(cluster.name, name);
  return !focus || focus.kind === 'certificates' || focus.kind === 'target';
}

/** A request for all is for those that certrotor manages. */
export function amongAll({ intent, focus }: CertificateRun, result: Result): Result {
  const isOthers = result.reason === 'OnlyMonitored';
  return intent && focus?.kind === 'certificates' && isOthers
    ? { ...result, state: 'Skipped' }
    : result;
}

function needsProbe(operation: Operation): boolean {
  if (operation.kind === 'status') return operation.live === true;
  const intent = operation.kind === 'request' ? operation.intent : undefined;
  return intent?.kind === 'retire' && !intent.force;
}
