// Who is connected to which cluster, and whose turn it is.

import { setMaxListeners } from 'node:events';
import type { Connection } from '../kube/client.js';
import { KubeError } from '../kube/errors.js';
import { createSockets, type Sockets } from '../kube/transport/pool.js';
import { createLocks, type Locks } from '../util/async.js';
import { MINUTE, roughly, systemClock } from '../util/time.js';
import type { Cluster } from './cluster.js';
import { createLimiter, STALLING, type Turn } from './limiter.js';

const LEAST_TIME_LIMIT = 5 * MINUTE;
/** The share of a visit's time that may go by on webhooks that hang. */
const FOR_ADMISSION = 0.6;
const WARM_FOR = 5 * MINUTE;
const OUT_OF_TURN: Turn = { reportProgress: () => undefined, withoutPermit: (wait) => wait() };

/** A stay in one cluster. */
export interface Visit {
  readonly cluster: Cluster;
  readonly api: Connection;
  /** Aborts when the visit is stopped or out of time. */
  readonly signal: AbortSignal;
  /** Shared by all the visits to this cluster in the process. */
  readonly locks: Locks;
  /** Whatever waits for a visit to another cluster goes through this, or the two could deadlock. */
  readonly withoutPermit: Turn['withoutPermit'];
  /** The same turn and sockets under a time limit of its own, so that one slow job costs no other. */
  readonly withNewDeadline: <T>(work: (visit: Visit) => Promise<T>) => Promise<T>;
}

export type Visitor = <T>(cluster: Cluster, work: (visit: Visit) => Promise<T>) => Promise<T>;

export interface VisitOptions {
  readonly signal?: AbortSignal | undefined;
  /** Leave the session open for a while, since another visit is likely. */
  readonly keepWarm?: boolean | undefined;
  /** When the signal will abort at the latest, in milliseconds since the epoch. */
  readonly deadline?: number | undefined;
}

/** One session for each cluster that is in use, however many visits it has at once. */
export interface Sessions {
  /** All visitors share `concurrency`, and take turns. */
  visitor(options: VisitOptions): Visitor;
  /** For the hub, which members wait for, and for repairs, which have a bounded queue of their own. */
  outOfTurn(options: VisitOptions): Visitor;
  /** Keeps the session open until the signal aborts, and gives a connection on it that takes no turn. */
  hold(cluster: Cluster, signal: AbortSignal): Connection;
  /** Ends the sessions that were kept warm. */
  close(): void;
}

export interface SessionSettings {
  readonly concurrency: number;
  readonly requestTimeout: number;
  /** For one piece of work in one cluster. */
  readonly timeLimit?: number;
}

interface Session {
  readonly sockets: Sockets;
  readonly locks: Locks;
  users: number;
  /** Running while the session is kept warm. */
  idleTimer?: NodeJS.Timeout | undefined;
}

export function createSessions(settings: SessionSettings): Sessions {
  const { concurrency, requestTimeout } = settings;
  const { timeLimit = Math.max(LEAST_TIME_LIMIT, 10 * requestTimeout) } = settings;
  const limiter = createLimiter({ concurrency, ...STALLING });
  const sessions = new Map<Cluster, Session>();

  function join(cluster: Cluster, keepWarm = false): Session {
    const session = sessions.get(cluster) ?? {
      sockets: createSockets(),
      locks: createLocks(),
      users: 0,
    };
    sessions.set(cluster, session);
    session.users++;
    if (keepWarm)
      session.idleTimer =
        session.idleTimer?.refresh() ??
        setTimeout(stopKeepingWarm, WARM_FOR, cluster, session).unref();
    return session;
  }

  function leave(cluster: Cluster, session: Session): void {
    session.users--;
    closeIfUnused(cluster, session);
  }

  function stopKeepingWarm(cluster: Cluster, session: Session): void {
    clearTimeout(session.idleTimer);
    session.idleTimer = undefined;
    closeIfUnused(cluster, session);
  }

  function closeIfUnused(cluster: Cluster, session: Session): void {
    if (session.users > 0 || session.idleTimer) return;
    sessions.delete(cluster);
    session.sockets.close();
  }

  async function visit<T>(
    cluster: Cluster,
    options: VisitOptions,
    turn: Turn,
    work: (visit: Visit) => Promise<T>,
  ): Promise<T> {
    const { signal: outer, keepWarm } = options;
    const end = new AbortController();
    const { signal } = end;
    const stop = (): void => end.abort(outer?.reason);
    const deadline = setTimeout(() => {
      const message = `the cluster was not finished within ${roughly(timeLimit)}`;
      end.abort(new KubeError('Timeout', message));
    }, timeLimit);
    if (outer?.aborted) stop();
    outer?.addEventListener('abort', stop);

    const session = join(cluster, keepWarm);
    const { sockets, locks } = session;
    const timeLeft = Math.min(timeLimit, (options.deadline ?? Infinity) - systemClock.now());
    const api = cluster.connect({
      requestTimeout,
      admissionAllowance: timeLeft * FOR_ADMISSION,
      signal,
      onReply: turn.reportProgress,
      sockets,
    });
    const withNewDeadline: Visit['withNewDeadline'] = (next) => visit(cluster, options, turn, next);
    try {
      return await work({
        cluster,
        api,
        signal,
        locks,
        withoutPermit: turn.withoutPermit,
        withNewDeadline,
      });
    } finally {
      clearTimeout(deadline);
      outer?.removeEventListener('abort', stop);
      api.close();
      leave(cluster, session);
    }
  }

  return {
    visitor(options) {
      if (options.signal) setMaxListeners(0, options.signal);
      const queue = limiter.queue();
      return (cluster, work) => queue((turn) => visit(cluster, options, turn, work));
    },
    outOfTurn: (options) => (cluster, work) => visit(cluster, options, OUT_OF_TURN, work),
    hold(cluster, signal) {
      const session = join(cluster);
      signal.addEventListener('abort', () => leave(cluster, session), { once: true });
      return cluster.connect({ requestTimeout, signal, sockets: session.sockets });
    },
    close() {
      for (const [cluster, session] of sessions) stopKeepingWarm(cluster, session);
    },
  };
}
