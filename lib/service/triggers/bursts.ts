// A sync into a thousand namespaces echoes as a thousand events. One pass over each bundle answers
// them all with a few lists, and waiting for them to end keeps it from racing that sync.

import type { Cluster } from '../../clusters/cluster.js';
import type { Result } from '../../job/result.js';
import type { Clock } from '../../util/time.js';

const QUIET = 500;
const MAX_PAUSES = 20;

interface Burst {
  cluster: Cluster;
  readonly bundles: Set<string>;
  quiet: boolean;
  readonly results: Promise<Result[]>;
}

export interface Bursts {
  /** Syncs these bundles once the cluster's events pause, along with all others asked for by then. */
  join(cluster: Cluster, bundles: readonly string[]): Promise<Result[]>;
  has(cluster: Cluster): boolean;
  /** Resolves when the bursts that are open now have been answered. */
  ended(): Promise<unknown>;
}

export function createBursts(
  clock: Clock,
  signal: AbortSignal,
  sync: (cluster: Cluster, bundle: string) => Promise<Result[]>,
): Bursts {
  const open = new Map<string, Burst>();

  async function answer(name: string): Promise<Result[]> {
    for (let pauses = 1; ; pauses++) {
      await clock.sleep(QUIET, signal).catch(() => undefined);
      const burst = open.get(name);
      if (!burst) return [];
      if (burst.quiet || pauses === MAX_PAUSES) {
        open.delete(name);
        const each = [...burst.bundles].map((bundle) => sync(burst.cluster, bundle));
        return (await Promise.all(each)).flat();
      }
      burst.quiet = true;
    }
  }

  return {
    join(cluster, bundles) {
      const known = open.get(cluster.name);
      const burst = known ?? {
        cluster,
        bundles: new Set<string>(),
        quiet: true,
        results: answer(cluster.name),
      };
      burst.cluster = cluster;
      burst.quiet = !known;
      for (const bundle of bundles) burst.bundles.add(bundle);
      open.set(cluster.name, burst);
      return burst.results;
    },
    has: ({ name }) => open.has(name),
    ended: () => Promise.allSettled([...open.values()].map(({ results }) => results)),
  };
}
