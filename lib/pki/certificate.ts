import { X509Certificate } from 'node:crypto';
import { memoizeBriefly } from '../util/memo.js';
import { digest } from '../util/values.js';
import { type Element, elements, members, nth, objectId, TAG, time, unwrap } from './der.js';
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
  readonly hasWeakSignature: boolean;
  readonly hasUnknownCriticalExtension: boolean;
  readonly x509: X509Certificate;
}

export const KEY_USAGE = { digitalSignature: 0x80, keyEncipherment: 0x20, certSign: 0x04 } as const;
export const SERVER_AUTH = '1.3.6.1.5.5.7.3.1';
export const CLIENT_AUTH = '1.3.6.1.5.5.7.3.2';

const EXTENSION = {
  subjectKeyId: '2.5.29.14',
  keyUsage: '2.5.29.15',
  names: '2.5.29.17',
  basicConstraints: '2.5.29.19',
  nameConstraints: '2.5.29.30',
  extendedKeyUsage: '2.5.29.37',
} as const;
/** Those above, and revocation lists and policies, which Go also knows. */
const UNDERSTOOD = new Set<string>([
  ...Object.values(EXTENSION),
  ...[31, 32, 33, 35, 36, 54].map((arc) => `2.5.29.${arc}`),
]);
/** MD5 and SHA-1, with RSA or ECDSA. */
const WEAK_SIGNATURES = ['1.2.840.113549.1.1.4', '1.2.840.113549.1.1.5', '1.2.840.10045.4.1'];

interface Extension {
  readonly id: string;
  readonly critical: boolean;
  readonly value: Buffer;
}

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

function inspect(der: Buffer): Certificate {
  const x509 = new X509Certificate(der);
  const body = elements(nth(members(der), 0).content);
  const versioned = nth(body, 0).tag !== TAG.integer;
  const field = (index: number): Element => nth(body, versioned ? index + 1 : index);
  if (field(0).content.readInt8() < 0) throw new RangeError('Go refuses a negative serial number');

  const extensions = body
    .filter(({ tag }) => tag === 0xa3)
    .flatMap(({ content }) => readExtensions(content));
  const extension = <T>(
    name: keyof typeof EXTENSION,
    read: (value: Buffer) => T,
  ): T | undefined => {
    const found = extensions.find(({ id }) => id === EXTENSION[name]);
    return found && read(found.value);
  };
  const validity = elements(field(3).content);
  const constraints = extension('basicConstraints', members) ?? [];
  const keyUsage = extension('keyUsage', (value) => unwrap(value)[1]);
  const isCa = constraints.some(isTrue);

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
    isCa,
    maySign: (isCa || !versioned) && (!keyUsage || (keyUsage & KEY_USAGE.certSign) !== 0),
    maxIntermediates: constraints.find(({ tag }) => tag === TAG.integer)?.content[0] ?? Infinity,
    keyUsage,
    extendedKeyUsages: extension('extendedKeyUsage', members)?.map(objectId) ?? [],
    subjectKeyId: extension('subjectKeyId', unwrap),
    nameConstraints: extension('nameConstraints', readNameConstraints),
    hasWeakSignature: WEAK_SIGNATURES.includes(objectId(nth(elements(field(1).content), 0))),
    hasUnknownCriticalExtension: extensions.some(
      ({ id, critical }) => critical && !UNDERSTOOD.has(id),
    ),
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
