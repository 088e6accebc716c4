import { X509Certificate } from 'node:crypto';
import { memoizeBriefly } from '../util/memo.js';
import { digest } from '../util/values.js';
import { type Element, elements, isDer, members, nth, objectId, TAG, time, unwrap } from './der.js';
import {
  EXTENSION,
  type Extension,
  extensionFlaws,
  type Flaw,
  flawIf,
  keyFlaws,
  signatureFlaws,
  subjectFlaws,
} from './flaws.js';
import {
  type NameConstraints,
  type Names,
  NO_NAMES,
  readNameConstraints,
  readNames,
} from './names.js';
import { pemBlocks } from './pem.js';

/** The facts of a certificate that decide whether the API server accepts it. */
export interface Certificate {
  readonly der: Buffer;
  readonly fingerprint: string;
  /** The same for every certificate of one key. */
  readonly keyId: string;
  readonly serial: Buffer;
  readonly subject: Buffer;
  readonly issuer: Buffer;
  readonly notBefore: number;
  readonly notAfter: number;
  readonly names: Names;
  readonly encodedNames: Buffer | undefined;
  /** It says so itself. A version 1 certificate cannot, and may sign all the same. */
  readonly isCa: boolean;
  readonly maySign: boolean;
  readonly maxIntermediates: number;
  /** The first byte of the key usage bits. */
  readonly keyUsage: number | undefined;
  /** Object identifiers. Empty: any use. */
  readonly extendedKeyUsages: readonly string[];
  readonly subjectKeyId: Buffer | undefined;
  readonly nameConstraints: NameConstraints | undefined;
  readonly hasPolicies: boolean;
  /** By a critical extension, of any leaf below it. */
  readonly demandsPolicy: boolean;
  readonly flaws: readonly Flaw[];
  readonly x509: X509Certificate;
}

export const KEY_USAGE = { digitalSignature: 0x80, keyEncipherment: 0x20, certSign: 0x04 } as const;
export const SERVER_AUTH = '1.3.6.1.5.5.7.3.1';
export const CLIENT_AUTH = '1.3.6.1.5.5.7.3.2';

function isTrue({ tag, content }: Element): boolean {
  return tag === TAG.boolean && content[0] !== 0;
}

function readExtensions(list: Buffer): Extension[] {
  return members(list).map(({ content }) => {
    const parts = elements(content);
    return {
      id: objectId(nth(parts, 0)),
      critical: parts.some(isTrue),
      value: nth(parts, -1).content,
    };
  });
}

/** `field` counts from the serial number. */
function bodyOf(der: Buffer): {
  body: Element[];
  version: number;
  field: (index: number) => Element;
} {
  const body = elements(nth(members(der), 0).content);
  const versioned = nth(body, 0).tag !== TAG.integer;
  const version = versioned ? unwrap(nth(body, 0).content).readInt8() + 1 : 1;
  return { body, version, field: (index) => nth(body, versioned ? index + 1 : index) };
}

/** The `keyId` of each certificate in PEM text, at a small part of the cost of reading it. */
export function keyIdsIn(text: string): string[] {
  return pemBlocks(text).flatMap(({ base64 }) => {
    try {
      return digest(bodyOf(Buffer.from(base64, 'base64')).field(5).encoded);
    } catch {
      return [];
    }
  });
}

