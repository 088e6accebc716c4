// Trust bundles across the fleet: which go where, and what a CA rotation has to wait for.

import type { SyncBundles } from '../certificates/run.js';
import type { Cluster } from '../clusters/cluster.js';
import { createVisitor } from '../clusters/session.js';
import type { Focus } from '../job/operation.js';
import type { Result } from '../job/result.js';
import { holds } from '../pki/bundle.js';
import type { SweepOptions } from '../sweep/sweep.js';
import { latest } from '../util/async.js';
import { matchesSelector } from '../util/selector.js';
import type { Sources, Sync } from './content.js';
import type { TrustBundle } from './spec.js';
import { syncBundles } from './sync.js';

export interface Distributor {
  /** Syncs the bundles in focus. Those that gather CAs from other clusters wait for `certificates`. */
  sync(cluster: Cluster, certificates: () => Promise<unknown>): Promise<Result[]>;
  /** For the certificates of one cluster. */
  carryFrom(origin: Cluster): SyncBundles;
  /** What came of the syncs that certificates asked for. */
  readonly carried: readonly Result[];
}

function gathers({ sources }: TrustBundle): boolean {
  return sources.some((source) => source.type === 'certificate' && source.clusters);
}

export function bundlesFor(
  { labels }: Cluster,
  { config, focus, starting }: SweepOptions,
): TrustBundle[] {
  const inFocus = ({ name }: TrustBundle): boolean =>
    !focus || focus.kind === 'namespace' || (focus.kind === 'bundle' && focus.name === name);
  return (config.trustBundles ?? []).filter(
    (bundle) => !starting && inFocus(bundle) && matchesSelector(bundle.clusterSelector, labels),
  );
}

export function createDistributor(
  options: SweepOptions,
  newSources: () => Sources,
  shared: () => Sources,
): Distributor {
  const { config, clock, mode, focus, surroundings } = options;
  const { trustBundles = [] } = config;
  const { all, chosen } = surroundings;
  const toWrite = createVisitor(options);
  const carried: Result[] = [];

  async function syncIn(
    cluster: Cluster,
    bundles: readonly TrustBundle[],
    sources: Sources,
    only?: Focus,
  ): Promise<Sync[]> {
    const mayWrite = chosen.some(({ name }) => name === cluster.name);
    const run = {
      cluster: cluster.name,
      clock,
      mode: mayWrite ? mode : 'status',
      focus: only,
    } as const;
    return toWrite(cluster, (api) => syncBundles({ ...run, api }, bundles, sources));
  }

  async function deliver(bundle: TrustBundle, clusters: readonly Cluster[]): Promise<Sync[]> {
    const sources = newSources();
    const destinations = clusters.filter(
      (cluster) => cluster.unreadable ?? matchesSelector(bundle.clusterSelector, cluster.labels),
    );
    const syncs = (
      await Promise.all(destinations.map((cluster) => syncIn(cluster, [bundle], sources)))
    ).flat();
    if (mode === 'apply')
      carried.push(
        ...syncs.map(({ result }) => result).filter(({ actions }) => actions.length > 0),
      );
    return syncs;
  }

  // Clusters that rotate together share their deliveries.
  const everywhere = new Map(
    trustBundles.map((bundle) => [bundle, latest(() => deliver(bundle, all))]),
  );

  function deliveriesOf(origin: Cluster, certificate: string): Promise<Sync[]>[] {
    return [...everywhere].flatMap(([bundle, toFleet]) => {
      const sources = bundle.sources.flatMap((source) =>
        source.type === 'certificate' && source.name === certificate ? source : [],
      );
      if (sources.some(({ clusters }) => clusters && matchesSelector(clusters, origin.labels)))
        return toFleet();
      return sources.some(({ clusters }) => !clusters) ? deliver(bundle, [origin]) : [];
    });
  }

  return {
    carried,
    async sync(cluster, certificates) {
      const bundles = bundlesFor(cluster, options);
      if (bundles.length === 0) return [];
      if (bundles.some(gathers)) await certificates();
      return (await syncIn(cluster, bundles, shared(), focus)).map(({ result }) => result);
    },
    carryFrom: (origin) => async (certificate, ca) => {
      const syncs = (await Promise.all(deliveriesOf(origin, certificate))).flat();
      const behind = syncs.filter(
        ({ delivered }) =>
          !delivered ||
          (ca && !holds(delivered.certificates, ca) && !delivered.withheld.has(ca.fingerprint)),
      );
      return {
        lacking: behind.map(
          ({ result }) => `the trust bundle ${result.name} in ${result.cluster} (${result.reason})`,
        ),
        failing: behind.some(
          ({ result }) => result.state === 'Broken' || result.state === 'Unreachable',
        ),
        drifted: ca !== undefined && syncs.some(({ added }) => added.has(ca.fingerprint)),
      };
    },
  };
}
