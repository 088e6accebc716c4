import type { IncomingHttpHeaders } from 'node:http';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import pLimit from 'p-limit';
import { CANCELLED, KubeError } from '../errors.js';
import type { Route } from './route.js';
import { networkFailure, noAnswer, type Outgoing, type Receiver, type Wire } from './wire.js';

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

export interface Abortable {
  abort(reason: KubeError): void;
}

/** What the requests of one connection share. */
export interface Traffic extends Limits {
  /** It costs far less than a listener on an AbortSignal for each. */
  readonly inFlight: Set<Abortable>;
  /** The bytes so far of each reply that is arriving. */
  readonly buffered: Map<Abortable, number>;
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
  return new Promise((resolve, reject) => {
    new Exchange(server, traffic, stream, { resolve, reject, chunks: [] }).start(send, request);
  });
}

/** The reply so far, and who waits for it. */
interface Awaited {
  readonly resolve: (reply: Reply | Promise<Reply>) => void;
  readonly reject: (error: KubeError) => void;
  readonly chunks: Buffer[];
  head?: Omit<Reply, 'body'>;
  isGzipped?: boolean;
}

/** A class, since closures would take three times the memory in each open watch. */
class Exchange implements Receiver, Abortable {
  private multiplexed = false;
  private timer: NodeJS.Timeout | undefined;
  private cancel: ReturnType<Wire> | undefined;

  constructor(
    private readonly server: string,
    private readonly traffic: Traffic,
    private readonly stream: Stream | undefined,
    /** Undefined once the stream has taken over. */
    private awaited: Awaited | undefined,
  ) {}

  start(send: Wire, request: Outgoing): void {
    const limit = this.traffic.timeout + (request.grace ?? 0);
    this.timer = setTimeout(() => this.abort(noAnswer(this.server, limit)), limit);
    this.traffic.inFlight.add(this);
    try {
      this.cancel = send(request, this);
    } catch (error) {
      this.onError(error instanceof Error ? error : CANCELLED);
    }
  }

  abort(reason: KubeError): void {
    if (!this.finish()) return;
    const error = this.cancel?.(reason) ?? reason;
    if (this.awaited) this.awaited.reject(error);
    else this.stream?.ended(error);
  }

  onMultiplexed(): void {
    this.multiplexed = true;
    this.traffic.onMultiplexed();
  }

  onResponse(status: number, headers: IncomingHttpHeaders): void {
    const { awaited, stream } = this;
    if (!awaited || !this.traffic.inFlight.has(this)) return;
    if (stream && isSuccess({ status })) {
      awaited.resolve({ status, body: NOTHING });
      this.follow(stream);
    } else {
      awaited.head = { status, retryAfter: headers['retry-after'], date: headers.date };
      awaited.isGzipped = headers['content-encoding'] === 'gzip';
    }
  }

  onData(chunk: Buffer): void {
    const { inFlight, buffered, maxBytes } = this.traffic;
    if (!inFlight.has(this)) return;
    if (this.awaited) {
      this.awaited.chunks.push(chunk);
      buffered.set(this, (buffered.get(this) ?? 0) + chunk.length);
      return largestOverLimit(this.traffic)?.abort(tooLarge(this.server, maxBytes));
    }
    try {
      this.stream?.received(chunk);
    } catch (error) {
      this.abort(error instanceof KubeError ? error : new KubeError('BadResponse', 'unreadable'));
    }
  }

  onEnd(): void {
    if (!this.finish()) return;
    if (!this.awaited) return this.stream?.ended();
    const { resolve, chunks, head, isGzipped } = this.awaited;
    const reply = { status: 0, ...head, body: Buffer.concat(chunks.splice(0)) };
    resolve(isGzipped ? inTurn(unpack, reply, this.server, this.traffic.maxBytes) : reply);
  }

  onError(error: Error): void {
    this.abort(networkFailure(error, this.server));
  }

  private follow(stream: Stream): void {
    this.awaited = undefined;
    clearTimeout(this.timer);
    this.timer = setTimeout(
      () => this.abort(new KubeError('Timeout', `${this.server} has gone silent`)),
      stream.lasts + this.traffic.timeout,
    );
    stream.opened(this.multiplexed);
  }

  /** False if it was over already. */
  private finish(): boolean {
    if (!this.traffic.inFlight.delete(this)) return false;
    clearTimeout(this.timer);
    this.traffic.buffered.delete(this);
    return true;
  }
}

/** The largest reply, once all together are past the limit. The last to grow may be a small one. */
function largestOverLimit({ buffered, maxBytes }: Traffic): Abortable | undefined {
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
