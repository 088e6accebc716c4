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

/** The code of a failed system call, such as `ENOENT`. */
export function systemCode(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string'
    ? error.code
    : undefined;
}
