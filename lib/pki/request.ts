// Reads PKCS #10. What is approved has to be what the signer reads, so wherever two parsers could
// see different things in the same bytes, this one refuses them.

import { createPublicKey, type KeyObject, verify } from 'node:crypto';
import { type Element, elements, nth, objectId, TAG } from './der.js';
import { type Names, NO_NAMES, readNames } from './names.js';

export interface CertificateRequest {
  readonly commonNames: readonly string[];
  readonly organizations: readonly string[];
  /** Object identifiers, here and in the next two. */
  readonly otherSubjectParts: readonly string[];
  readonly otherExtensions: readonly string[];
  readonly extendedKeyUsages: readonly string[];
  readonly repeatsExtension: boolean;
  readonly names: Names;
  readonly hasOtherNames: boolean;
  readonly asksForCa: boolean;
  readonly hasStrongKey: boolean;
  readonly isSigned: boolean;
}

const [BIT_STRING, OBJECT_ID, ATTRIBUTES] = [0x03, 0x06, 0xa0];
const [COMMON_NAME, ORGANIZATION] = ['2.5.4.3', '2.5.4.10'];
const EXTENSION_REQUEST = '1.2.840.113549.1.9.14';
/** An unstructured name and a challenge password. Neither reaches a certificate. */
const IDLE_ATTRIBUTES = ['1.2.840.113549.1.9.2', '1.2.840.113549.1.9.7'];
const EXTENSION = {
  subjectKeyId: '2.5.29.14',
  keyUsage: '2.5.29.15',
  names: '2.5.29.17',
  basicConstraints: '2.5.29.19',
  extendedKeyUsage: '2.5.29.37',
};
const CERT_OR_CRL_SIGN = 0x06;
const SIGNATURES = new Map<string, { type: string; hash: string | null }>([
  ['1.2.840.113549.1.1.11', { type: 'rsa', hash: 'sha256' }],
  ['1.2.840.113549.1.1.12', { type: 'rsa', hash: 'sha384' }],
  ['1.2.840.113549.1.1.13', { type: 'rsa', hash: 'sha512' }],
  ['1.2.840.10045.4.3.2', { type: 'ec', hash: 'sha256' }],
  ['1.2.840.10045.4.3.3', { type: 'ec', hash: 'sha384' }],
  ['1.2.840.10045.4.3.4', { type: 'ec', hash: 'sha512' }],
  ['1.3.101.112', { type: 'ed25519', hash: null }],
]);
const CURVES = ['prime256v1', 'secp384r1', 'secp521r1'];
/** UTF8String, PrintableString, T61String, IA5String and BMPString. */
const ENCODINGS = new Map([
  [0x0c, 'utf-8'],
  [0x13, 'latin1'],
  [0x14, 'latin1'],
  [0x16, 'latin1'],
  [0x1e, 'utf-16be'],
]);
const ONE_BLOCK =
  /^-----BEGIN CERTIFICATE REQUEST-----\n([A-Za-z\d+/\n]+={0,2})\n-----END CERTIFICATE REQUEST-----$/;

function expect(condition: unknown): asserts condition {
  if (!condition) throw new RangeError('not a certificate request');
}

function inside(element: Element, tag: number, count?: number): Element[] {
  const found = elements(element.content);
  expect(element.tag === tag && found.length === (count ?? found.length));
  return found;
}

function only(bytes: Buffer): Element {
  const found = elements(bytes);
  expect(found.length === 1);
  return nth(found, 0);
}

function idOf(element: Element): string {
  const { tag, content } = element;
  const isPadded = content.some((byte, i) => byte === 0x80 && (content[i - 1] ?? 0) < 0x80);
  expect(tag === OBJECT_ID && !isPadded && (content.at(-1) ?? 0x80) < 0x80);
  return objectId(element);
}

function typed(pair: Element): { id: string; value: Element } {
  const parts = inside(pair, TAG.sequence, 2);
  return { id: idOf(nth(parts, 0)), value: nth(parts, 1) };
}

function textOf({ tag, content }: Element): string {
  const encoding = ENCODINGS.get(tag);
  expect(encoding);
  if (encoding === 'latin1') return content.toString(encoding);
  return new TextDecoder(encoding, { fatal: true, ignoreBOM: true }).decode(content);
}

