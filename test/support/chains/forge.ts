// Certificates that no library would make. It shares no code with lib/pki.
import { constants, createPublicKey, generateKeyPairSync, type KeyObject, sign } from 'node:crypto';
import { DAY, type Pair } from '../pki.js';

type Bytes = Buffer | string;
export const hex = (text: string): Buffer => Buffer.from(text, 'hex');

export function der(tag: number, ...parts: Bytes[]): Buffer {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = content;
  const size =
    length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length];
  return Buffer.concat([Buffer.from([tag, ...size]), content]);
}

export const sequence = (...parts: Bytes[]): Buffer => der(0x30, ...parts);

export function oid(text: string): Buffer {
  const [first = 0n, second = 0n, ...rest] = text.split('.').map(BigInt);
  const base128 = (arc: bigint, more = 0): number[] => [
    ...(arc > 127n ? base128(arc >> 7n, 0x80) : []),
    Number(arc & 127n) | more,
  ];
  return der(6, Buffer.from([first * 40n + second, ...rest].flatMap((arc) => base128(arc))));
}

const TRUE = hex('0101ff');
export const extension = (id: string, value: Buffer, critical = false): Buffer =>
  sequence(oid(id.includes('.') ? id : `2.5.29.${id}`), critical ? TRUE : '', der(4, value));
export const subject = (text: Bytes, tag = 0x0c, type = '2.5.4.3'): Buffer =>
  sequence(der(0x31, sequence(oid(type), der(tag, text))));

export const NAME = {
  email: (text: string) => der(0x81, text),
  dns: (text: string) => der(0x82, text),
  uri: (text: string) => der(0x86, text),
  ip: (bytes: string) => der(0x87, hex(bytes)),
  directory: (text: string) => der(0xa4, subject(text)),
  upn: (text: string) => der(0xa0, oid('1.3.6.1.4.1.311.20.2.3'), der(0xa0, der(0x0c, text))),
};

export function constraints(permitted: Buffer[], excluded: Buffer[] = [], critical = true): Buffer {
  const list = (tag: number, bases: Buffer[]): Bytes =>
    bases.length > 0 ? der(tag, ...bases.map((base) => sequence(base))) : '';
  return extension('30', sequence(list(0xa0, permitted), list(0xa1, excluded)), critical);
}

export const USAGE = { server: '1.3.6.1.5.5.7.3.1', client: '1.3.6.1.5.5.7.3.2' };
export const usages = (...ids: string[]): Buffer => extension('37', sequence(...ids.map(oid)));
export const basicConstraints = (...rest: Buffer[]): Buffer =>
  extension('19', sequence(TRUE, ...rest), true);

const ec = (namedCurve: string, paramEncoding: 'named' | 'explicit' = 'named') =>
  generateKeyPairSync('ec', { namedCurve, paramEncoding }).privateKey;
const rsa = (modulusLength: number, publicExponent = 65537) =>
  generateKeyPairSync('rsa', { modulusLength, publicExponent }).privateKey;

const KEYS = {
  p256: () => ec('P-256'),
  p384: () => ec('P-384'),
  p521: () => ec('P-521'),
  p224: () => ec('P-224'),
  secp256k1: () => ec('secp256k1'),
  brainpool: () => ec('brainpoolP256r1'),
  explicit: () => ec('P-256', 'explicit'),
  ed25519: () => generateKeyPairSync('ed25519').privateKey,
  ed448: () => generateKeyPairSync('ed448').privateKey,
  rsa768: () => rsa(768),
  rsa1024: () => rsa(1024),
  rsa2048: () => rsa(2048),
  rsaExponent3: () => rsa(2048, 3),
  rsaLargeExponent: () => rsa(2048, 2 ** 32 - 1),
  rsaPss: () => generateKeyPairSync('rsa-pss', { modulusLength: 2048 }).privateKey,
};
export type KeyName = keyof typeof KEYS;
export const KEY_NAMES = Object.keys(KEYS) as KeyName[];
const keys = new Map<string, KeyObject>();

/** RSA keys are slow to make, so one of each type serves. Other keys differ by `place`. */
export function keyOf(name: KeyName, place = ''): KeyObject {
  const id = name.startsWith('rsa') ? name : name + place;
  if (!keys.has(id)) keys.set(id, KEYS[name]());
  return keys.get(id)!;
}

export const spkiOf = (key: KeyObject): Buffer =>
  createPublicKey(key).export({ type: 'spki', format: 'der' });

