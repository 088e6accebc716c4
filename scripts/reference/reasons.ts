import { type ReasonEntry, REASONS, STATES } from '../../lib/job/reasons.js';
import { code, table } from './markdown.js';

/** A reason is listed once, under the first kind that can have it. */
const sectionOf = ({ of }: ReasonEntry): string =>
  of === REASONS.InternalError.of ? 'Any' : String(of[0]);

export function reasons(section: string): string {
  const rank = ({ state }: ReasonEntry): number => (state ? STATES.indexOf(state) : 0);
  const entries = Object.entries<ReasonEntry>(REASONS)
    .filter(([, entry]) => sectionOf(entry) === section)
    .sort(([, a], [, b]) => rank(a) - rank(b));
  if (section === 'Action')
    return table(
      ['Reason', 'The write'],
      entries.map(([name, { meaning }]) => [code(name), meaning]),
    );
  return table(
    ['Reason', 'State', 'Meaning', 'Remedy'],
    // An alert's runbook_url leads to the anchor.
    entries.map(([name, { state = '', meaning, remedy = '' }]) => [
      `<a id="${name.toLowerCase()}"></a>${code(name)}`,
      state,
      meaning,
      remedy,
    ]),
  );
}
