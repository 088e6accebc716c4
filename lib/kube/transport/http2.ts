// One HTTP/2 connection, and whether it is still fit for another request.

import {
  type ClientHttp2Stream,
  connect,
  constants,
  type IncomingHttpHeaders,
  type IncomingHttpStatusHeader,
  type Settings,
} from 'node:http2';
import type { TLSSocket } from 'node:tls';
import { SECOND } from '../../util/time.js';
import { IDLE_TIMEOUT } from './agent.js';
import { BrokenConnection, type Receiver, type Wire } from './wire.js';

const MEBIBYTE = 1024 * 1024;
/** The default of 64 KiB would cost a round trip for each 64 KiB of a long list. */
const WINDOW = 4 * MEBIBYTE;
/** What RFC 9113 lets a client assume until the server has said. */
const USUAL_STREAMS = 100;
/** In MiB. The default is too little for eight large writes at once. */
const MAX_SESSION_MEMORY = 64;

export interface Http2Connection {
  /** False after a GOAWAY, at the server's limit on streams, and once it may be dead. */
  hasRoom(): boolean;
  readonly send: Wire;
  close(): void;
}

/** It is pinged every `timeout`, and given up if the server says nothing until the next time. */
export function openHttp2(
  origin: string,
  socket: TLSSocket,
  timeout: number,
  onClose: () => void,
): Http2Connection {
  const session = connect(origin, {
    createConnection: () => socket,
    maxSessionMemory: MAX_SESSION_MEMORY,
    settings: { enablePush: false, initialWindowSize: WINDOW },
  });
  let maxStreams = USUAL_STREAMS;
  let streams = 0;
  let idleSince = Date.now();
  /** Counts the signs of life. */
  let activity = 0;
  let activityAtPing = -1;
  let suspect = false;
  let isDead = false;
  let failure: Error | undefined;

  const noteActivity = (): number => activity++;
  // By the wall clock, which goes on while a function is frozen and its connections are dropped.
  const isSpent = (): boolean =>
    streams === 0 && (suspect || Date.now() - idleSince > IDLE_TIMEOUT);
  const isOpen = (): boolean => !session.closed && !session.destroyed;
  const closeAsDead = (): void => {
    isDead = true;
    session.destroy();
    // The session would first wait for its last bytes to leave, which a dead peer never allows.
    socket.destroy();
  };
  const pinger = setInterval(
    () => {
      if (isSpent() || activity === activityAtPing) closeAsDead();
      // Node sends no ping after a GOAWAY. Each stream still has its own deadline.
      activityAtPing = isOpen() && session.ping(noteActivity) ? activity : -1;
    },
    Math.max(timeout, SECOND),
  ).unref();

  session.on('connect', () => session.setLocalWindowSize(WINDOW));
  session.on('remoteSettings', ({ maxConcurrentStreams = USUAL_STREAMS }: Settings) => {
    maxStreams = Math.max(maxConcurrentStreams, 1);
  });
  session.on('error', (error: Error) => (failure = error));
  session.on('close', () => {
    clearInterval(pinger);
    onClose();
  });

  // All streams share these listeners. A stream's native half outlives it until a full collection,
  // and closures of its own would keep its reply alive.
  const receivers = new Map<ClientHttp2Stream, Receiver>();

  function onResponse(
    this: ClientHttp2Stream,
    reply: IncomingHttpHeaders & IncomingHttpStatusHeader,
  ): void {
    noteActivity();
    receivers.get(this)?.onResponse(reply[':status'] ?? 0, reply);
    this.on('data', onData).on('end', onEnd);
  }

  function onData(this: ClientHttp2Stream, chunk: Buffer): void {
    noteActivity();
    receivers.get(this)?.onData(chunk);
  }

  function onEnd(this: ClientHttp2Stream): void {
    // Node also ends a stream that was cut off.
    if (this.rstCode || isDead) onError.call(this);
    else receivers.get(this)?.onEnd();
    receivers.delete(this);
  }

  function onError(this: ClientHttp2Stream, error?: Error): void {
    const cause = error?.cause instanceof Error ? error.cause : error;
    const receiver = receivers.get(this);
    receivers.delete(this);
    receiver?.onError(failure ?? cause ?? Object.assign(new Error('closed'), { code: 'EPIPE' }));
  }

  function onStreamClose(this: ClientHttp2Stream): void {
    if (--streams === 0) {
      idleSince = Date.now();
      session.unref();
    }
    onError.call(this);
  }

  const send: Wire = ({ method, path, headers, body }, receiver) => {
    const stream = session.request(
      { ...headers, ':method': method, ':path': path },
      { endStream: body === undefined },
    );
    if (body !== undefined) stream.end(body);
    if (streams++ === 0) session.ref();
    receivers.set(stream, receiver);
    stream.on('response', onResponse).on('error', onError).on('close', onStreamClose);
    const activityAtStart = activity;
    return (reason) => {
      stream.close(constants.NGHTTP2_CANCEL);
      stream.destroy();
      if (reason.code !== 'Timeout' || activity > activityAtStart) return reason;
      suspect = true;
      // It worked before, so the fault may lie with it and not with the server.
      return activityAtStart > 0 ? new BrokenConnection(reason.code, reason.message) : reason;
    };
  };

  session.unref();
  return {
    hasRoom: () => isOpen() && !suspect && streams < maxStreams && !isSpent(),
    send,
    close: closeAsDead,
  };
}
