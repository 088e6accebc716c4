import { setMaxListeners } from 'node:events';
import { backoff } from '../../util/async.js';
import { systemCode } from '../../util/errors.js';
import { type Clock, SECOND, systemClock } from '../../util/time.js';
import type { Authenticator } from '../auth/authenticator.js';
import type { Credentials } from '../auth/credentials.js';
import { KubeError, MAX_RETRY_AFTER, stoppedBy, Throttled } from '../errors.js';
import { isSuccess, type Reply } from './exchange.js';
import { createPatience } from './patience.js';
import { createPool, type HttpRequest, type Sockets } from './pool.js';
import { type Access, parseJson, refusal } from './refusal.js';
import { type ClockOffset, createOffsetGauge } from './server-time.js';
import { BrokenConnection } from './wire.js';

const MAX_RETRIES = 3;
/** As client-go. A server that asks for patience is not failing. */
const MAX_THROTTLED_RETRIES = 10;
const FIRST_BACKOFF = 200;
const MAX_BACKOFF = 2 * SECOND;
export const MAX_REPLY_BYTES = 16 * 1024 * 1024;

export interface ConnectOptions {
  /** For each attempt at a request, in milliseconds. A write has the time for admission besides. */
  readonly requestTimeout: number;
  /** For how long webhooks that hang are waited for. Default: always. */
  readonly admissionAllowance?: number;
  /** Requests fail with its reason if that is a `KubeError`, and as `Cancelled` otherwise. */
  readonly signal?: AbortSignal;
  /** Called for each reply, whatever its status. */
  readonly onReply?: () => void;
  /** Shared with other connections to this cluster, and closed by whoever lends them. */
  readonly sockets?: Sockets;
  /** Times the pauses between retries. */
  readonly clock?: Clock;
  readonly maxReplyBytes?: number;
}

export type Call = HttpRequest &
  Access & {
    readonly retry?: boolean;
    /** Told the size of a successful reply before it is parsed. What it throws fails the call. */
    readonly onSize?: (bytes: number) => void;
  };

/** Authenticated requests to one cluster, retried where that can help. */
export interface Session {
  /** The JSON of a successful reply. */
  call(call: Call): Promise<unknown>;
  clockOffset(): ClockOffset;
  close(): void;
}

export function openSession(
  credentials: Credentials,
  authenticator: Authenticator,
  options: ConnectOptions,
): Session {
  const { requestTimeout, signal, onReply, clock = systemClock } = options;
  const maxBytes = options.maxReplyBytes ?? MAX_REPLY_BYTES;
  const pool = createPool(credentials, { timeout: requestTimeout, maxBytes }, options.sockets);
  const gauge = createOffsetGauge();
  const patience = createPatience(requestTimeout, clock, options.admissionAllowance);
  const lifetime = new AbortController();
  setMaxListeners(0, lifetime.signal);

  function close(): void {
    const reason = stoppedBy(signal);
    signal?.removeEventListener('abort', close);
    lifetime.abort(reason);
    pool.close(reason);
  }
  if (signal?.aborted) close();
  else signal?.addEventListener('abort', close);

  async function persist(call: Call): Promise<unknown> {
    let retries = 0;
    const left = { failed: MAX_RETRIES, throttled: MAX_THROTTLED_RETRIES };
    let timedOut = false;
    let reauthenticated = false;
    const pauseOrThrow = async (error: unknown, asked = 0): Promise<void> => {
      const cause = error instanceof Throttled ? 'throttled' : 'failed';
      if (call.retry === false || left[cause]-- === 0) throw error;
      const pause = backoff(retries++, FIRST_BACKOFF, MAX_BACKOFF);
      await clock.sleep(asked + pause * (0.5 + Math.random() / 2), lifetime.signal);
    };

    for (;;) {
      const identity = await authenticator.identity(lifetime.signal);
      const sentAt = clock.now();
      let reply: Reply;
      try {
        reply = await pool
          .send(patience.timed(call), identity)
          .finally(() => patience.note(call, sentAt));
      } catch (error) {
        const isBroken = error instanceof BrokenConnection;
        // A cluster that has never answered is more likely gone than busy.
        const isBusy = isTimeout(error) && pool.hasAnswered();
        // If the whole cluster has gone silent, the next read shows that.
        if (isBusy && !isBroken && call.method !== 'GET')
          throw new KubeError('ServerError', error.message, 'Stalled');
        if (isBusy && !timedOut) timedOut = true;
        else if (!isBroken) throw error;
        await pauseOrThrow(error);
        continue;
      }
      onReply?.();
      gauge.note(reply.date, sentAt, clock.now());
      if (isSuccess(reply)) {
        call.onSize?.(reply.body.length);
        return parseJson(reply.body);
      }

      const error = refusal(reply, call, identity);
      if (error.code === 'ServerError' && error.detail !== 'Stalled') {
        const asked = retryAfter(reply, clock.now());
        await pauseOrThrow(
          reply.status === 429 ? new Throttled(error.message, asked) : error,
          asked,
        );
      } else if (error.code === 'Unauthorized' && !reauthenticated) {
        if (!authenticator.refused(identity)) throw error;
        reauthenticated = true;
      } else {
        throw error;
      }
    }
  }

  return {
    async call(call) {
      try {
        lifetime.signal.throwIfAborted();
        return await persist(call);
      } catch (error) {
        lifetime.signal.throwIfAborted();
        // Node refuses a header or an argument by throwing, and its message may quote the value.
        const code = systemCode(error);
        if (!code?.startsWith('ERR_')) throw error;
        throw new KubeError(
          'BadCredentials',
          `no request can be made with this credential (${code})`,
        );
      }
    },
    clockOffset: () => gauge.read(),
    close,
  };
}

function isTimeout(error: unknown): error is KubeError {
  return error instanceof KubeError && error.code === 'Timeout';
}

function retryAfter({ retryAfter: header = '0' }: Reply, now: number): number {
  const wait = /^\d+$/.test(header) ? Number(header) * SECOND : Date.parse(header) - now;
  return wait > 0 ? Math.min(wait, MAX_RETRY_AFTER) : 0;
}
