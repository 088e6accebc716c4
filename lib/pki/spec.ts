import { randomBytes } from 'node:crypto';
import { MINUTE } from '../util/time.js';
import type { Certificate } from './certificate.js';
import type { KeyEncoding, KeyType, PrivateKey } from './key.js';
import type { NameConstraints, Names } from './names.js';

/** The encoded name of a predecessor, kept byte for byte, or the parts of a new one. */
export type SubjectName = Buffer | { readonly commonName: string; readonly organization?: string };

export const MAX_COMMON_NAME = 64;

/** Everything about a certificate to be made. */
export interface Template {
  /** Omitted: a new one, with certrotor's mark. */
  readonly serial?: Buffer;
  readonly subject: SubjectName;
  readonly names: Names;
  readonly nameConstraints?: NameConstraints | undefined;
  /** It may sign, with any number of CAs below it. Omitted: only one that signs itself may. */
  readonly isCa?: boolean;
  /** Omitted: a new one. */
  readonly key?: PrivateKey | undefined;
  readonly keyType: KeyType;
  readonly keyEncoding: KeyEncoding;
  readonly keyUsage: number;
  readonly extendedKeyUsages: readonly string[];
  readonly notBefore: number;
  readonly notAfter: number;
}

export interface KeyPair {
  readonly certificate: Certificate;
  readonly key: PrivateKey;
}

/** How far a cluster's clock may be behind ours. */
export const BACKDATE = 60 * MINUTE;

const SERIAL_MARK = Buffer.from('crtr');
const SERIAL_RANDOM_BYTES = 16;

/** 128 random bits behind a mark, by which a certificate tells that it was backdated by us. */
export function newSerial(): Buffer {
  return Buffer.concat([SERIAL_MARK, randomBytes(SERIAL_RANDOM_BYTES)]);
}

export function isOurs({ serial }: Certificate): boolean {
  return serial.subarray(0, -SERIAL_RANDOM_BYTES).equals(SERIAL_MARK);
}

/** When it was made, as far as can be told. */
export function issuedAt(certificate: Certificate): number {
  return certificate.notBefore + (isOurs(certificate) ? BACKDATE : 0);
}
