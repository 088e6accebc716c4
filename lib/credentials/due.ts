import type { Renew } from '../clusters/settings.js';
import { DAY } from '../util/time.js';
import type { Term } from './held.js';

const MOST_NOTICE = 30 * DAY;

/**
 * When to renew, or Infinity. The margin is taken from the lifetime that was granted and is at most
 * half of it, so that a credential shorter than was asked for is not due on arrival. Nor does it
 * exceed what is asked for, or the next one would end before this one.
 */
export function dueAt({ issuedAt, expiresAt }: Term, { renewBefore, duration }: Renew): number {
  if (expiresAt === undefined) return Infinity;
  const lifetime = Math.min(expiresAt - (issuedAt ?? -Infinity), duration);
  const margin =
    'fraction' in renewBefore ? lifetime * renewBefore.fraction : renewBefore.milliseconds;
  return expiresAt - Math.min(margin, lifetime / 2);
}

/** When to speak of a credential that another tool owns, and should have renewed by then. */
export function noticeAt({ issuedAt, expiresAt }: Term): number {
  if (expiresAt === undefined) return Infinity;
  return expiresAt - Math.min((expiresAt - (issuedAt ?? -Infinity)) / 10, MOST_NOTICE);
}
