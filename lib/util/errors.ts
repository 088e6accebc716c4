import { sanitised } from './words.js';

/** The command line or the configuration is wrong, and no retry will mend it. Nothing was written. */
export class UsageError extends Error {
  override readonly name = 'UsageError';

  /** The message may quote any input: each of its lines is escaped and cut short. */
  constructor(message = '', options?: ErrorOptions) {
    super(message.replace(/\S[^\n]*/g, sanitised), options);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export const BUG = 'This is a bug in certrotor';

/**
 * For a handler of last resort, so that a slip in the program does not read as a fault of a cluster
 * or an input. Node's own errors of these kinds, such as a failed `fetch`, have a code or a cause.
 */
export function describeFailure(error: unknown): string {
  const isBug =
    (error instanceof TypeError ||
      error instanceof RangeError ||
      error instanceof ReferenceError) &&
    !('code' in error || 'cause' in error);
  return isBug ? `${BUG}: ${error.message}` : messageOf(error);
}

/** The code of a failed system call, such as `ENOENT`. */
export function systemCode(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string'
    ? error.code
    : undefined;
}
