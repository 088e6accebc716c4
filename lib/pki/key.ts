import {
  createECDH,
  createPrivateKey,
  createPublicKey,
  generateKeyPair,
  type KeyObject,
} from 'node:crypto';
import { promisify } from 'node:util';
import { digest } from '../util/values.js';
import type { Certificate } from './certificate.js';
import { members, nth, TAG } from './der.js';
import { pemBlocks } from './pem.js';

export const ALGORITHMS = ['rsa-2048', 'rsa-3072', 'rsa-4096', 'ecdsa-p256', 'ecdsa-p384'] as const;
export type Algorithm = (typeof ALGORITHMS)[number];

/** What can be configured, and two more that are kept when a Secret has them. */
export type KeyType = Algorithm | 'ecdsa-p521' | 'ed25519';

/** `traditional` is PKCS #1 for RSA and SEC 1 for ECDSA. */
export type KeyEncoding = 'pkcs8' | 'traditional';

/**
 * A private key in PEM. It keeps its text in a private field, so that neither `JSON.stringify`
 * nor `inspect` can show it, and is only parsed when it is needed.
 */
export class PrivateKey {
  readonly #pem: string;
  #parsed: KeyObject | null | undefined;

  constructor(pem: string) {
    this.#pem = pem;
  }

  static async generate(type: KeyType, encoding: KeyEncoding): Promise<PrivateKey> {
    return PrivateKey.#from((await generatePair(type)).privateKey, encoding);
  }

  static #from(key: KeyObject, encoding: KeyEncoding): PrivateKey {
    const traditional =
      key.asymmetricKeyType === 'rsa' ? 'pkcs1' : key.asymmetricKeyType === 'ec' ? 'sec1' : 'pkcs8';
    return new PrivateKey(
      key.export({ format: 'pem', type: encoding === 'pkcs8' ? 'pkcs8' : traditional }).toString(),
    );
  }

  encodedAs(encoding: KeyEncoding): PrivateKey {
    return PrivateKey.#from(this.toKeyObject(), encoding);
  }

  get encoding(): KeyEncoding {
    return /BEGIN (RSA|EC) PRIVATE KEY/.test(this.#pem) ? 'traditional' : 'pkcs8';
  }

  get isPkcs1(): boolean {
    return this.#pem.includes('BEGIN RSA PRIVATE KEY');
  }

  reveal(): string {
    return this.#pem;
  }

  matches({ x509 }: Certificate): boolean {
    const key = this.#parse();
    if (!key || !x509.checkPrivateKey(key)) return false;
    return key.asymmetricKeyType !== 'ec' || isWhole(key);
  }

  /** The `keyId` of its certificates. Undefined if the text holds no key that can be read. */
  id(): string | undefined {
    return this.#parse() ? digest(this.publicKey()) : undefined;
  }

  /** As a SubjectPublicKeyInfo. */
  publicKey(): Buffer {
    return createPublicKey(this.toKeyObject()).export({ format: 'der', type: 'spki' });
  }

  toKeyObject(): KeyObject {
    const key = this.#parse();
    if (!key) throw new Error('the private key cannot be read');
    return key;
  }

  #parse(): KeyObject | null {
    if (this.#parsed === undefined) this.#parsed = parse(derOf(this.#pem));
    return this.#parsed;
  }
}

function derOf(pem: string): Buffer {
  const block = pemBlocks(pem).find(({ label }) => label.endsWith('PRIVATE KEY'));
  return Buffer.from(block?.base64 ?? '', 'base64');
}

/** Goes by the bytes, as Go does: some tools write PKCS #8 under an RSA label. */
function parse(key: Buffer): KeyObject | null {
  try {
    const { tag } = nth(members(key), 1);
    const type = tag === TAG.sequence ? 'pkcs8' : tag === TAG.integer ? 'pkcs1' : 'sec1';
    return createPrivateKey({ key, format: 'der', type });
  } catch {
    return null;
  }
}

/** OpenSSL believes the copy of the public point that an EC key carries. Go goes by the secret. */
function isWhole(key: KeyObject): boolean {
  try {
    const { d = '', x = '', y = '' } = key.export({ format: 'jwk' });
    const pair = createECDH(key.asymmetricKeyDetails?.namedCurve ?? '');
    pair.setPrivateKey(d, 'base64url');
    const point = Buffer.concat([x, y].map((half) => Buffer.from(half, 'base64url')));
    return pair.getPublicKey().subarray(1).equals(point);
  } catch {
    return false;
  }
}

const generate = promisify(generateKeyPair);

function generatePair(type: KeyType): Promise<{ privateKey: KeyObject }> {
  if (type === 'ed25519') return generate('ed25519', {});
  const size = Number(type.replace(/\D+/, ''));
  return type.startsWith('rsa')
    ? generate('rsa', { modulusLength: size })
    : generate('ec', { namedCurve: `P-${size}` });
}

/** The nearest type that we can make. RSA under 2048 bits is not made again. */
export function keyTypeOf({ asymmetricKeyType, asymmetricKeyDetails }: KeyObject): KeyType {
  const { modulusLength = 0, namedCurve } = asymmetricKeyDetails ?? {};
  if (asymmetricKeyType === 'ed25519') return 'ed25519';
  if (modulusLength > 3072) return 'rsa-4096';
  if (modulusLength > 2048) return 'rsa-3072';
  if (modulusLength > 0) return 'rsa-2048';
  if (namedCurve === 'secp521r1') return 'ecdsa-p521';
  return namedCurve === 'secp384r1' ? 'ecdsa-p384' : 'ecdsa-p256';
}

export function keyTypeIn(certificate: Certificate | undefined): KeyType | undefined {
  try {
    return certificate && keyTypeOf(certificate.x509.publicKey);
  } catch {
    return undefined;
  }
}
