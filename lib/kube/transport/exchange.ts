import http from 'node:http';
import https from 'node:https';
import { gunzip } from 'node:zlib';
import { roughly, SECOND } from '../../util/time.js';
import { KubeError } from '../errors.js';
import { redact } from '../redact.js';

export interface Reply {
  readonly status: number;
  readonly retryAfter?: string;
  readonly date?: string;
  readonly body: Buffer;
}

/** Takes a successful reply as it arrives, and leaves its `body` empty. */
export interface Stream {
  /** When the server has been asked to end it. One that outlasts this by the timeout is dead. */
  readonly lasts: number;
  opened(): void;
  /** What it throws ends the request. */
  received(chunk: Buffer): void;
}

export interface Limits {
  /** For connecting, sending and the whole of the reply. */
  readonly timeout: number;
  /** Before and after decompression. */
  readonly maxBytes: number;
}

/** A connection that broke, as against one that could not be made: another may well work. */
export class BrokenConnection extends KubeError {}

export type Abort = (reason: KubeError) => void;

/**
 * One request and its whole reply. While under way it can be ended through `inFlight`, which costs
 * far less than a listener on an AbortSignal for each request.
 */
export function exchange(
  options: https.RequestOptions,
  body: string | undefined,
  { timeout, maxBytes }: Limits,
  inFlight: Set<Abort>,
  stream?: Stream,
): Promise<Reply> {
  const server = (): string => `${options.hostname ?? ''}:${options.port ?? ''}`;
  const tooLarge = (): KubeError =>
    new KubeError('BadResponse', `${server()} sent a reply of over ${maxBytes} bytes`);

  return new Promise((resolve, reject) => {
    const request = (options.protocol === 'http:' ? http : https).request(options);
    const finish = (): void => {
      clearTimeout(timer);
      inFlight.delete(abort);
    };
    const abort: Abort = (reason) => {
      finish();
      request.destroy();
      reject(reason);
    };
    const onError = (error: Error): void => abort(networkFailure(error, server()));
    let timer = setTimeout(() => {
      const limit = timeout < 2 * SECOND ? `${timeout}ms` : roughly(timeout);
      abort(new KubeError('Timeout', `${server()} did not answer within ${limit}`));
    }, timeout);
    inFlight.add(abort);

    request.on('error', onError);
    request.on('response', (response) => {
      const { statusCode: status = 0, headers } = response;
      response.on('error', onError);
      if (stream && status === 200) {
        clearTimeout(timer);
        const silent = (): void => abort(new KubeError('Timeout', `${server()} has gone silent`));
        timer = setTimeout(silent, stream.lasts + timeout);
        stream.opened();
        response.on('data', (chunk: Buffer) => {
          try {
            stream.received(chunk);
          } catch (error) {
            abort(error instanceof KubeError ? error : new KubeError('BadResponse', 'unreadable'));
          }
        });
        response.on('end', () => {
          finish();
          resolve({ status, body: Buffer.alloc(0) });
        });
        return;
      }

      const chunks: Buffer[] = [];
      let size = 0;
      response.on('data', (chunk: Buffer) => {
        size += chunk.length;
        if (size > maxBytes) abort(tooLarge());
        else chunks.push(chunk);
      });
      response.on('end', () => {
        finish();
        const { date, 'retry-after': retryAfter } = headers;
        const reply = { status, retryAfter, date, body: Buffer.concat(chunks) };
        if (headers['content-encoding'] !== 'gzip') {
          resolve(reply);
          return;
        }
        gunzip(reply.body, { maxOutputLength: maxBytes }, (error, plain) => {
          if (!error) resolve({ ...reply, body: plain });
          else if (error instanceof RangeError) reject(tooLarge());
          else reject(new KubeError('BadResponse', `${server()} sent damaged gzip`));
        });
      });
    });
    // Node would send the body of a DELETE with no length, and its precondition would be lost.
    if (body !== undefined) request.setHeader('content-length', Buffer.byteLength(body));
    request.end(body);
  });
}

const TLS_CODE = /^ERR_(TLS|SSL|OSSL)_|CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$|^EPROTO$/;

function networkFailure(error: NodeJS.ErrnoException, server: string): KubeError {
  const code = error.code ?? '';
  if (TLS_CODE.test(code)) {
    // OpenSSL's own messages are stack dumps; Node's say which name or which check failed.
    const cause = error.message.includes('SSL routines') ? code : redact(error.message);
    return new KubeError('TlsFailed', `TLS with ${server} failed: ${cause}`);
  }
  if (code.startsWith('HPE_')) return new KubeError('BadResponse', `${server} does not speak HTTP`);
  if (code === 'ECONNRESET' || code === 'EPIPE') {
    return new BrokenConnection('ConnectionFailed', `${server} dropped the connection`);
  }
  const Failure = code === 'EAI_AGAIN' ? BrokenConnection : KubeError;
  const cause = redact(error.message) || code;
  return new Failure('ConnectionFailed', `cannot connect to ${server}: ${cause}`);
}
