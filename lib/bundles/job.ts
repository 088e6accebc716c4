import type { CertificateSpec } from '../certificates/spec.js';
import type { Cluster } from '../clusters/cluster.js';
import { itemsIn, type Job } from '../job/job.js';
import type { Focus } from '../job/operation.js';
import { perSweep } from '../job/run.js';
import { matchesSelector } from '../util/selector.js';
import { permissions, sourcePermissions, watches } from './permissions.js';
import { createSources } from './sources.js';
import type { TrustBundle } from './spec.js';
import { syncBundles } from './sync.js';

export function bundlesJob(
  configured: readonly TrustBundle[],
  certificates: readonly CertificateSpec[],
): Job<TrustBundle> {
  const sourcesOf = perSweep((sweep) => createSources(sweep, certificates));
  return {
    about: { kind: 'TrustBundle', name: '*' },
    configured,
    items: ({ cluster, focus }) =>
      Promise.resolve(itemsIn(cluster, configured).filter((each) => isInFocus(focus, each))),
    readsFrom: (bundle) => gathersFrom(bundle, certificates),
    async reconcile(run, bundles) {
      const syncs = await syncBundles(run, bundles, sourcesOf(run.sweep));
      return syncs.map(({ result }) => result);
    },
    permissions,
    hubPermissions: (bundle) => sourcePermissions(bundle, 'hub'),
    watches,
  };
}

function isInFocus(focus: Focus | undefined, { name }: TrustBundle): boolean {
  return !focus || focus.kind === 'namespace' || (focus.kind === 'bundle' && focus.name === name);
}

function gathersFrom(
  { sources }: TrustBundle,
  certificates: readonly CertificateSpec[],
): ((cluster: Cluster) => boolean) | undefined {
  const gathered = sources.flatMap((source) =>
    source.type === 'certificate' && source.clusters ? source : [],
  );
  if (gathered.length === 0) return undefined;
  return (cluster) =>
    gathered.some(
      ({ name, clusters }) =>
        matchesSelector(clusters, cluster.labels) &&
        itemsIn(cluster, certificates).some((each) => each.name === name),
    );
}
