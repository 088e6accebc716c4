import { sanitised } from '../../kube/redact.js';

const MAX_QUOTED = 253;

/** All of a request but its body. Header names may be in any case. */
export interface RequestHead {
  /** A path with its query, or a whole URL. It may hold a token: never log it. */
  readonly url: string;
  readonly headers: Readonly<Record<string, string | readonly string[] | undefined>>;
}

export interface EventRequest extends RequestHead {
  readonly body: Buffer;
}

export interface HttpReply {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string;
}

/** A Broker retries 404, 408, 409 and 429, and a source does not retry 500, so none is here. */
type ErrorStatus = 400 | 401 | 403 | 413 | 415 | 422 | 424 | 503;

/** Why an event was not handled. The message is for the sender. Only a 503 is worth a retry. */
export class HttpError extends Error {
  override readonly name = 'HttpError';

  constructor(
    readonly status: ErrorStatus,
    message: string,
    readonly retryAfterSeconds?: number,
  ) {
    super(message);
  }
}

/** A Broker turns a success into a 502 if its body is not an event. */
export const HANDLED: HttpReply = { status: 204, headers: {}, body: '' };

export function replyTo({ status, message, retryAfterSeconds }: HttpError): HttpReply {
  return {
    status,
    headers: {
      'content-type': 'text/plain; charset=utf-8',
      'x-content-type-options': 'nosniff',
      ...(status === 401 && { 'www-authenticate': 'Bearer realm="certrotor"' }),
      ...(retryAfterSeconds !== undefined && { 'retry-after': String(retryAfterSeconds) }),
    },
    body: `${message}\n`,
  };
}

export function headersOf({ headers }: Pick<RequestHead, 'headers'>): Map<string, string> {
  return new Map(
    Object.entries(headers).flatMap(([name, value]) =>
      value === undefined ? [] : [[name.toLowerCase(), [value].flat().join(', ')]],
    ),
  );
}

/** A sender's text, fit for a reply or a log. */
export function quoted(text: string): string {
  return JSON.stringify(sanitised(text.slice(0, MAX_QUOTED)));
}
