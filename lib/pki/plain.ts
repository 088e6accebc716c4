// OpenSSL 3 takes half a millisecond to load a certificate, most of it in looking for a key decoder.
// One of the plainest shape is checked for form here instead. Any other is left to OpenSSL.

import { createPublicKey, verify } from 'node:crypto';
import { type Element, elements, nth, TAG } from './der.js';
import { PUBLIC_KEY_PREFIX } from './p256.js';

/** A well-formed certificate of a P-256 key, signed with ECDSA and SHA-256. */
export interface Plain {
  readonly signed: Buffer;
  readonly signature: Buffer;
  /** Both coordinates of the public key. */
  readonly point: Buffer;
}

type Shape = (element: Element) => boolean;

function encodedAs(hex: string): Shape {
  const pattern = new RegExp(`^${hex}$`);
  return ({ encoded }) => pattern.test(encoded.toString('hex'));
}

function tagged(...tags: number[]): Shape {
  return ({ tag }) => tags.includes(tag);
}

function holding(expected: number, ...shapes: Shape[]): Shape {
  return ({ tag, content }) => {
    if (tag !== expected) return false;
    const parts = elements(content);
    return parts.length === shapes.length && shapes.every((fits, at) => fits(nth(parts, at)));
  };
}

function listOf(shape: Shape): Shape {
  return ({ tag, content }) => tag === TAG.sequence && elements(content).every(shape);
}

const sequence = (...shapes: Shape[]): Shape => holding(TAG.sequence, ...shapes);

const version3 = encodedAs('a003020102');
const positiveSerial = encodedAs('02[01].(?!00)[0-7].+');
const ecdsaWithSha256 = encodedAs('300a06082a8648ce3d040302');
const asciiText = encodedAs('(0c|13)[0-7].([2-7].)+');
const name = listOf(holding(TAG.set, sequence(encodedAs('06035504[0-7].'), asciiText)));
const time = tagged(TAG.utcTime, TAG.generalizedTime);
const publicKey = encodedAs(`${PUBLIC_KEY_PREFIX.toString('hex')}04.{128}`);
const extensionId = encodedAs('0603551d[0-7].');
const optional = sequence(extensionId, tagged(TAG.octetString));
const critical = sequence(extensionId, encodedAs('0101ff'), tagged(TAG.octetString));
const extensions = holding(
  0xa3,
  listOf((each) => optional(each) || critical(each)),
);
const certificate = sequence(
  sequence(
    version3,
    positiveSerial,
    ecdsaWithSha256,
    name,
    sequence(time, time),
    name,
    publicKey,
    extensions,
  ),
  ecdsaWithSha256,
  encodedAs('03[0-7].00.+'),
);

/** Throws when `der` is not DER at all. */
export function readPlain(der: Buffer): Plain | undefined {
  const [whole, ...after] = elements(der);
  if (!whole || after.length > 0 || !certificate(whole)) return undefined;
  const parts = elements(whole.content);
  const body = nth(parts, 0);
  return {
    signed: body.encoded,
    signature: nth(parts, 2).content.subarray(1),
    point: nth(elements(body.content), 6).content.subarray(-64),
  };
}

/** Throws when the parent's key is not on the curve. */
export function verifyPlain({ signed, signature }: Plain, { point }: Plain): boolean {
  const [x, y] = [point.toString('base64url', 0, 32), point.toString('base64url', 32)];
  const key = createPublicKey({ format: 'jwk', key: { kty: 'EC', crv: 'P-256', x, y } });
  return verify('sha256', signed, key, signature);
}