function inspect(der: Buffer): Certificate {
  const x509 = new X509Certificate(der);
  const { body, version, field } = bodyOf(der);

  const extensions = body
    .filter(({ tag }) => tag === 0xa3 && version === 3)
    .flatMap(({ content }) => readExtensions(content));
  const extension = <T>(
    name: keyof typeof EXTENSION,
    read: (value: Buffer, critical: boolean) => T,
  ): T | undefined => {
    const found = extensions.find(({ id }) => id === EXTENSION[name]);
    try {
      return found && read(found.value, found.critical);
    } catch {
      // Its `flaws` say so.
      return undefined;
    }
  };
  const validity = elements(field(3).content);
  const constraints = extension('basicConstraints', members) ?? [];
  const pathLength = constraints.find(({ tag }) => tag === TAG.integer)?.content;
  const [, keyUsage, moreUsage] = extension('keyUsage', unwrap) ?? [];
  const isCa = constraints.some(isTrue);
  const negative = 'has a negative serial number, which Go refuses since 1.23';

  return {
    der,
    fingerprint: digest(der),
    keyId: digest(field(5).encoded),
    serial: field(0).content,
    issuer: field(2).encoded,
    subject: field(4).encoded,
    notBefore: time(nth(validity, 0)),
    notAfter: time(nth(validity, 1)),
    names: extension('names', readNames) ?? NO_NAMES,
    encodedNames: extension('names', (value) => value),
    isCa,
    maySign:
      (isCa || version < 3) && (keyUsage ? (keyUsage & KEY_USAGE.certSign) !== 0 : !moreUsage),
    maxIntermediates: pathLength?.length === 1 ? pathLength.readUInt8() : Infinity,
    keyUsage,
    extendedKeyUsages: extension('extendedKeyUsage', members)?.map(objectId) ?? [],
    subjectKeyId: extension('subjectKeyId', unwrap),
    nameConstraints: extension('nameConstraints', readNameConstraints),
    hasPolicies: extensions.some(({ id }) => id === EXTENSION.policies),
    demandsPolicy:
      extension(
        'policyConstraints',
        (value, critical) => critical && /^30..80010[01]/.test(value.toString('hex')),
      ) ?? false,
    flaws: [
      flawIf(field(0).content.readInt8() < 0, 'unreadable', negative),
      flawIf(
        version < 1 || version > 3 || elements(der).length > 1 || !isDer(der),
        'unreadable',
        'has an encoding that Go refuses',
      ),
      keyFlaws(field(5).encoded),
      signatureFlaws(field(1), nth(members(der), 1)),
      subjectFlaws(field(2).encoded),
      subjectFlaws(field(4).encoded),
      extensionFlaws(extensions),
    ].flat(),
    x509,
  };
}

/** From base64 DER; undefined for anything else. One CA turns up in a record, a Secret and every target. */
export const decodeCertificate = memoizeBriefly(512, (base64): Certificate | undefined => {
  try {
    return inspect(Buffer.from(base64, 'base64'));
  } catch {
    return undefined;
  }
});

/** The certificates in PEM text, in order. Whatever else it holds is passed over. */
export function readCertificates(text: string): Certificate[] {
  return pemBlocks(text)
    .filter(({ label }) => label === 'CERTIFICATE')
    .flatMap(({ base64 }) => decodeCertificate(base64) ?? []);
}

/** As a server sends it. A block that is no certificate is sent too, and spoils the rest. */
export function readChain(text: string): Certificate[] {
  const blocks = pemBlocks(text).filter(({ label }) => label === 'CERTIFICATE');
  const [leaf, ...others] = blocks.map(({ base64 }) => decodeCertificate(base64));
  if (!leaf) return [];
  const spoilt = flawIf(
    others.includes(undefined),
    'unservable',
    'is followed by one that cannot be read',
  );
  const first = spoilt.length > 0 ? { ...leaf, flaws: [...leaf.flaws, ...spoilt] } : leaf;
  return [first, ...others.flatMap((each) => each ?? [])];
}

/** The cause of its first flaw of these grades. */
export function flawOf({ flaws }: Certificate, ...grades: Flaw['grade'][]): string | undefined {
  return flaws.find(({ grade }) => grades.includes(grade))?.cause;
}

export function isExpired({ notAfter }: Certificate, now: number): boolean {
  return now >= notAfter;
}

export function isInDate(certificate: Certificate, now: number): boolean {
  return certificate.notBefore <= now && !isExpired(certificate, now);
}

/** How messages name a certificate. The subject will not do: a new CA keeps its predecessor's. */
export function shortId({ fingerprint }: Certificate): string {
  return fingerprint.slice(0, 8);
}
