// Signing with a key that is kept elsewhere. The certificate library wants a key of its own, so it
// signs with a throwaway of the same type, and the real signature then takes the place of that one.

import type { KeyObject } from 'node:crypto';
import { once } from '../util/memo.js';
import { type Certificate, decodeCertificate } from './certificate.js';
import { encode, members, nth, TAG } from './der.js';
import { draftCertificate, draftRequest } from './issue.js';
import { keyTypeOf, PrivateKey } from './key.js';
import type { Template } from './spec.js';

const BIT_STRING = 0x03;
const NO_UNUSED_BITS = Buffer.of(0);

export interface RemoteKey {
  readonly publicKey: KeyObject;
  /** As X.509 holds it: PKCS #1 v1.5 over SHA-256, or ECDSA in DER over the curve's own hash. */
  sign(message: Buffer): Promise<Buffer>;
}

/** An RSA key takes long to make, and its size has no bearing on what is signed. */
const throwawayRsa = once(() => PrivateKey.generate('rsa-2048', 'pkcs8'));

function throwawayFor({ publicKey }: RemoteKey): Promise<PrivateKey> {
  const type = keyTypeOf(publicKey);
  return type.startsWith('rsa') ? throwawayRsa() : PrivateKey.generate(type, 'pkcs8');
}

const spkiOf = ({ publicKey }: RemoteKey): Buffer =>
  publicKey.export({ format: 'der', type: 'spki' });

/** A certificate and a request have one form: what is signed, the algorithm, and the signature. */
async function signAgain(draft: Buffer, key: RemoteKey): Promise<Buffer> {
  const [content, algorithm] = [nth(members(draft), 0).encoded, nth(members(draft), 1).encoded];
  const signature = encode(BIT_STRING, NO_UNUSED_BITS, await key.sign(content));
  return encode(TAG.sequence, content, algorithm, signature);
}

/** Without `leaf`, the key's own CA certificate. */
export async function issueRemotely(
  template: Template,
  key: RemoteKey,
  leaf?: { readonly publicKey: Buffer; readonly ca: Certificate },
): Promise<Certificate> {
  const publicKey = leaf?.publicKey ?? spkiOf(key);
  const draft = await draftCertificate(template, publicKey, leaf?.ca, await throwawayFor(key));
  const certificate = decodeCertificate((await signAgain(draft, key)).toString('base64'));
  if (!certificate) throw new Error('the new certificate cannot be read');
  return certificate;
}

/** PKCS #10, in DER. */
export async function requestRemotely(template: Template, key: RemoteKey): Promise<Buffer> {
  return signAgain(await draftRequest(template, spkiOf(key), await throwawayFor(key)), key);
}
