import 'reflect-metadata';
import * as x509 from '@peculiar/x509';
import type { KeyObject } from 'node:crypto';
import pLimit from 'p-limit';
import { type Certificate, decodeCertificate, KEY_USAGE } from './certificate.js';
import { isSignedBy } from './chain.js';
import { members } from './der.js';
import { keyTypeOf, PrivateKey } from './key.js';
import { type Names, writeNameConstraints } from './names.js';
import {
  type KeyPair,
  MAX_COMMON_NAME,
  newSerial,
  type SubjectName,
  type Template,
} from './spec.js';
import { whyNotWritable } from './writable.js';

/** Keys are made on libuv's four threads, which DNS and gzip need too. */
const inTurn = pLimit(2);

export function issueCa(template: Template, key?: PrivateKey): Promise<KeyPair> {
  return inTurn(() => issue(template, undefined, key));
}

/** Without a key, it makes one. */
export function issueLeaf(template: Template, ca: KeyPair, key?: PrivateKey): Promise<KeyPair> {
  return inTurn(() => issue(template, ca, key));
}

/** PKCS #10, in PEM. */
export async function signingRequest(
  { subject, names }: Pick<Template, 'subject' | 'names'>,
  key: PrivateKey,
): Promise<string> {
  return requestPem(await draftRequest({ subject, names, keyUsage: 0 }, key.publicKey(), key));
}

export function requestPem(der: Buffer): string {
  return `${x509.PemConverter.encode(new Uint8Array(der), 'CERTIFICATE REQUEST')}\n`;
}

/** In DER. It is sound only if `signer` is the private half of `spki`. */
export async function draftRequest(
  { subject, names, keyUsage }: Pick<Template, 'subject' | 'names' | 'keyUsage'>,
  spki: Buffer,
  signer: PrivateKey,
): Promise<Buffer> {
  const algorithm = signatureAlgorithm(signer.toKeyObject());
  const publicKey = await crypto.subtle.importKey('spki', new Uint8Array(spki), algorithm, true, [
    'verify',
  ]);
  const ofCa =
    keyUsage & KEY_USAGE.certSign
      ? [new x509.BasicConstraintsExtension(true, 0, true), keyUsageExtension(keyUsage)]
      : [];
  const request = await x509.Pkcs10CertificateRequestGenerator.create(
    {
      name: toName(subject),
      keys: { publicKey, privateKey: await toCryptoKey(signer.toKeyObject()) },
      signingAlgorithm: algorithm,
      extensions: [...ofCa, ...namesExtension(names)],
    },
    crypto,
  );
  return Buffer.from(request.rawData);
}

async function issue(template: Template, ca?: KeyPair, given?: PrivateKey): Promise<KeyPair> {
  const key =
    given ?? template.key ?? (await PrivateKey.generate(template.keyType, template.keyEncoding));
  const der = await draftCertificate(template, key.publicKey(), ca?.certificate, ca?.key ?? key);
  const certificate = decodeCertificate(der.toString('base64'));
  if (!certificate || !isSignedBy(certificate, ca?.certificate ?? certificate)) {
    throw new Error('the new certificate does not verify under its CA');
  }
  const refusal = whyNotWritable({ leaf: certificate, cas: [] });
  if (refusal) throw new Error(refusal);
  return { certificate, key };
}

/** In DER. The library signs with any key that it is given, the CA's or not. */
export async function draftCertificate(
  template: Template,
  spki: Buffer,
  ca: Certificate | undefined,
  signer: PrivateKey,
): Promise<Buffer> {
  const { isCa, subject, serial = newSerial() } = template;
  const hasNoSubject = Buffer.isBuffer(subject) && members(subject).length === 0;
  const publicKey = new x509.PublicKey(new Uint8Array(spki));
  const signingKey = signer.toKeyObject();
  const authorityKeyId = ca?.subjectKeyId?.toString('hex');

  const made = await x509.X509CertificateGenerator.create(
    {
      serialNumber: serial.toString('hex'),
      subject: toName(template.subject),
      issuer: toName(ca?.subject ?? template.subject),
      notBefore: new Date(template.notBefore),
      notAfter: new Date(template.notAfter),
      publicKey,
      signingKey: await toCryptoKey(signingKey),
      signingAlgorithm: signatureAlgorithm(signingKey),
      extensions: [
        new x509.BasicConstraintsExtension(isCa ?? !ca, ca || isCa ? undefined : 0, true),
        ...(template.keyUsage === 0 ? [] : [keyUsageExtension(template.keyUsage)]),
        await x509.SubjectKeyIdentifierExtension.create(publicKey, false, crypto),
        ...(authorityKeyId ? [new x509.AuthorityKeyIdentifierExtension(authorityKeyId)] : []),
        ...(template.extendedKeyUsages.length > 0
          ? [new x509.ExtendedKeyUsageExtension([...template.extendedKeyUsages])]
          : []),
        ...namesExtension(template.names, hasNoSubject),
        ...(template.nameConstraints
          ? [
              new x509.Extension(
                '2.5.29.30',
                true,
                new Uint8Array(writeNameConstraints(template.nameConstraints)),
              ),
            ]
          : []),
      ],
    },
    crypto,
  );
  return Buffer.from(made.rawData);
}

function toName(subject: SubjectName): x509.Name {
  if (Buffer.isBuffer(subject)) return new x509.Name(new Uint8Array(subject));
  return new x509.Name([
    ...(subject.organization ? [{ O: [{ utf8String: subject.organization }] }] : []),
    { CN: [{ utf8String: subject.commonName.slice(0, MAX_COMMON_NAME) }] },
  ]);
}

/** RFC 5280 has it critical where the subject is empty. */
function namesExtension({ dns, ip, uri, email }: Names, critical = false): x509.Extension[] {
  const typed = (type: x509.GeneralNameType, values: readonly string[]): x509.JsonGeneralName[] =>
    values.map((value) => ({ type, value }));
  const names = [
    ...typed('dns', dns),
    ...typed('ip', ip),
    ...typed('url', uri),
    ...typed('email', email),
  ];
  return names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names, critical)] : [];
}

/** A BIT STRING, which DER ends at its last set bit. */
function keyUsageExtension(bits: number): x509.Extension {
  const unused = Math.log2(bits & -bits);
  return new x509.Extension('2.5.29.15', true, Uint8Array.of(0x03, 2, unused, bits));
}

function signatureAlgorithm(key: KeyObject): { name: string; hash?: string; namedCurve?: string } {
  const type = keyTypeOf(key);
  if (type === 'ed25519') return { name: 'Ed25519' };
  if (type.startsWith('rsa')) return { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
  const size = type.slice(-3);
  return {
    name: 'ECDSA',
    namedCurve: `P-${size}`,
    hash: size === '521' ? 'SHA-512' : `SHA-${size}`,
  };
}

/** WebCrypto reads PKCS #8 alone. */
function toCryptoKey(key: KeyObject): Promise<CryptoKey> {
  const der = new Uint8Array(key.export({ format: 'der', type: 'pkcs8' }));
  return crypto.subtle.importKey('pkcs8', der, signatureAlgorithm(key), false, ['sign']);
}
