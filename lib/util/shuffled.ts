import { randomInt } from 'node:crypto';

/**
 * For work that a deadline may cut short: every item has the same chance in every run, with nothing
 * stored. An offset taken from the clock would fall in step with some schedule, and leave out the
 * same items for ever.
 */
export function shuffled<T>(items: readonly T[]): T[] {
  return items
    .map((item) => ({ item, place: randomInt(2 ** 47) }))
    .sort((a, b) => a.place - b.place)
    .map(({ item }) => item);
}
