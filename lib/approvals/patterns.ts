import { isIP } from 'node:net';
import { canonicalIp, ipBytes } from '../pki/names.js';
import { globMatcher } from '../util/glob.js';

/** `*` is any text, and the only wildcard. */
export function matchesGlob(glob: string, text: string): boolean {
  return globMatcher([glob], { starOnly: true })(text);
}

/** An address is a range of one. Undefined if the text is neither. */
export function parseRange(text: string): { bytes: Buffer; bits: number } | undefined {
  const [, address = '', prefix] = /^([\da-f.:]+)(?:\/(\d{1,3}))?$/i.exec(text) ?? [];
  if (!isIP(address)) return undefined;
  const bytes = ipBytes(canonicalIp(address));
  const bits = Number(prefix ?? bytes.length * 8);
  return bits <= bytes.length * 8 ? { bytes, bits } : undefined;
}

export function inRange(range: string, address: string): boolean {
  const [outer, inner] = [parseRange(range), parseRange(address)];
  if (!outer || outer.bytes.length !== inner?.bytes.length) return false;
  const network = (bytes: Buffer): bigint =>
    BigInt(`0x${bytes.toString('hex')}`) >> BigInt(bytes.length * 8 - outer.bits);
  return network(outer.bytes) === network(inner.bytes);
}
