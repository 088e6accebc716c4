// What a table leaves out unless asked, because nobody has to act on it.

import type { ActionReason, ResultReason } from '../job/reasons.js';
import type { Result } from '../job/result.js';
import { oneLine, plural } from '../util/words.js';

/** Writes that change no certificate and no trust. */
const BOOKKEEPING: readonly ActionReason[] = [
  'RecordUpdated',
  'OwnershipReleased',
  'Adopted',
  'StatusUpdated',
  'SecretAnnotated',
];

/** In every cluster at once, these are more likely a slip in the configuration. */
const ABSENT: readonly ResultReason[] = ['NamespaceMissing', 'NotInstalled', 'NothingMatches'];

const subjectOf = ({ discovered, name }: Result): string => (discovered ? '*' : name);

export interface Folded {
  readonly shown: readonly Result[];
  /** Says what is left out, if anything is. */
  readonly note?: string;
}

export function fold(
  results: readonly Result[],
  { keepSkipped }: { keepSkipped: boolean },
): Folded {
  const trimmed = results.map((result) => ({
    ...result,
    actions: result.actions.filter(({ reason }) => !BOOKKEEPING.includes(reason)),
  }));
  const found = new Set(results.filter(({ reason }) => !ABSENT.includes(reason)).map(subjectOf));
  const isNowhere = (result: Result): boolean =>
    ABSENT.includes(result.reason) && !found.has(subjectOf(result));
  // A denial is a write too, and so keeps its row.
  const isIdle = (result: Result): boolean =>
    !keepSkipped &&
    result.state === 'Skipped' &&
    result.actions.length + (result.warnings?.length ?? 0) === 0 &&
    !isNowhere(result);

  const idle = trimmed.filter(isIdle);
  const writes = writesIn(results) - writesIn(trimmed);
  const parts = [
    ...(idle.length > 0 ? [`${plural(idle.length, 'Skipped result')} (${byReason(idle)})`] : []),
    ...(writes > 0 ? [plural(writes, 'bookkeeping write')] : []),
  ];
  return {
    shown: trimmed.filter((result) => !isIdle(result)),
    note: parts.length > 0 ? `Not shown: ${parts.join(' and ')}.` : undefined,
  };
}

function writesIn(results: readonly Result[]): number {
  return results.reduce((sum, { actions }) => sum + actions.length, 0);
}

/** So that one forgotten pause shows among a thousand products that are not installed. */
function byReason(results: readonly Result[]): string {
  const counts = new Map<string, number>();
  for (const { reason } of results) counts.set(reason, (counts.get(reason) ?? 0) + 1);
  return [...counts]
    .sort(([, a], [, b]) => b - a)
    .map(([reason, count]) => oneLine(`${count} ${reason}`))
    .join(', ');
}
