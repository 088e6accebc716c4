// JSON of a few bytes a value takes twenty times that once it is parsed, so bytes alone bound nothing.

import { KubeError } from './errors.js';

const BYTES_PER_VALUE = 48;
/** V8 makes a hidden class for it. */
const BYTES_PER_NEW_KEY = 200;
const TWO_BYTE = /[\u0100-\uffff]/;
const [QUOTE, BACKSLASH, COMMA, BRACKET, BRACE] = Buffer.from('"\\,[{');

/** Counts without parsing. An empty object or array counts twice. */
export function hasMoreValues(json: Buffer, limit: number): boolean {
  if (json.length <= limit) return false;
  let values = 0;
  let inString = false;
  for (let index = 0; index < json.length && values <= limit; index++) {
    const byte = json[index];
    if (byte === QUOTE) inString = !inString;
    else if (byte === BACKSLASH) index++;
    else if (!inString && (byte === COMMA || byte === BRACKET || byte === BRACE)) values++;
  }
  return values > limit;
}

/**
 * Adds up, roughly, the bytes of heap that the parsed JSON given to it holds. Past the limit it throws
 * a `BadResponse` about `what`.
 */
export function createScale(what: string, limit: number): (json: unknown) => void {
  const keys = new Set<string>();
  let weight = 0;
  return (json) => {
    // It may be nested too deeply for recursion.
    const pending = [json];
    while (pending.length > 0) {
      const value = pending.pop();
      weight += BYTES_PER_VALUE;
      if (typeof value === 'string') weight += value.length * (TWO_BYTE.test(value) ? 2 : 1);
      else if (Array.isArray(value)) for (const each of value) pending.push(each);
      else if (typeof value === 'object' && value !== null) {
        for (const key of Object.keys(value)) {
          if (!keys.has(key)) weight += BYTES_PER_NEW_KEY;
          keys.add(key);
          pending.push(key, Reflect.get(value, key));
        }
      }
    }
    if (weight > limit)
      throw new KubeError('BadResponse', `${what} has more than ${limit} bytes to keep in memory`);
  };
}
