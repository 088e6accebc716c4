import { SECOND } from '../util/time.js';

export type KubeErrorCode =
  /** No answer: refused, reset, or a name that does not resolve. */
  | 'ConnectionFailed'
  | 'Timeout'
  /** The API server's certificate, or ours, was not accepted. */
  | 'TlsFailed'
  /** The credential could not be read or obtained. */
  | 'BadCredentials'
  | 'Unauthorized'
  /** RBAC said no. A write that admission or another authorizer denies is `Rejected`. */
  | 'Forbidden'
  | 'NotFound'
  /** A 409: the object changed, or was created, after it was read. */
  | 'Stale'
  /** Any other 4xx: validation or admission refused the request. */
  | 'Rejected'
  /** A 429 or 5xx that outlasted the retries, or a write that stalled. */
  | 'ServerError'
  /** Not what the Kubernetes API sends, or too large. */
  | 'BadResponse'
  /** The run was told to stop. */
  | 'Cancelled';

/** What sets some failures of one code apart, where the remedy differs. */
export type KubeErrorDetail =
  | 'TooLarge'
  | 'NamespaceGone'
  /** A write ran out of time in admission, and would again. */
  | 'Stalled'
  /** An authorizer denies it, whatever the roles grant. */
  | 'Denied';

/** A failed request. Its message is safe to show: it never holds a credential or a body we sent. */
export class KubeError extends Error {
  override readonly name = 'KubeError';

  constructor(
    readonly code: KubeErrorCode,
    message: string,
    readonly detail?: KubeErrorDetail,
  ) {
    super(message);
  }
}

export const MAX_RETRY_AFTER = 30 * SECOND;

/** A 429. The server has lost nothing, and asks for a pause of so many milliseconds. */
export class Throttled extends KubeError {
  constructor(
    message: string,
    readonly retryAfter: number,
  ) {
    super('ServerError', message);
  }
}

export const CANCELLED = new KubeError('Cancelled', 'the run was stopped');

/** Why work under this signal ends: its time limit, or else the run was stopped. */
export function stoppedBy(signal: AbortSignal | undefined): KubeError {
  return signal?.reason instanceof KubeError ? signal.reason : CANCELLED;
}

const CLUSTER_WIDE: readonly KubeErrorCode[] = [
  'ConnectionFailed',
  'Timeout',
  'TlsFailed',
  'BadCredentials',
  'Unauthorized',
  'Cancelled',
];

/** Whether the next request to the same cluster would fail in the same way. */
export function isClusterWide(error: KubeError): boolean {
  return CLUSTER_WIDE.includes(error.code);
}

/** For `catch`: hands back a failure that concerns one request alone, and throws any other. */
export function requestFailure(error: unknown): KubeError {
  if (error instanceof KubeError && !isClusterWide(error)) return error;
  throw error;
}
