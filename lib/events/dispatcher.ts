import { setMaxListeners } from 'node:events';
import pLimit, { type LimitFunction } from 'p-limit';
import type { Cluster } from '../fleet/cluster.js';
import { createSlots } from '../fleet/slots.js';
import type { Focus } from '../reconcile/run.js';
import type { Result } from '../report/result.js';
import type { Service } from '../service/service.js';
import { SECOND } from '../util/time.js';
import { createBursts } from './bursts.js';
import { Refusal } from './message.js';
import { bundlesIn, type ObjectRef, route } from './route.js';

/** One cluster gets a small share of each limit, so that it cannot use up the others'. */
const PER_CLUSTER = { running: 4, waiting: 1000 };
const MAX_WAITING = 20_000;
/** With this many namespaces of a cluster in hand, further ones are a burst. */
const MAX_NAMESPACES = 4;
const STALLING = { patience: SECOND, maxStalled: 256 };

/**
 * `changed` and `request` resolve with the results of a reconcile that began after the call. They
 * reject with a `Refusal` (503) when too much is waiting, and once `drain` has been called.
 */
export interface Dispatcher {
  changed(cluster: Cluster, object: ObjectRef): Promise<Result[]>;
  request(cluster: Cluster, certificate?: string): Promise<Result[]>;
  /** How many reconciles are waiting. */
  depth(): number;
  /** How many are running. */
  active(): number;
  /** Takes no more, and resolves when all that was taken is done. The signal cancels that work. */
  drain(signal?: AbortSignal): Promise<void>;
}

interface Turn {
  /** As the latest caller gave it, which has the freshest credentials. */
  cluster: Cluster;
  started: boolean;
  readonly results: Promise<Result[]>;
}

interface Lane {
  readonly limit: LimitFunction;
  /** The last turn of each focus. */
  readonly turns: Map<string, Turn>;
  waiting: number;
  /** How many turns, waiting or running, are for one namespace. */
  namespaces: number;
}

/** Whether the same request could go better a little later. */
export function isRetryable({ state, reason, resumeAt }: Result): boolean {
  return (
    state === 'Unreachable' ||
    reason === 'NotSettled' ||
    (reason === 'Conflict' && resumeAt !== undefined)
  );
}

export function createDispatcher(service: Service): Dispatcher {
  const slots = createSlots({ concurrency: service.config.concurrency, ...STALLING });
  const lanes = new Map<string, Lane>();
  const cancel = new AbortController();
  setMaxListeners(0, cancel.signal);
  let waiting = 0;
  let running = 0;
  let draining = false;

  const bursts = createBursts(service.clock, cancel.signal, (cluster, name) =>
    enqueue(cluster, { kind: 'bundle', name }),
  );

  function submit(cluster: Cluster, focus?: Focus): Promise<Result[]> {
    if (draining) return Promise.reject(new Refusal(503, 'certrotor is shutting down'));
    if (focus?.kind === 'bundle') return bursts.join(cluster, [focus.name]);
    const crowded =
      bursts.has(cluster) || (lanes.get(cluster.name)?.namespaces ?? 0) >= MAX_NAMESPACES;
    if (focus?.kind !== 'namespace' || !crowded) return enqueue(cluster, focus);
    return bursts.join(
      cluster,
      bundlesIn(service.config, cluster).map(({ name }) => name),
    );
  }

  function enqueue(cluster: Cluster, focus?: Focus): Promise<Result[]> {
    const lane = lanes.get(cluster.name) ?? {
      limit: pLimit(PER_CLUSTER.running),
      turns: new Map<string, Turn>(),
      waiting: 0,
      namespaces: 0,
    };
    const key = JSON.stringify(focus ?? null);
    const last = lane.turns.get(key);
    // A turn that has started may already have read the object, so only one that has not is shared.
    if (last && !last.started) {
      last.cluster = cluster;
      return last.results;
    }
    if (lane.waiting >= PER_CLUSTER.waiting || waiting >= MAX_WAITING)
      return Promise.reject(new Refusal(503, 'too many reconciles are waiting'));

    async function run(): Promise<Result[]> {
      turn.started = true;
      lane.waiting--;
      waiting--;
      running++;
      try {
        const { signal } = cancel;
        return await service.reconcile({ clusters: [turn.cluster], focus, signal, keepWarm: true });
      } finally {
        running--;
        if (focus?.kind === 'namespace') lane.namespaces--;
        if (lane.turns.get(key) === turn) lane.turns.delete(key);
        if (lane.turns.size === 0) lanes.delete(cluster.name);
      }
    }
    const queue = (): Promise<Result[]> => lane.limit(() => slots(run));
    const results = (last?.results ?? Promise.resolve()).then(queue, queue);
    const turn: Turn = { cluster, started: false, results };
    lane.turns.set(key, turn);
    lanes.set(cluster.name, lane);
    if (focus?.kind === 'namespace') lane.namespaces++;
    lane.waiting++;
    waiting++;
    return results;
  }

  return {
    changed(cluster, object) {
      const foci = route(service.config, cluster, object);
      const all = [...new Set(foci.map((focus) => submit(cluster, focus)))];
      // Handing out the shared promise itself is what keeps a burst from costing memory.
      return all.length === 1 && all[0] ? all[0] : Promise.all(all).then((each) => each.flat());
    },
    request: (cluster, name) =>
      submit(cluster, name === undefined ? undefined : { kind: 'certificate', name }),
    depth: () => waiting,
    active: () => running,
    async drain(signal) {
      draining = true;
      const stop = (): void => cancel.abort(signal?.reason);
      if (signal?.aborted) stop();
      signal?.addEventListener('abort', stop);
      await bursts.ended();
      const turns = [...lanes.values()].flatMap((lane) => [...lane.turns.values()]);
      await Promise.allSettled(turns.map(({ results }) => results));
      signal?.removeEventListener('abort', stop);
    },
  };
}
