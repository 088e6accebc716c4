// A CA rotation waits for the bundles that carry its CAs, wherever in the fleet those go.

import type { BundlePropagation } from '../certificates/plan/snapshot.js';
import type { SyncBundles } from '../certificates/run.js';
import type { CertificateSpec } from '../certificates/spec.js';
import type { Cluster } from '../clusters/cluster.js';
import { modeOf } from '../job/operation.js';
import { forCluster } from '../job/remedy.js';
import { isFailure } from '../job/result.js';
import { startRun, type Sweep } from '../job/run.js';
import { holds } from '../pki/bundle.js';
import type { Certificate } from '../pki/certificate.js';
import { latest } from '../util/async.js';
import { oncePer } from '../util/memo.js';
import { matchesSelector } from '../util/selector.js';
import { createSources } from './sources.js';
import type { TrustBundle } from './spec.js';
import type { Sync } from './sync-result.js';
import { syncBundles } from './sync.js';

export function propagator(
  bundles: readonly TrustBundle[],
  certificates: readonly CertificateSpec[],
): SyncBundles {
  async function deliver(
    sweep: Sweep,
    bundle: TrustBundle,
    clusters: readonly Cluster[],
  ): Promise<Sync[]> {
    const sources = createSources(sweep, certificates);
    const visit = sweep.visitor();
    const chosen = new Set(sweep.fleet.chosen.map(({ name }) => name));
    const deliveries = clusters
      .filter(
        ({ unreadable, labels }) => unreadable ?? matchesSelector(bundle.clusterSelector, labels),
      )
      .map(async (cluster) => {
        const writes = modeOf(sweep.operation) === 'apply' && chosen.has(cluster.name);
        const operation = { kind: writes ? 'reconcile' : 'status' } as const;
        const syncs = await visit(cluster, (stay) =>
          syncBundles(startRun(sweep, stay, operation), [bundle], sources),
        );
        for (const { result } of syncs)
          if (writes && result.actions.length > 0)
            sweep.report(forCluster(result, cluster, sweep.fleet.env));
        return syncs;
      });
    return (await Promise.all(deliveries)).flat();
  }

  // Clusters that rotate together share their deliveries.
  const toFleet = oncePer(
    (sweep: Sweep) =>
      new Map(bundles.map((each) => [each, latest(() => deliver(sweep, each, sweep.fleet.all))])),
  );

  return async ({ sweep, cluster, withoutPermit }, certificate, ca) => {
    const deliveries = [...toFleet(sweep)].flatMap(([bundle, everywhere]) => {
      const sources = bundle.sources.flatMap((source) =>
        source.type === 'certificate' && source.name === certificate ? source : [],
      );
      if (sources.some(({ clusters }) => clusters && matchesSelector(clusters, cluster.labels)))
        return everywhere();
      return sources.some(({ clusters }) => !clusters) ? deliver(sweep, bundle, [cluster]) : [];
    });
    const syncs = deliveries.length > 0 ? await withoutPermit(() => Promise.all(deliveries)) : [];
    return propagationOf(syncs.flat(), ca);
  };
}

function propagationOf(syncs: readonly Sync[], ca: Certificate | undefined): BundlePropagation {
  const behind = syncs
    .filter(
      ({ delivered }) =>
        !delivered ||
        (ca && !holds(delivered.certificates, ca) && !delivered.withheld.has(ca.fingerprint)),
    )
    .map(({ result }) => result);
  return {
    lacking: behind.map(
      ({ name, cluster, reason }) => `the trust bundle ${name} in ${cluster} (${reason})`,
    ),
    failing: behind.some(isFailure),
    drifted: ca !== undefined && syncs.some(({ added }) => added.has(ca.fingerprint)),
  };
}
