// The way of a call, in the same words for a terminal and the page.
import type { Hop, Result, State } from '../job/result.js';
import { firstFault } from '../servers/calls.js';
import { policyOf } from '../servers/impact.js';
import { oneLine } from '../util/words.js';

const MARKS: Partial<Record<State, string>> = {
  Healthy: 'ok',
  Broken: 'fails',
  Due: 'due',
  Unknown: '?',
};
export const FIRST_FAULT = 'first fault';

export function marked(way: readonly Hop[]): (Hop & { readonly mark: string })[] {
  const first = firstFault(way);
  return way.map((hop) => ({
    ...hop,
    mark: hop === first ? FIRST_FAULT : (MARKS[hop.state] ?? '-'),
  }));
}

export const labelled = (label: string, text: string): string =>
  oneLine(`${label}:`.padEnd('Not seen: '.length) + text);

export function wayLines({ calls }: Result): string[] {
  const lines = marked(calls?.way ?? []).map(({ mark, part, name, note }) => {
    const head = `${(mark === FIRST_FAULT ? `>> ${mark}` : mark).padStart(14)}  ${part.padEnd(9)}`;
    return oneLine(`${head}  ${[name, note].filter(Boolean).join(': ')}`);
  });
  return lines.length > 0 ? ['The way of the call:', ...lines] : [];
}

/** With what stops and who owns it, which `scan` tells at more length. */
export function callLines(result: Result): string[] {
  const { calls } = result;
  if (!calls || calls.way.length === 0) return [];
  return [
    labelled('Impact', `${policyOf(calls.failsClosed)}. ${calls.impact.join(' ')}`),
    labelled('Owner', calls.owner),
    ...wayLines(result),
  ];
}
