import { setMaxListeners } from 'node:events';
import type { Cluster } from '../../clusters/cluster.js';
import { itemsIn, type ObjectRef } from '../../job/job.js';
import { type Focus, namespaceOf } from '../../job/operation.js';
import type { Result } from '../../job/result.js';
import type { Clock } from '../../util/time.js';
import { HttpError } from '../cloudevents/message.js';
import type { Service } from '../service.js';
import { createQueue, type WorkQueue } from './queue.js';
import { type Heard, route } from './route.js';

const RECONCILES = { running: 4, waiting: 1000 };
/** At this rate a full share drains in 10 s, which is within the grace of a shutdown. */
const APPROVALS = { running: 2, waiting: 200, rate: 20 };
/** With this many namespaces of a cluster in hand, further ones are a burst. */
const MAX_NAMESPACES = 4;

/**
 * `changed` and `request` resolve with the results of a reconcile that began after the call. They
 * reject with an `HttpError` (503) when too much is waiting, and once `drain` has been called.
 */
export interface Dispatcher {
  changed(cluster: Cluster, object: ObjectRef, heard?: Heard): Promise<Result[]>;
  request(cluster: Cluster, certificate?: string): Promise<Result[]>;
  /** How many reconciles are waiting. */
  depth(): number;
  /** How many are running. */
  active(): number;
  /** CertificateSigningRequests, which the figures above leave out. */
  readonly approvals: Pick<WorkQueue, 'depth' | 'active'>;
  /** Takes no more, and resolves when all that was taken is done. The signal cancels that work. */
  drain(signal?: AbortSignal): Promise<void>;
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
  const { concurrency } = service.config;
  const cancel = new AbortController();
  setMaxListeners(0, cancel.signal);
  const reconciles = createQueue(
    service,
    { noun: 'reconciles', cluster: RECONCILES, fleet: { running: concurrency, waiting: 20_000 } },
    cancel.signal,
  );
  // Any node can make signing requests, and a flood of them must not hold up a repair.
  const approvals = createQueue(
    service,
    {
      noun: 'signing requests',
      cluster: APPROVALS,
      fleet: { running: Math.ceil(concurrency / 4), waiting: 5000 },
    },
    cancel.signal,
  );
  let draining = false;

  const bursts = createBursts(service.clock, cancel.signal, (cluster, focus) =>
    reconciles.add(cluster, focus),
  );

  /** An upgrade may change hundreds of CRDs. Their searches are then one, which covers them all. */
  function uncrowded(cluster: Cluster, focus: Focus): Focus[] {
    if (focus.kind !== 'target' || !focus.scopes || reconciles.namespaces(cluster) < MAX_NAMESPACES)
      return [focus];
    return [
      { ...focus, scopes: undefined },
      { kind: 'discovery', isFromWatch: true },
    ];
  }

  function submit(cluster: Cluster, focus?: Focus): Promise<Result[]> {
    if (draining) return Promise.reject(new HttpError(503, 'certrotor is shutting down'));
    if (focus?.kind === 'request') return approvals.add(cluster, focus);
    if (focus?.kind === 'bundle') return bursts.join(cluster, [focus]);
    const crowded = bursts.has(cluster) || reconciles.namespaces(cluster) >= MAX_NAMESPACES;
    if (!namespaceOf(focus) || !crowded) return reconciles.add(cluster, focus);
    if (focus?.kind === 'discovery')
      return bursts.join(cluster, [{ ...focus, namespace: undefined }]);
    return bursts.join(
      cluster,
      itemsIn(cluster, service.config.trustBundles ?? []).map(({ name }) => ({
        kind: 'bundle',
        name,
      })),
    );
  }

  return {
    changed(cluster, object, heard) {
      const foci = route(service.config, cluster, object, heard).flatMap((focus) =>
        uncrowded(cluster, focus),
      );
      const all = [...new Set(foci.map((focus) => submit(cluster, focus)))];
      // Handing out the shared promise itself is what keeps a burst from costing memory.
      return all.length === 1 && all[0] ? all[0] : Promise.all(all).then((each) => each.flat());
    },
    request: (cluster, name) =>
      submit(cluster, name === undefined ? undefined : { kind: 'certificate', name }),
    depth: () => reconciles.depth(),
    active: () => reconciles.active(),
    approvals,
    async drain(signal) {
      draining = true;
      const stop = (): void => cancel.abort(signal?.reason);
      if (signal?.aborted) stop();
      signal?.addEventListener('abort', stop);
      await bursts.ended();
      await Promise.all([reconciles.emptied(), approvals.emptied()]);
      signal?.removeEventListener('abort', stop);
    },
  };
}

// A sync into a thousand namespaces echoes as a thousand events, and an upgrade may change as many
// Services. One pass over the cluster answers them all with a few lists, and waiting for them to end
// keeps it from racing their cause.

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

function createBursts(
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
