// How long a healthy API server may keep a request, in its queue or with its webhooks.

import { type Clock, SECOND } from '../../util/time.js';
import type { HttpRequest } from './pool.js';

/** The most that the API server gives a write, which outlasts a webhook's longest timeout of 30 s. */
const ADMISSION = 34 * SECOND;
/** Enough for a write that no webhook hangs on. */
const PROMPT = 2 * SECOND;
/** Priority and Fairness queues a watch for so long, whatever it asks for. */
const WATCH_QUEUE = 15 * SECOND;

export interface Patience {
  /** The request with its deadlines. */
  timed(request: HttpRequest): HttpRequest;
  /** Call it when an attempt has ended, in whatever way. */
  note(request: HttpRequest, sentAt: number): void;
}

/**
 * A webhook that hangs holds up each write that it reviews. After `allowance` of that, a write has
 * to be prompt, which leaves time for the work that the webhook does not concern.
 */
export function createPatience(
  requestTimeout: number,
  clock: Clock,
  allowance = Infinity,
): Patience {
  let slowSince = Infinity;
  return {
    timed(request) {
      if (request.stream) return { ...request, grace: WATCH_QUEUE };
      // The query of a call to a pod is the pod's.
      if (request.transport) return request;
      // The server queues a request for a quarter of this, and then answers 429 while we still listen.
      if (request.method === 'GET') return withServerTimeout(request, requestTimeout);
      const grace = clock.now() - slowSince > Math.max(allowance, ADMISSION) ? PROMPT : ADMISSION;
      return { ...withServerTimeout(request, grace), grace };
    },
    note({ method }, sentAt) {
      if (method !== 'GET' && clock.now() - sentAt > PROMPT)
        slowSince = Math.min(slowSince, sentAt);
    },
  };
}

function withServerTimeout(request: HttpRequest, timeout: number): HttpRequest {
  const { path } = request;
  const parameter = `timeout=${Math.ceil(timeout / SECOND)}s`;
  return { ...request, path: `${path}${path.includes('?') ? '&' : '?'}${parameter}` };
}
