import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import pLimit from 'p-limit';
import { KubeError } from '../errors.js';
import type { Route } from './route.js';
import { type Incoming, networkFailure, noAnswer, type Outgoing } from './wire.js';

export interface Reply {
  readonly status: number;
  readonly retryAfter?: string;
  readonly date?: string;
  readonly body: Buffer;
}

/**
 * Takes a successful reply as it arrives. The exchange resolves at its head, with an empty `body`,
 * so that thousands of open watches keep nothing of the calls that opened them.
 */
export interface Stream {
  /** When the server has been asked to end it. One that outlasts this by the timeout is dead. */
  readonly lasts: number;
  /** `pinged`: the death of its connection will be noticed long before that. */
  opened(pinged: boolean): void;
  /** What it throws ends the request. */
  received(chunk: Buffer): void;
  ended(error?: KubeError): void;
}

export interface Limits {
  /** For connecting, sending and the whole of the reply. */
  readonly timeout: number;
  /** Of all the replies that are arriving at one time, and of each after decompression. */
  readonly maxBytes: number;
}

export type Abort = (reason: KubeError) => void;

/** What the requests of one connection share. */
export interface Traffic extends Limits {
  /** Ends a request. It costs far less than a listener on an AbortSignal for each. */
  readonly inFlight: Set<Abort>;
  /** The bytes so far of each reply that is arriving. */
  readonly buffered: Map<Abort, number>;
  onMultiplexed(): void;
}

/** One at a time, since each may come to the limit. */
const inTurn = pLimit(1);
const NOTHING = Buffer.alloc(0);

export function isSuccess({ status }: Pick<Reply, 'status'>): boolean {
  return status >= 200 && status < 300;
}

/** One request and its reply. */
export function exchange(
  { server, send }: Route,
  request: Outgoing,
  traffic: Traffic,
  stream?: Stream,
): Promise<Reply> {
  const { timeout, maxBytes, inFlight, buffered } = traffic;
  return new Promise((resolve, reject) => {
    let multiplexed = false;
    let fail: Abort = reject;
    const limit = timeout + (request.grace ?? 0);
    let timer = setTimeout(() => abort(noAnswer(server, limit)), limit);

    /** False if it was over already. */
    function finish(): boolean {
      if (!inFlight.delete(abort)) return false;
      clearTimeout(timer);
      buffered.delete(abort);
      return true;
    }

    function abort(reason: KubeError): void {
      if (finish()) fail(cancel(reason));
    }

    function follow({ status, body }: Incoming, taker: Stream): void {
      clearTimeout(timer);
      const silent = (): void => abort(new KubeError('Timeout', `${server} has gone silent`));
      timer = setTimeout(silent, taker.lasts + timeout);
      fail = (error) => taker.ended(error);
      resolve({ status, body: NOTHING });
      taker.opened(multiplexed);
      body.on('data', (chunk: Buffer) => {
        try {
          taker.received(chunk);
        } catch (error) {
          abort(error instanceof KubeError ? error : new KubeError('BadResponse', 'unreadable'));
        }
      });
      body.on('end', () => {
        if (finish()) taker.ended();
      });
    }

    function gather({ status, headers, body }: Incoming): void {
      const chunks: Buffer[] = [];
      body.on('data', (chunk: Buffer) => {
        if (!inFlight.has(abort)) return;
        chunks.push(chunk);
        buffered.set(abort, (buffered.get(abort) ?? 0) + chunk.length);
        largestOverLimit(traffic)?.(tooLarge(server, maxBytes));
      });
      body.on('end', () => {
        if (!finish()) return;
        const { date, 'retry-after': retryAfter } = headers;
        const reply = { status, retryAfter, date, body: Buffer.concat(chunks.splice(0)) };
        const isGzipped = headers['content-encoding'] === 'gzip';
        resolve(isGzipped ? inTurn(unpack, reply, server, maxBytes) : reply);
      });
    }

    inFlight.add(abort);
    const cancel = send(request, {
      onMultiplexed() {
        multiplexed = true;
        traffic.onMultiplexed();
      },
      onResponse: (reply) => (stream && isSuccess(reply) ? follow(reply, stream) : gather(reply)),
      onError: (error) => abort(networkFailure(error, server)),
    });
  });
}

/** The largest reply, once all together are past the limit. The last to grow may be a small one. */
function largestOverLimit({ buffered, maxBytes }: Traffic): Abort | undefined {
  const sizes = [...buffered.values()];
  if (sizes.reduce((sum, size) => sum + size, 0) <= maxBytes) return undefined;
  return [...buffered.keys()][sizes.indexOf(Math.max(...sizes))];
}

async function unpack(reply: Reply, server: string, maxBytes: number): Promise<Reply> {
  try {
    return { ...reply, body: await promisify(gunzip)(reply.body, { maxOutputLength: maxBytes }) };
  } catch (error) {
    if (error instanceof RangeError) throw tooLarge(server, maxBytes);
    throw new KubeError('BadResponse', `${server} sent damaged gzip`);
  }
}

function tooLarge(server: string, maxBytes: number): KubeError {
  return new KubeError(
    'BadResponse',
    `${server} sent a reply of over ${maxBytes} bytes`,
    'TooLarge',
  );
}
