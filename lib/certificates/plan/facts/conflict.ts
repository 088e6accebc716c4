import { DAY, HOUR, MINUTE, SECOND } from '../../../util/time.js';
import type { Write } from '../../record/record.js';

/** Finding the same thing this often in a day, we are being reverted. */
const REVERTS = 3;
/** A writer that brings something new each time, such as a chart with a random CA, gets more rope. */
const OVERWRITES_AN_HOUR = 8;
const QUIET = 15 * MINUTE;
const BURST_A_MINUTE = 20;
const SPACING = 5 * SECOND;
const REMEMBERED = 30;

export interface Conflict {
  readonly object: string;
  readonly by: string | undefined;
  readonly guessed: boolean | undefined;
  /** No write before this time. */
  readonly notBefore: number;
}

export function remember(writes: readonly Write[], now: number): Write[] {
  return writes.filter(({ at }) => at > now - DAY).slice(-REMEMBERED);
}

/** A writer that keeps undoing ours. The conflict is over once it has been quiet for a while. */
export function findConflict(writes: readonly Write[], now: number): Conflict | undefined {
  // A time from a clock that ran ahead must not hold repairs until we catch up with it.
  const within = (span: number): Write[] =>
    writes.filter(({ at }) => at > now - span && at < now + SPACING);
  const isFought = (write: Write): boolean =>
    isReverted(write, within(DAY)) ||
    (write.undone &&
      within(HOUR).filter(({ object, undone }) => undone && object === write.object).length >=
        OVERWRITES_AN_HOUR);
  const latest = within(QUIET).findLast(isFought);
  if (!latest) return undefined;
  const notBefore = within(MINUTE).length >= BURST_A_MINUTE ? latest.at + SPACING : 0;
  return { object: latest.object, by: latest.by, guessed: latest.guessed, notBefore };
}

export function isReverted({ found }: Write, writes: readonly Write[]): boolean {
  return writes.filter((other) => other.found === found).length >= REVERTS;
}

/** How often in the last day we have found what this write finds, and changed it. */
export function timesFound({ found }: Write, writes: readonly Write[], now: number): number {
  return writes.filter((other) => other.found === found && other.at > now - DAY).length;
}
