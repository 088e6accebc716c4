import { setTimeout } from 'node:timers/promises';
import { UsageError } from './errors.js';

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

const UNITS = new Map([
  ['d', DAY],
  ['h', HOUR],
  ['m', MINUTE],
  ['s', SECOND],
  ['ms', 1],
]);

/** Far enough below the year 9999, where X.509 dates end. */
const LONGEST = 365_000 * DAY;

/** Milliseconds, from Go's notation with days added: `90d`, `1h30m`, `1.5h`, `500ms`. */
export function parseDuration(text: string): number {
  const trimmed = text.trim();
  if (/^\d+(\.\d+)?$/.test(trimmed)) {
    throw new UsageError(
      `${trimmed} has no unit; write ${trimmed}s, ${trimmed}m, ${trimmed}h or ${trimmed}d`,
    );
  }
  const terms = [...trimmed.matchAll(/(\d+(?:\.\d+)?)(ms|[dhms]) ?/gy)];
  if (trimmed === '' || terms.map(([term]) => term).join('') !== trimmed) {
    throw new UsageError(
      `"${text}" is not a duration; write numbers with the units d, h, m, s or ms, such as 90d or 1h30m`,
    );
  }
  const total = terms.reduce(
    (sum, [, count, unit = '']) => sum + Number(count) * (UNITS.get(unit) ?? 0),
    0,
  );
  if (total > LONGEST)
    throw new UsageError(`"${text}" is too long; the most is ${formatDuration(LONGEST)}`);
  return Math.round(total);
}

/** The exact inverse of `parseDuration`. */
export function formatDuration(milliseconds: number): string {
  let rest = milliseconds;
  let text = '';
  for (const [unit, length] of UNITS) {
    if (rest >= length) text += `${Math.floor(rest / length)}${unit}`;
    rest %= length;
  }
  return text || '0s';
}

/** A share of a lifetime (above 0, below 1), or a fixed time. */
export type RenewBefore = { readonly fraction: number } | { readonly milliseconds: number };
