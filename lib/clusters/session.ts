import type { Connection } from '../kube/client.js';
import { KubeError } from '../kube/errors.js';
import { MINUTE, roughly, SECOND } from '../util/time.js';
import type { Cluster } from './cluster.js';
import { createLimiter } from './limiter.js';

const PATIENCE = SECOND;
const MAX_STALLED = 128;
const MIN_VISIT_TIMEOUT = 5 * MINUTE;

export interface VisitOptions {
  readonly config: { readonly concurrency: number; readonly requestTimeout: number };
  /** Leave the connections open for the next sweep of the same clusters. */
  readonly keepWarm?: boolean;
  readonly signal?: AbortSignal;
  /** For one whole visit to a cluster, in milliseconds. */
  readonly visitTimeout?: number;
}

/** Lends a connection to a cluster when its turn comes, under a deadline. */
export type Visit = <T>(cluster: Cluster, work: (api: Connection) => Promise<T>) => Promise<T>;

/** Each has its own turns. A visit that waits for others must not share theirs. */
export function createVisitor({ config, keepWarm, signal, visitTimeout }: VisitOptions): Visit {
  const { concurrency, requestTimeout } = config;
  const slots = createLimiter({ concurrency, patience: PATIENCE, maxStalled: MAX_STALLED });
  const limit = visitTimeout ?? Math.max(MIN_VISIT_TIMEOUT, 10 * requestTimeout);

  return (cluster, work) =>
    slots(async (onReply) => {
      const end = new AbortController();
      const stop = (): void => end.abort(signal?.reason);
      const deadline = setTimeout(() => {
        end.abort(
          new KubeError('Timeout', `the cluster was not finished within ${roughly(limit)}`),
        );
      }, limit);
      if (signal?.aborted) stop();
      signal?.addEventListener('abort', stop);

      let api: Connection | undefined;
      try {
        api = cluster.connect({ requestTimeout, signal: end.signal, onReply, keepWarm });
        return await work(api);
      } finally {
        clearTimeout(deadline);
        signal?.removeEventListener('abort', stop);
        api?.close();
      }
    });
}
