import { hash, randomInt } from 'node:crypto';

/** SHA-256, in hexadecimal. */
export function digest(data: string | Uint8Array): string {
  return hash('sha256', data);
}

/** Undefined for anything but JSON. The parser's own error quotes the text, which may hold a key. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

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

/** Those with one key, in the order in which each key first comes. */
export function groupBy<T>(items: readonly T[], keyOf: (item: T) => unknown): [T, ...T[]][] {
  const groups = new Map<unknown, [T, ...T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()];
}

export function clamp(value: number, least: number, most: number): number {
  return Math.min(Math.max(value, least), most);
}