export interface Blueprint {
  subject: Buffer;
  key: KeyObject;
  /** In place of the key's own. */
  spki?: Buffer;
  version: number;
  serial: Buffer;
  notAfter?: Buffer;
  names: Buffer[];
  namesAreCritical?: boolean;
  /** By a name under which a later change can replace it. */
  extensions: Record<string, Buffer>;
  /** How its issuer signs it, where that has the choice. */
  hash: 'md5' | 'sha1' | 'sha224' | 'sha256' | 'sha384' | 'sha512';
  pssSalt?: number;
  /** In place of the algorithm that stands beside the signature. */
  outerAlgorithm?: Buffer;
}

const usual = { version: 3, serial: hex('01'), hash: 'sha256' } as const;

export function caBlueprint(name: string, changes: Partial<Blueprint> = {}): Blueprint {
  const extensions = { basic: basicConstraints(), ...changes.extensions };
  return {
    ...usual,
    subject: subject(name),
    key: keyOf('p256', name),
    names: [],
    ...changes,
    extensions,
  };
}

export function leafBlueprint(host: string, changes: Partial<Blueprint> = {}): Blueprint {
  const extensions = { usages: usages(USAGE.server), ...changes.extensions };
  const names = [NAME.dns(host)];
  return { ...usual, subject: subject('leaf'), key: keyOf('p256'), names, ...changes, extensions };
}

const RSA_ARCS = { md5: 4, sha1: 5, sha224: 14, sha256: 11, sha384: 12, sha512: 13 };
const ECDSA_ARCS = { sha1: '1', sha224: '3.1', sha256: '3.2', sha384: '3.3', sha512: '3.4' };
const NULL = hex('0500');

function scheme({ hash: wanted, pssSalt }: Blueprint, key: KeyObject) {
  const type = key.asymmetricKeyType;
  if (type === 'ed25519' || type === 'ed448')
    return { id: sequence(oid(type === 'ed448' ? '1.3.101.113' : '1.3.101.112')), hash: null };
  if (type === 'ec') {
    const hash = wanted === 'md5' ? 'sha1' : wanted;
    return { id: sequence(oid(`1.2.840.10045.4.${ECDSA_ARCS[hash]}`)), hash };
  }
  if (type === 'rsa' && pssSalt === undefined)
    return { id: sequence(oid(`1.2.840.113549.1.1.${RSA_ARCS[wanted]}`), NULL), hash: wanted };
  const [hash, arc] = wanted === 'sha384' ? ['sha384', 2] : ['sha256', 1];
  const saltLength = Math.min(pssSalt ?? 32, key.asymmetricKeyDetails!.modulusLength! / 8 - 50);
  const digest = sequence(oid(`2.16.840.1.101.3.4.2.${arc}`), NULL);
  const parameters = sequence(
    der(0xa0, digest),
    der(0xa1, sequence(oid('1.2.840.113549.1.1.8'), digest)),
    der(0xa2, der(2, Buffer.of(saltLength))),
  );
  const options = { padding: constants.RSA_PKCS1_PSS_PADDING, saltLength };
  return { id: sequence(oid('1.2.840.113549.1.1.10'), parameters), hash, options };
}

const inDays = (days: number): Buffer =>
  der(0x17, new Date(Date.now() + days * DAY).toISOString().replace(/^\d\d|[-T:]|\.\d+/g, ''));

export function forge(own: Blueprint, issuer = own): Pair {
  const { id, hash, options } = scheme(own, issuer.key);
  const extensions = [
    ...Object.values(own.extensions),
    ...(own.names.length > 0
      ? [extension('17', sequence(...own.names), own.namesAreCritical)]
      : []),
  ];
  const body = sequence(
    own.version > 1 ? der(0xa0, der(2, Buffer.of(own.version - 1))) : '',
    der(2, own.serial),
    id,
    issuer.subject,
    sequence(inDays(-1), own.notAfter ?? inDays(900)),
    own.subject,
    own.spki ?? spkiOf(own.key),
    own.version > 1 && extensions.length > 0 ? der(0xa3, sequence(...extensions)) : '',
  );
  const signature = sign(hash, body, { key: issuer.key, ...options });
  const whole = sequence(body, own.outerAlgorithm ?? id, der(3, hex('00'), signature));
  const lines = whole.toString('base64').replace(/.{1,64}/g, '$&\n');
  return {
    cert: `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n`,
    key: own.key.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}

/** Leaf first. Each is signed by the next, and the last by itself. */
export function forgeChain(blueprints: readonly Blueprint[]): Pair[] {
  return blueprints.map((each, index) => forge(each, blueprints[index + 1]));
}
