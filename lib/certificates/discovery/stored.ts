// A Secret, with the certificates and private keys that are in it.

import { type Secret, secretText } from '../../kube/resources/secrets.js';
import type { Bundle } from '../../pki/bundle.js';
import { readCertificates } from '../../pki/certificate.js';
import { PrivateKey } from '../../pki/key.js';

export type Data = Readonly<Record<string, string>>;

export interface ChainEntry {
  readonly name: string;
  readonly chain: Bundle;
}

export interface Stored {
  readonly name: string;
  /** Undefined: it does not exist. */
  readonly secret: Secret | undefined;
  readonly data: Data;
  readonly chains: readonly ChainEntry[];
  readonly keys: readonly { readonly name: string; readonly key: PrivateKey }[];
}

export function readStored(name: string, secret: Secret | undefined): Stored {
  const data = secret ? secretText(secret) : {};
  const entries = Object.entries(data);
  return {
    name,
    secret,
    data,
    chains: entries
      .map(([name, text]) => ({ name, chain: readCertificates(text) }))
      .filter(({ chain }) => chain.length > 0),
    keys: entries
      .filter(([, text]) => text.includes('PRIVATE KEY-----'))
      .map(([name, text]) => ({ name, key: new PrivateKey(text) })),
  };
}
