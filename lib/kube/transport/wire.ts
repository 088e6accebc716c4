// What HTTP/1.1 and HTTP/2 have in common, and the names for what goes wrong on either.

import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import { ProxyError } from '../../util/proxy/rules.js';
import { roughly, SECOND } from '../../util/time.js';
import { KubeError } from '../errors.js';
import { redact } from '../redact.js';

export interface Outgoing {
  readonly method: string;
  readonly path: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body?: string | undefined;
  /** How long the server may keep it, on top of the usual timeout. */
  readonly grace?: number | undefined;
}

export interface Receiver {
  /** The request goes over HTTP/2, where many can be under way and a dead connection is noticed. */
  onMultiplexed(): void;
  onResponse(status: number, headers: IncomingHttpHeaders): void;
  onData(chunk: Buffer): void;
  /** Only if the reply is whole. */
  onEnd(): void;
  /** It may be called again, also after the reply has ended. */
  onError(error: Error): void;
}

/** Starts a request. What it returns ends it for a reason, and gives the error to report. */
export type Wire = (request: Outgoing, receiver: Receiver) => (reason: KubeError) => KubeError;

/** A connection that broke, as against one that could not be made: another may well work. */
export class BrokenConnection extends KubeError {}

export function noAnswer(server: string, timeout: number): KubeError {
  const limit = timeout < 2 * SECOND ? `${timeout}ms` : roughly(timeout);
  return new KubeError('Timeout', `${server} did not answer within ${limit}`);
}

const TLS_CODE = /^ERR_(TLS|SSL|OSSL)_|CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$|^EPROTO$/;

export function networkFailure(error: NodeJS.ErrnoException, server: string): KubeError {
  if (error instanceof KubeError) return error;
  if (error instanceof ProxyError) return new KubeError('ConnectionFailed', redact(error.message));
  const code = error.code ?? '';
  if (TLS_CODE.test(code)) {
    // OpenSSL's own messages are stack dumps; Node's say which name or which check failed.
    const cause = error.message.includes('SSL routines') ? code : redact(error.message);
    return new KubeError('TlsFailed', `TLS with ${server} failed: ${cause}`);
  }
  if (code.startsWith('HPE_')) return new KubeError('BadResponse', `${server} does not speak HTTP`);
  if (code === 'ECONNRESET' || code === 'EPIPE' || code.startsWith('ERR_HTTP2_')) {
    return new BrokenConnection('ConnectionFailed', `${server} dropped the connection`);
  }
  const Failure = code === 'EAI_AGAIN' ? BrokenConnection : KubeError;
  const cause = redact(error.message) || code;
  return new Failure('ConnectionFailed', `cannot connect to ${server}: ${cause}`);
}
