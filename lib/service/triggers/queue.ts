import pLimit, { type LimitFunction } from 'p-limit';
import type { Cluster } from '../../clusters/cluster.js';
import { createLimiter } from '../../clusters/limiter.js';
import { type Focus, namespaceOf } from '../../job/operation.js';
import type { Result } from '../../job/result.js';
import { SECOND } from '../../util/time.js';
import { HttpError } from '../cloudevents/message.js';
import type { Service } from '../service.js';

const STALLING = { stallAfter: SECOND, maxStalled: 256 };

export interface QueueLimits {
  /** What waits here, for the refusal. */
  readonly noun: string;
  readonly fleet: { readonly running: number; readonly waiting: number };
  /** One cluster gets a small share of each limit, so that it cannot use up the others'. */
  readonly cluster: {
    readonly running: number;
    readonly waiting: number;
    /** How many may start in a second. Omitted: any number. */
    readonly rate?: number;
  };
}

export interface WorkQueue {
  /** The results of a reconcile that begins after the call, or an `HttpError` (503) when full. */
  add(cluster: Cluster, focus?: Focus): Promise<Result[]>;
  /** How many of a cluster's turns, waiting or running, are for one namespace. */
  namespaces(cluster: Cluster): number;
  /** How many reconciles are waiting. */
  depth(): number;
  /** How many are running. */
  active(): number;
  /** Resolves when all that has been added so far is done. */
  emptied(): Promise<unknown>;
}

interface Pending {
  /** As the latest caller gave it, which has the freshest credentials. */
  cluster: Cluster;
  started: boolean;
  readonly results: Promise<Result[]>;
}

interface ClusterQueue {
  readonly limit: LimitFunction;
  /** The last turn of each focus. */
  readonly turns: Map<string, Pending>;
  waiting: number;
  namespaces: number;
}

const isForNamespace = (focus: Focus | undefined): boolean =>
  namespaceOf(focus) !== undefined || (focus?.kind === 'target' && focus.scopes !== undefined);

/** Queues share no worker, so a full one holds up no other. The signal cancels the work. */
export function createQueue(service: Service, limits: QueueLimits, signal: AbortSignal): WorkQueue {
  const inTurn = createLimiter({ concurrency: limits.fleet.running, ...STALLING }).queue();
  const clusterQueues = new Map<string, ClusterQueue>();
  /** Outlives a lane, which ends whenever a sender waits for its reply. */
  const nextStart = new Map<string, number>();
  let waiting = 0;
  let running = 0;

  async function pace({ name }: Cluster, rate: number): Promise<void> {
    const now = service.clock.now();
    const start = Math.max(now, nextStart.get(name) ?? now);
    nextStart.set(name, start + SECOND / rate);
    if (start > now) await service.clock.sleep(start - now, signal).catch(() => undefined);
  }

  function add(cluster: Cluster, focus?: Focus): Promise<Result[]> {
    const clusterQueue = clusterQueues.get(cluster.name) ?? {
      limit: pLimit(limits.cluster.running),
      turns: new Map<string, Pending>(),
      waiting: 0,
      namespaces: 0,
    };
    const key = JSON.stringify(focus ?? null);
    const last = clusterQueue.turns.get(key);
    // A turn that has started may already have read the object, so only one that has not is shared.
    if (last && !last.started) {
      last.cluster = cluster;
      return last.results;
    }
    if (clusterQueue.waiting >= limits.cluster.waiting || waiting >= limits.fleet.waiting)
      return Promise.reject(new HttpError(503, `too many ${limits.noun} are waiting`));

    async function run(): Promise<Result[]> {
      turn.started = true;
      clusterQueue.waiting--;
      waiting--;
      running++;
      try {
        return await service.reconcile({
          clusters: [turn.cluster],
          focus,
          signal,
          keepWarm: true,
          outOfTurn: true,
        });
      } finally {
        running--;
        if (isForNamespace(focus)) clusterQueue.namespaces--;
        if (clusterQueue.turns.get(key) === turn) clusterQueue.turns.delete(key);
        if (clusterQueue.turns.size === 0) clusterQueues.delete(cluster.name);
      }
    }
    const queue = (): Promise<Result[]> =>
      clusterQueue.limit(async () => {
        if (limits.cluster.rate) await pace(cluster, limits.cluster.rate);
        return inTurn(run);
      });
    const results = (last?.results ?? Promise.resolve()).then(queue, queue);
    const turn: Pending = { cluster, started: false, results };
    clusterQueue.turns.set(key, turn);
    clusterQueues.set(cluster.name, clusterQueue);
    if (isForNamespace(focus)) clusterQueue.namespaces++;
    clusterQueue.waiting++;
    waiting++;
    return results;
  }

  return {
    add,
    namespaces: ({ name }) => clusterQueues.get(name)?.namespaces ?? 0,
    depth: () => waiting,
    active: () => running,
    emptied() {
      const turns = [...clusterQueues.values()].flatMap((clusterQueue) => [
        ...clusterQueue.turns.values(),
      ]);
      return Promise.allSettled(turns.map(({ results }) => results));
    },
  };
}
