// Shares no code with lib/pki, so that a mistake there cannot cancel itself out in a test.
import 'reflect-metadata';
import * as x509 from '@peculiar/x509';
import {
  createPrivateKey,
  createPublicKey,
  generateKeyPair,
  randomBytes,
  X509Certificate,
  type KeyObject,
} from 'node:crypto';
import { isIP } from 'node:net';
import { promisify } from 'node:util';

export const DAY = 86_400_000;

/** A certificate and its private key, in PEM. */
export interface Pair {
  readonly cert: string;
  readonly key: string;
}

export interface PairOptions {
  /** A distinguished name, such as `CN=shop`. */
  readonly subject?: string;
  readonly names?: readonly string[];
  /** The start and end of validity, in days from now. */
  readonly days?: readonly [number, number];
  /** PKCS1 gives an RSA key; the others give P-256. */
  readonly encoding?: 'pkcs1' | 'sec1' | 'pkcs8';
  readonly serial?: string;
  readonly hash?: 'SHA-1' | 'SHA-256';
  /** A private key to certify again. */
  readonly key?: string;
}

const generate = promisify(generateKeyPair);
const RSA = { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
const ECDSA = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

function toWebKey(key: KeyObject): Promise<CryptoKey> {
  const algorithm = key.asymmetricKeyType === 'rsa' ? RSA : ECDSA;
  const [type, usage] =
    key.type === 'private' ? (['pkcs8', 'sign'] as const) : (['spki', 'verify'] as const);
  const der = new Uint8Array(key.export({ type, format: 'der' }));
  return crypto.subtle.importKey(type, der, algorithm, true, [usage]);
}

async function makePair(
  {
    subject = 'CN=test',
    names = [],
    days = [-1, 365],
    encoding = 'pkcs8',
    serial,
    key,
    hash = 'SHA-256',
  }: PairOptions,
  extensions: x509.Extension[],
  issuer?: Pair,
): Promise<Pair> {
  const { privateKey } = key
    ? { privateKey: createPrivateKey(key) }
    : encoding === 'pkcs1'
      ? await generate('rsa', { modulusLength: 2048 })
      : await generate('ec', { namedCurve: 'P-256' });
  const signer = issuer ? createPrivateKey(issuer.key) : privateKey;
  const sans = names.map((value) => ({
    type: isIP(value) ? ('ip' as const) : ('dns' as const),
    value,
  }));
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: serial ?? `01${randomBytes(8).toString('hex')}`,
    subject,
    issuer: issuer ? new x509.X509Certificate(issuer.cert).subjectName : subject,
    notBefore: new Date(Date.now() + days[0] * DAY),
    notAfter: new Date(Date.now() + days[1] * DAY),
    publicKey: await toWebKey(createPublicKey(privateKey)),
    signingKey: await toWebKey(signer),
    signingAlgorithm: { ...(signer.asymmetricKeyType === 'rsa' ? RSA : ECDSA), hash },
    extensions: [
      ...extensions,
      ...(sans.length > 0 ? [new x509.SubjectAlternativeNameExtension(sans)] : []),
    ],
  });
  return {
    cert: `${certificate.toString('pem')}\n`,
    key: privateKey.export({ type: encoding, format: 'pem' }).toString(),
  };
}

export function makeCa(options: PairOptions = {}, issuer?: Pair): Promise<Pair> {
  const { keyCertSign, digitalSignature } = x509.KeyUsageFlags;
  return makePair(
    { subject: 'CN=test-ca', days: [-1, 3650], ...options },
    [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(keyCertSign | digitalSignature, true),
    ],
    issuer,
  );
}

/** Without a CA it is self-signed. */
export function makeLeaf(
  ca: Pair | undefined,
  options: PairOptions & { readonly usage?: 'serverAuth' | 'clientAuth' } = {},
): Promise<Pair> {
  const usage = x509.ExtendedKeyUsage[options.usage ?? 'serverAuth'];
  const extensions = [
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([usage]),
  ];
  return makePair(options, extensions, ca);
}

export function certificatesIn(pem: string): X509Certificate[] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.map((block) => new X509Certificate(block));
}

export function fingerprints(pem: string): string[] {
  return certificatesIn(pem).map(({ fingerprint256 }) => fingerprint256);
}

/** Whether a CA of the bundle that is still in date signed the leaf. */
export function trusts(bundle: string, leaf: string): boolean {
  const certificate = new X509Certificate(leaf);
  return certificatesIn(bundle).some(
    (ca) => Date.parse(ca.validTo) > Date.now() && certificate.verify(ca.publicKey),
  );
}

/** A serving certificate that is its own issuer, with or without CA:TRUE. */
export async function makeSelfSigned(options: PairOptions, { isCa = false } = {}): Promise<Pair> {
  const ca = await makeCa({ days: [-1, 365], ...options });
  const { subject } = new x509.X509Certificate(ca.cert);
  return isCa ? ca : makeLeaf(ca, { ...options, subject, key: ca.key });
}
