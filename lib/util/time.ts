import { setTimeout } from 'node:timers/promises';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** RFC 3339 to the second, as Kubernetes writes it. */
export function timestamp(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+Z$/, 'Z');
}

/** A length of time in its largest unit that gives at least 2, for people: `120d`, `90m`. */
export function roughly(milliseconds: number): string {
  const length = Math.abs(milliseconds);
  if (length >= 2 * DAY) return `${Math.floor(length / DAY)}d`;
  if (length >= 2 * HOUR) return `${Math.floor(length / HOUR)}h`;
  if (length >= 2 * MINUTE) return `${Math.floor(length / MINUTE)}m`;
  return `${Math.floor(length / SECOND)}s`;
}

/** Time as the library sees it, in milliseconds since the epoch. Entry points pass it in. */
export interface Clock {
  now(): number;
  /** Rejects when the signal aborts. */
  sleep(milliseconds: number, signal?: AbortSignal): Promise<void>;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  sleep: (milliseconds, signal) => setTimeout(milliseconds, undefined, { signal }),
};
