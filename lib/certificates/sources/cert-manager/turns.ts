// The order in which a cluster's Certificates are served.

import { ancestorsOf, type Catalogue, type Entry } from './catalogue.js';

/** How many a namespace gets before every other has had its turn. */
const AT_A_TURN = 8;

/** A CA goes before what it signs, and what a webhook waits for before the rest of its turn. */
export function inTurns<Item extends { readonly entry: Entry }>(
  items: readonly Item[],
  catalogue: Catalogue,
  isCalled: (entry: Entry) => boolean,
): Item[][] {
  const canWait = (entry: Entry): number => Number(!entry.isCa && !isCalled(entry));
  const ranked = items
    .map((item) => ({ item, above: ancestorsOf(item.entry, catalogue) }))
    .sort(
      (a, b) => a.above.length - b.above.length || canWait(a.item.entry) - canWait(b.item.entry),
    );
  const counts = new Map<string, number>();
  const turns = new Map<Entry, number>();
  const rounds: (Item[] | undefined)[] = [];
  for (const { item, above } of ranked) {
    const { entry } = item;
    const before = counts.get(entry.namespace) ?? 0;
    const turn = Math.max(
      Math.floor(before / AT_A_TURN),
      ...above.map((ca) => (turns.get(ca) ?? -1) + 1),
    );
    counts.set(entry.namespace, before + 1);
    turns.set(entry, turn);
    (rounds[2 * turn + canWait(entry)] ??= []).push(item);
  }
  return rounds.filter((round) => round !== undefined);
}
