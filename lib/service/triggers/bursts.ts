// A sync into a thousand namespaces echoes as a thousand events, and an upgrade may change as many
// Services. One pass over the cluster answers them all with a few lists, and waiting for them to end
// keeps it from racing their cause.

import type { Cluster } from '../../clusters/cluster.js';
import type { Focus } from '../../job/operation.js';
import type { Result } from '../../job/result.js';
import type { Clock } from '../../util/time.js';

const QUIET = 500;
const MAX_PAUSES = 20;

interface Burst {
  cluster: Cluster;
  readonly foci: Map<string, Focus>;
  quiet: boolean;
  readonly results: Promise<Result[]>;
}

export interface Bursts {
  /** Reconciles these once the cluster's events pause, along with all others asked for by then. */
  join(cluster: Cluster, foci: readonly Focus[]): Promise<Result[]>;
  has(cluster: Cluster): boolean;
  /** Resolves when the bursts that are open now have been answered. */
  ended(): Promise<unknown>;
}

export function createBursts(
  clock: Clock,
  signal: AbortSignal,
  reconcile: (cluster: Cluster, focus: Focus) => Promise<Result[]>,
): Bursts {
  const open = new Map<string, Burst>();

  async function answer(name: string): Promise<Result[]> {
    for (let pauses = 1; ; pauses++) {
      await clock.sleep(QUIET, signal).catch(() => undefined);
      const burst = open.get(name);
      if (!burst) return [];
      if (burst.quiet || pauses === MAX_PAUSES) {
        open.delete(name);
        const each = [...burst.foci.values()].map((focus) => reconcile(burst.cluster, focus));
        return (await Promise.all(each)).flat();
      }
      burst.quiet = true;
    }
  }

  return {
    join(cluster, foci) {
      const known = open.get(cluster.name);
      const burst = known ?? {
        cluster,
        foci: new Map<string, Focus>(),
        quiet: true,
        results: answer(cluster.name),
      };
      burst.cluster = cluster;
      burst.quiet = !known;
      for (const focus of foci) burst.foci.set(JSON.stringify(focus), focus);
      open.set(cluster.name, burst);
      return burst.results;
    },
    has: ({ name }) => open.has(name),
    ended: () => Promise.allSettled([...open.values()].map(({ results }) => results)),
  };
}
