// The keys, signatures, subjects and extensions that Go accepts in one certificate. Each rule lists
// what is good, so that what it has never heard of is a flaw.

import { brief } from '../util/words.js';
import { type Element, elements, isDer, members, nth, objectId, outline, unwrap } from './der.js';
import { isConstraintReadable, type Names, readNames, uriHost } from './names.js';

export interface Flaw {
  readonly grade:
    | 'unreadable' // It is skipped in a caBundle, and fails the handshake wherever it is in a chain.
    | 'unservable' // It fails the handshake too, but is good in a caBundle.
    | 'unusable' // It is on no path.
    | 'signature' // It is trusted only where the caBundle holds it.
    | 'uncertain' // Versions of Go differ, or we cannot tell.
    | 'uncertainAsLeaf'
    | 'unlisted'; // Go accepts it, and certrotor does not write it.
  /** Completes "the certificate …". */
  readonly cause: string;
}

export interface Extension {
  readonly id: string;
  readonly critical: boolean;
  readonly value: Buffer;
}

export function flawIf(found: unknown, grade: Flaw['grade'], cause: string): Flaw[] {
  return found ? [{ grade, cause }] : [];
}

const KEYS = {
  rsa: /^06092a864886f70d010101/,
  ec: /^06072a8648ce3d0201/,
  ed25519: /^06032b6570$/,
  listedCurve: /06082a8648ce3d030107$|06052b8104002[23]$/,
  p224: /06052b81040021$/,
};

export function keyFlaws(spki: Buffer): Flaw[] {
  const parts = members(spki);
  const [type, key] = [nth(parts, 0).content.toString('hex'), nth(parts, 1).content.subarray(1)];
  if (KEYS.ec.test(type)) {
    const isNamed = [KEYS.listedCurve, KEYS.p224].some((curve) => curve.test(type));
    return [
      flawIf(!isNamed, 'unreadable', 'has explicit EC parameters, or a curve that Go lacks'),
      flawIf(key[0] !== 4, 'unreadable', 'has a compressed EC key, which Go cannot read'),
      flawIf(KEYS.p224.test(type), 'uncertainAsLeaf', 'has a P-224 key, which TLS 1.3 lacks'),
    ].flat();
  }
  if (!KEYS.rsa.test(type))
    return flawIf(!KEYS.ed25519.test(type), 'unusable', 'has a type of key that Go cannot use');
  const [modulus = 0n, exponent = 0n] = members(key).map(({ content }) =>
    BigInt(`0x${content.toString('hex')}`),
  );
  const bits = modulus.toString(2).length;
  const size = `has an RSA key of ${bits} bits`;
  return [
    flawIf(!type.endsWith('0500') || exponent >> 63n, 'unreadable', 'has a malformed RSA key'),
    flawIf(exponent >> 31n, 'unusable', 'has an RSA exponent that is too large for Go'),
    flawIf(bits > 8192, 'unservable', `${size}, and Go allows a server 8192`),
    flawIf(bits < 1024, 'uncertain', `${size}, which Go refuses since 1.24`),
    flawIf(bits < 2048, 'unlisted', size),
  ].flat();
}

/** SHA-256, SHA-384 or SHA-512 with RSA or ECDSA, and Ed25519. */
const SIGNATURES = /^06092a864886f70d01010[bcd]|^06082a8648ce3d04030[234]|^06032b6570$/;
/** With one of those hashes, the same for its mask, and a salt that is as long. */
const RSA_PSS =
  /^06092a864886f70d01010a30..a0..30..(06096086480165030402(0[123]))(?:0500)?a1..30..06092a864886f70d01010830..\1(?:0500)?a2030201(..)(?:a303020101)?$/;
const WEAK_SIGNATURES = /^06092a864886f70d01010[45]|^06072a8648ce3d0401/;

export function signatureFlaws(inner: Element, outer: Element): Flaw[] {
  const algorithm = inner.content.toString('hex');
  const [, , hash, salt] = RSA_PSS.exec(algorithm) ?? [];
  const isListed = SIGNATURES.test(algorithm) || Number(salt) === 10 * (Number(hash) + 1);
  const name = WEAK_SIGNATURES.test(algorithm) ? 'SHA-1 or MD5, which' : 'an algorithm that';
  return [
    flawIf(!inner.encoded.equals(outer.encoded), 'unreadable', 'has two signature algorithms'),
    flawIf(!isListed, 'signature', `is signed with ${name} Go refuses`),
  ].flat();
}

