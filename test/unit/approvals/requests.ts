// Builds requests byte by byte, without lib/, since libraries will not make the odd ones.
import { generateKeyPairSync, type KeyPairKeyObjectResult, sign } from 'node:crypto';
import { stringify } from 'yaml';
import { parseConfig } from '../../../lib/config/load.js';

export function der(tag: number, ...parts: (Buffer | string)[]) {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const size = content.length;
  const length = size < 128 ? [size] : size < 256 ? [0x81, size] : [0x82, size >> 8, size & 255];
  return Buffer.concat([Buffer.from([tag, ...length]), content]);
}
export const hex = (text: string) => Buffer.from(text, 'hex');
export const sequence = (...parts: Buffer[]) => der(0x30, ...parts);
export const oid = (id: string) => der(6, hex(id));
export const part = (id: string, text: Buffer | string, tag = 0x0c) =>
  sequence(oid(id), der(tag, text));
export const cn = (text: string) => part('550403', text);
export const o = (text: Buffer | string, tag?: number) => part('55040a', text, tag);
export const extension = (id: string, value: Buffer) => sequence(oid(id), der(4, value));
export const sans = (...names: Buffer[]) => extension('551d11', sequence(...names));
export const dns = (name: string) => der(0x82, name);
export const email = (name: string) => der(0x81, name);
export const uri = (name: string) => der(0x86, name);
/** IPv4 with dots, or IPv6 as 32 hexadecimal digits. */
export const ip = (text: string) =>
  der(0x87, text.includes('.') ? Buffer.from(text.split('.').map(Number)) : hex(text));
export const extensionRequest = (...extensions: Buffer[]) =>
  sequence(oid('2a864886f70d01090e'), der(0x31, sequence(...extensions)));

export const newKeys = () => generateKeyPairSync('ec', { namedCurve: 'P-256' });
const KEYS = newKeys();
const ALGORITHMS: Record<string, Buffer> = {
  ec: sequence(oid('2a8648ce3d040302')),
  rsa: sequence(oid('2a864886f70d01010b'), der(5)),
  ed25519: sequence(oid('2b6570')),
};

export interface Parts {
  /** An inner list shares one relative distinguished name. */
  readonly subject: readonly (Buffer | Buffer[])[];
  readonly extensions?: readonly Buffer[];
  readonly attributes?: readonly Buffer[];
  readonly keys?: KeyPairKeyObjectResult;
  readonly signedBy?: KeyPairKeyObjectResult;
}

export function requestDer({
  subject,
  extensions = [],
  attributes = [],
  keys = KEYS,
  signedBy = keys,
}: Parts) {
  const body = sequence(
    hex('020100'),
    sequence(...subject.map((each) => der(0x31, ...[each].flat()))),
    keys.publicKey.export({ type: 'spki', format: 'der' }),
    der(0xa0, ...(extensions.length ? [extensionRequest(...extensions)] : []), ...attributes),
  );
  const type = keys.publicKey.asymmetricKeyType!;
  const signature = sign(type === 'ed25519' ? null : 'sha256', body, signedBy.privateKey);
  return sequence(body, ALGORITHMS[type]!, der(3, hex('00'), signature));
}

export const pemOf = (bytes: Buffer) =>
  `-----BEGIN CERTIFICATE REQUEST-----\n${bytes.toString('base64').replace(/.{1,64}/g, '$&\n')}-----END CERTIFICATE REQUEST-----\n`;
export const requestPem = (parts: Parts) => pemOf(requestDer(parts));
export const base64 = (text: string) => Buffer.from(text).toString('base64');

export const TEAM_RULE = {
  name: 'team',
  signerName: 'example.com/team',
  requester: { users: ['dev-*'], groups: ['team'] },
  subject: { commonName: 'app-*', organizations: ['apps'] },
  sans: {
    dns: ['*.apps.example.com'],
    ip: ['10.1.0.0/16', 'fd00::/8'],
    uri: ['spiffe://*.example.com/apps/*'],
    email: ['*@example.com'],
  },
  usages: ['digital signature', 'client auth'],
  maxDuration: '1h',
};
export const TEAM_SUBJECT = [o('apps'), cn('app-shop')];

export function teamSpec(parts: Partial<Parts> = {}, spec: object = {}) {
  return {
    request: base64(requestPem({ subject: TEAM_SUBJECT, ...parts })),
    signerName: TEAM_RULE.signerName,
    usages: TEAM_RULE.usages,
    expirationSeconds: 3600,
    username: 'dev-1',
    groups: ['team'],
    ...spec,
  };
}

export function rulesOf(...csrApprovals: object[]) {
  const file = { apiVersion: 'certrotor/v1', kind: 'Fleet', csrApprovals };
  return parseConfig(stringify(file), 'certrotor.yaml').csrApprovals!;
}
