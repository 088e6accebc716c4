// Whether a Secret is the one that a server presents, going by what is in it.

import type { Bundle } from '../pki/bundle.js';
import { readCertificates } from '../pki/certificate.js';
import { allowsServerAuth, paths } from '../pki/chain.js';
import { PrivateKey } from '../pki/key.js';
import { covers } from '../pki/names.js';
import { KNOWN_KEY_NAMES } from '../rotation/layout.js';
import type { Mount } from './mounts.js';

export interface KeyNames {
  readonly cert?: string;
  readonly key?: string;
  readonly ca?: string;
}

export interface Evidence {
  readonly chain: Bundle;
  readonly keys: KeyNames;
  readonly named: boolean;
  readonly trusted: boolean;
  readonly paired: boolean;
}

type Data = Readonly<Record<string, string>>;

/** A name counts most, since a client certificate may come from the same CA. */
export function weight({ named, trusted, paired }: Evidence): number {
  return 4 * Number(named) + 2 * Number(trusted) + Number(paired);
}

/** The entry most like a serving certificate for one of these hosts. Dates are not judged. */
export function examine(data: Data, hosts: readonly string[], trust: Bundle): Evidence | undefined {
  const entries = Object.entries(data);
  const privateKeys = entries.filter(([, text]) => text.includes('PRIVATE KEY-----'));
  if (privateKeys.length === 0) return undefined;
  const chains = entries.map(([name, text]) => ({ name, chain: readCertificates(text) }));

  const found = chains.flatMap(({ name: cert, chain }): Evidence[] => {
    const [leaf] = chain;
    if (!leaf || !allowsServerAuth(leaf)) return [];
    const matching = privateKeys.filter(([, text]) => new PrivateKey(text).matches(leaf));
    const [key] = matching.find(([name]) => name !== cert) ?? matching[0] ?? [];
    const named = hosts.some((host) => covers(leaf.names, host));
    const trusted = paths(chain, trust).length > 0;
    // Some CAs carry the service's names too.
    if (leaf.maySign ? !(named && key) : !(named || trusted)) return [];
    const issuers = chains.filter((ca) => ca.name !== cert && paths(chain, ca.chain).length > 0);
    const ca = issuers.find((each) => each.chain[0]?.maySign)?.name;
    const sole = privateKeys.length === 1 ? privateKeys[0]?.[0] : undefined;
    const keys = unusual({ cert, key: key ?? sole, ca });
    return [{ chain, keys, named, trusted, paired: key !== undefined }];
  });
  const isCa = ({ chain }: Evidence): number => Number(chain[0]?.maySign);
  return found.sort((a, b) => weight(b) - weight(a) || isCa(a) - isCa(b))[0];
}

/** Nothing, where reconcile would find the names by itself. */
function unusual({ cert, key, ca }: KeyNames): KeyNames {
  const isKnown = KNOWN_KEY_NAMES.some(
    (known) =>
      known.cert === cert && known.key === (key ?? known.key) && known.ca === (ca ?? known.ca),
  );
  return isKnown ? {} : { cert, key, ca };
}

/** The key names for a Secret with nothing in it, unless nothing says that it is meant for TLS. */
export function awaitedKeys(data: Data, mounts: readonly Mount[]): KeyNames | undefined {
  if (Object.values(data).some((text) => text.trim() !== '')) return undefined;
  const remapped = mounts.flatMap(({ items }) => items);
  const files =
    remapped.length > 0 ? remapped : Object.keys(data).map((key) => ({ key, path: key }));
  if (files.length === 0) {
    const words = mounts.flatMap(({ secret, mountPath }) => [secret, mountPath]).join(' ');
    const isTrustStore = /\b(ca|cas|trust|trusted|client)\b/i.test(words);
    return /cert|tls|ssl/i.test(words) && !isTrustStore ? {} : undefined;
  }
  const roleOf = (path: string): keyof KeyNames | undefined => {
    if (/(\b|_)ca(\b|_|cert)/i.test(path)) return /key/i.test(path) ? undefined : 'ca';
    if (/key/i.test(path)) return 'key';
    return /cert|crt/i.test(path) ? 'cert' : undefined;
  };
  const [cert, key, ca] = ['cert', 'key', 'ca'].map(
    (role) => files.find(({ path }) => roleOf(path) === role)?.key,
  );
  if (!cert || !key) return undefined;
  // Reconcile sees the Secret's own key names, but not those that only a mount asks for.
  return cert in data || cert === 'tls.crt' ? unusual({ cert, key, ca }) : { cert, key, ca };
}