/** UTF8String, NumericString, PrintableString, T61String, IA5String and BMPString. */
const STRINGS = new Map<number, (text: Buffer) => boolean>([
  [0x0c, (text) => Buffer.from(text.toString()).equals(text)],
  [0x12, (text) => /^[\d ]*$/.test(text.toString())],
  [0x13, (text) => /^[A-Za-z\d '()*+,./:=?&-]*$/.test(text.toString())],
  [0x14, () => true],
  [0x16, (text) => text.every((byte) => byte < 0x80)],
  [0x1e, (text) => text.length % 2 === 0],
]);
const NOT_UCS2 = /^(....)*?(d[89a-f]|fd[de]|fff[ef])/;

/** Go keeps each arc in 31 bits. */
export function isSmallId(id: string): boolean {
  return id.split('.').every((arc) => Number(arc) < 2 ** 31);
}

export function subjectFlaws(name: Buffer): Flaw[] {
  return members(name)
    .flatMap(({ content }) => elements(content))
    .flatMap(({ content: pair }) => {
      const parts = elements(pair);
      const { tag, content } = nth(parts, 1);
      if (!isSmallId(objectId(nth(parts, 0))) || !STRINGS.get(tag)?.(content))
        return flawIf(true, 'unreadable', 'has a subject or issuer that Go cannot read');
      const isOdd = tag === 0x1e && NOT_UCS2.test(content.toString('hex'));
      return flawIf(isOdd, 'uncertain', 'has a BMPString that Go refuses since 1.25');
    });
}

export function nameFlaws({ dns, uri, email }: Names): Flaw[] {
  const foreign = [dns, uri, email].flat().filter((name) => /[^\0-\x7f]/.test(name));
  const [unreadable] = [...foreign, ...uri.filter((each) => uriHost(each) === undefined)];
  const odd = uri.find((each) => /^[^[]*:.*:|.\[|\[[^:]*\]/.test(uriHost(each) ?? ''));
  return [
    flawIf(
      unreadable,
      'unreadable',
      `has the name ${brief(unreadable ?? '')}, which Go cannot read`,
    ),
    flawIf(odd, 'uncertain', `has the URI ${brief(odd ?? '')}, on which versions of Go differ`),
  ].flat();
}

export const EXTENSION = {
  subjectKeyId: '2.5.29.14',
  keyUsage: '2.5.29.15',
  names: '2.5.29.17',
  basicConstraints: '2.5.29.19',
  nameConstraints: '2.5.29.30',
  revocationLists: '2.5.29.31',
  policies: '2.5.29.32',
  policyMappings: '2.5.29.33',
  authorityKeyId: '2.5.29.35',
  policyConstraints: '2.5.29.36',
  extendedKeyUsage: '2.5.29.37',
  inhibitAnyPolicy: '2.5.29.54',
  authorityAccess: '1.3.6.1.5.5.7.1.1',
} as const;

interface KnownExtension {
  /** Its `outline`, to `depth` or else to 2. Past the first tag, Go overlooks some departures from it. */
  readonly form: RegExp;
  readonly depth?: number;
  /** Go skips no part of it, and so any BER in it is refused. */
  readonly isReadWhole?: boolean;
  /** Go 1.23 began to refuse the mark on some, and 1.24 to understand others. */
  readonly isNeverCritical?: boolean;
  readonly flaws?: (value: Buffer, critical: boolean) => Flaw[];
}

const UNKNOWN_CRITICAL = 'has a critical extension that Go does not know';
const firstOfEach = (list: Buffer): Element[] =>
  elements(list).map(({ content }) => nth(elements(content), 0));
const repeats = (list: readonly string[]): boolean => new Set(list).size < list.length;

function constraintFlaws(value: Buffer, critical: boolean): Flaw[] {
  const bases = members(value).flatMap(({ content }) => firstOfEach(content));
  const readable = bases.map(isConstraintReadable);
  const other = 'has a critical name constraint that is not on DNS names, IPs, URIs or mailboxes';
  return [
    flawIf(!bases[0] || readable.includes(false), 'unreadable', 'has a malformed name constraint'),
    flawIf(critical && readable.includes(undefined), 'unusable', other),
  ].flat();
}

function alternativeNameFlaws(value: Buffer, critical: boolean): Flaw[] {
  const names = readNames(value);
  const isEmpty = Object.values(names).flat().length === 0;
  return [...nameFlaws(names), ...flawIf(critical && isEmpty, 'unusable', UNKNOWN_CRITICAL)];
}

const BY_POLICY = 'restricts policies, which Go checks only since 1.24';
const ANY_POLICY = Buffer.from('0604551d2000', 'hex');

const KNOWN: Readonly<Record<string, KnownExtension>> = {
  [EXTENSION.subjectKeyId]: { form: /^04$/, isNeverCritical: true },
  [EXTENSION.authorityKeyId]: { form: /^30$/, depth: 0, isNeverCritical: true },
  [EXTENSION.authorityAccess]: { form: /^30<(30<06..>)*>$/, isNeverCritical: true },
  [EXTENSION.keyUsage]: { form: /^03$/, isReadWhole: true },
  [EXTENSION.names]: { form: /^30$/, depth: 0, flaws: alternativeNameFlaws },
  [EXTENSION.nameConstraints]: { form: /^30<(a0<(30)*>)?(a1<(30)*>)?>$/, flaws: constraintFlaws },
  [EXTENSION.revocationLists]: { form: /^30<(30<(a0<a0>)?(81)?(a2<\w*>)?>)*>$/, depth: 3 },
  [EXTENSION.inhibitAnyPolicy]: { form: /^02$/, isNeverCritical: true },
  [EXTENSION.basicConstraints]: {
    form: /^30<(01)?(02)?>$/,
    isReadWhole: true,
    flaws: (value) => {
      const isNegative = members(value).some(
        ({ tag, content }) => tag === 2 && content.readInt8() < 0,
      );
      return flawIf(isNegative, 'uncertain', 'has a negative path length, refused since Go 1.25');
    },
  },
  [EXTENSION.extendedKeyUsage]: {
    form: /^30<(06)*>$/,
    flaws: (value) =>
      flawIf(!members(value).map(objectId).every(isSmallId), 'unreadable', 'has a malformed usage'),
  },
  [EXTENSION.policies]: {
    form: /^30<(30<06(30)?>)*>$/,
    flaws: (value) => {
      const ids = firstOfEach(unwrap(value));
      const isRepeated = repeats(ids.map(({ content }) => content.join()));
      return [
        flawIf(isRepeated, 'uncertain', 'repeats a policy, which Go refuses since 1.24'),
        flawIf(
          !ids.map(objectId).every(isSmallId),
          'unlisted',
          'has a policy too large for old Go',
        ),
      ].flat();
    },
  },
  [EXTENSION.policyMappings]: {
    form: /^30<(30<0606>)*>$/,
    isNeverCritical: true,
    flaws: (value) => flawIf(value.includes(ANY_POLICY), 'uncertain', BY_POLICY),
  },
  [EXTENSION.policyConstraints]: {
    form: /^30<(80)?(81)?>$/,
    isNeverCritical: true,
    flaws: (value) => flawIf(members(value)[0]?.tag === 0x80, 'uncertain', BY_POLICY),
  },
};

function flawsOfOne({ id, critical, value }: Extension): Flaw[] {
  const known = KNOWN[id];
  const malformed = `has a malformed field, ${id}`;
  if (!isSmallId(id)) return flawIf(true, 'unreadable', malformed);
  if (!known) return flawIf(critical, 'unusable', `${UNKNOWN_CRITICAL}, ${id}`);
  const marked = `marks ${id} as critical, on which versions of Go differ`;
  try {
    const found = outline(value, known.depth ?? 2);
    const isListed = isDer(value) && known.form.test(found);
    const isRefused =
      !known.form.source.startsWith(`^${found.slice(0, 2)}`) ||
      (known.isReadWhole && !isDer(value));
    if (isRefused) return flawIf(true, 'unreadable', malformed);
    return [
      isListed ? (known.flaws?.(value, critical) ?? []) : flawIf(true, 'uncertain', malformed),
      flawIf(critical && known.isNeverCritical, 'uncertain', marked),
    ].flat();
  } catch {
    return flawIf(true, 'unreadable', malformed);
  }
}

export function extensionFlaws(extensions: readonly Extension[]): Flaw[] {
  const isRepeated = repeats(extensions.map(({ id }) => id));
  return [
    ...flawIf(isRepeated, 'unreadable', 'has the same extension twice'),
    ...extensions.flatMap(flawsOfOne),
  ];
}