function extensionsIn(attributes: Element): { id: string; value: Buffer }[] {
  const [list, second] = inside(attributes, ATTRIBUTES)
    .map(typed)
    .filter(({ id }) => !IDLE_ATTRIBUTES.includes(id));
  if (!list) return [];
  expect(list.id === EXTENSION_REQUEST && !second);
  return inside(nth(inside(list.value, TAG.set, 1), 0), TAG.sequence).map((extension) => {
    const parts = inside(extension, TAG.sequence);
    expect(parts.length === 2 || (parts.length === 3 && nth(parts, 1).tag === TAG.boolean));
    expect(nth(parts, -1).tag === TAG.octetString);
    return { id: idOf(nth(parts, 0)), value: nth(parts, -1).content };
  });
}

function isStrong({ asymmetricKeyType: type, asymmetricKeyDetails: details }: KeyObject): boolean {
  if (type === 'rsa') return (details?.modulusLength ?? 0) >= 2048;
  return type === 'ed25519' || CURVES.includes(details?.namedCurve ?? '');
}

function isSignedBy(key: KeyObject, request: readonly Element[]): boolean {
  const scheme = SIGNATURES.get(idOf(nth(inside(nth(request, 1), TAG.sequence), 0)));
  const { tag, content } = nth(request, 2);
  expect(tag === BIT_STRING && content[0] === 0);
  if (!scheme || scheme.type !== key.asymmetricKeyType) return false;
  return verify(scheme.hash, nth(request, 0).encoded, key, content.subarray(1));
}

function inspect(der: Buffer): CertificateRequest {
  const request = inside(only(der), TAG.sequence, 3);
  const body = inside(nth(request, 0), TAG.sequence, 4);
  expect(nth(body, 0).encoded.toString('hex') === '020100');
  const key = createPublicKey({ key: nth(body, 2).encoded, format: 'der', type: 'spki' });

  const subject = inside(nth(body, 1), TAG.sequence)
    .flatMap((part) => inside(part, TAG.set))
    .map(typed);
  const texts = (wanted: string): string[] =>
    subject.filter(({ id }) => id === wanted).map(({ value }) => textOf(value));

  const extensions = extensionsIn(nth(body, 3));
  const ids = extensions.map(({ id }) => id);
  const values = (wanted: string): Element[] =>
    extensions.filter(({ id }) => id === wanted).map(({ value }) => only(value));
  const items = (wanted: string): Element[] =>
    values(wanted).flatMap((list) => inside(list, TAG.sequence));
  const [alternatives] = values(EXTENSION.names);
  const names = alternatives ? readNames(alternatives.encoded) : NO_NAMES;

  return {
    commonNames: texts(COMMON_NAME),
    organizations: texts(ORGANIZATION),
    otherSubjectParts: subject
      .map(({ id }) => id)
      .filter((id) => id !== COMMON_NAME && id !== ORGANIZATION),
    otherExtensions: ids.filter((id) => !Object.values(EXTENSION).includes(id)),
    extendedKeyUsages: items(EXTENSION.extendedKeyUsage).map(idOf),
    repeatsExtension: new Set(ids).size < ids.length,
    names,
    hasOtherNames: items(EXTENSION.names).length > Object.values(names).flat().length,
    asksForCa:
      items(EXTENSION.basicConstraints).some(
        ({ tag, content }) => tag !== TAG.boolean || content.some(Boolean),
      ) || values(EXTENSION.keyUsage).some(({ content }) => (content[1] ?? 0) & CERT_OR_CRL_SIGN),
    hasStrongKey: isStrong(key),
    isSigned: isSignedBy(key, request),
  };
}

/** Undefined unless the text is one request in PEM and nothing else. */
export function readRequest(pem: string): CertificateRequest | undefined {
  const [, base64] = ONE_BLOCK.exec(pem.trim().replaceAll('\r\n', '\n')) ?? [];
  try {
    return base64 === undefined ? undefined : inspect(Buffer.from(base64, 'base64'));
  } catch {
    return undefined;
  }
}
