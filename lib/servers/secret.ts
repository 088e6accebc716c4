// Whether a Secret is the one that a server presents, going by what is in it.

import { type Bundle, holds } from '../pki/bundle.js';
import { allowsServerAuth, paths } from '../pki/chain.js';
import { covers } from '../pki/names.js';
import { KNOWN_KEY_NAMES } from '../certificates/plan/facts/layout.js';
import { isAuthority, namesCa } from '../certificates/discovery/authority.js';
import type { Mount } from './pods.js';
import type { Data, Stored } from '../certificates/discovery/stored.js';

export interface KeyNames {
  readonly cert?: string;
  readonly key?: string;
  readonly ca?: string;
}

export interface Evidence {
  readonly chain: Bundle;
  /** The entries in which the certificate, its key and its CA were found. */
  readonly entries: KeyNames;
  /** What the CA entry holds. */
  readonly cas: Bundle;
  /** Another entry that holds the same certificate. */
  readonly copy: string | undefined;
  readonly named: boolean;
  readonly trusted: boolean;
  readonly paired: boolean;
}

/** A name counts most, since a client certificate may come from the same CA. */
export function weight({ named, trusted, paired }: Evidence): number {
  return 4 * Number(named) + 2 * Number(trusted) + Number(paired);
}

/** A self-signed certificate is its own CA, so only their names tell its entries apart. */
function likeliestFirst<T extends { readonly name: string }>(entries: readonly T[]): T[] {
  const rank = ({ name }: T): number =>
    KNOWN_KEY_NAMES.some(({ cert, key }) => name === cert || name === key)
      ? 0
      : 1 + Number(namesCa(name));
  return entries.toSorted((a, b) => rank(a) - rank(b));
}

/** The entry most like a serving certificate for one of these hosts. Dates are not judged. */
export function examine(
  stored: Stored,
  hosts: readonly string[],
  trust: Bundle,
): Evidence | undefined {
  const [chains, keys] = [likeliestFirst(stored.chains), likeliestFirst(stored.keys)];
  if (keys.length === 0) return undefined;

  const found = chains.flatMap((entry): Evidence[] => {
    const { name: cert, chain } = entry;
    const [leaf] = chain;
    if (!leaf || !allowsServerAuth(leaf) || isAuthority(stored, entry)) return [];
    const matching = keys.filter(({ key }) => key.matches(leaf));
    const key = (matching.find(({ name }) => name !== cert) ?? matching[0])?.name;
    const named = hosts.some((host) => covers(leaf.names, host));
    const trusted = paths(chain, trust).length > 0;
    if (leaf.maySign ? !(named && key) : !(named || trusted)) return [];

    const others = chains.filter(({ name }) => name !== cert);
    const copy = others.find(({ name, chain }) => !namesCa(name) && holds(chain, leaf));
    const issuers = others.filter((ca) => paths(chain, ca.chain).length > 0);
    const ca =
      issuers.find(({ name }) => namesCa(name)) ??
      issuers.find(({ chain }) => chain[0]?.maySign && !holds(chain, leaf));
    const sole = keys.length === 1 ? keys[0]?.name : undefined;
    const entries = { cert, key: key ?? sole, ca: ca?.name };
    const paired = key !== undefined;
    return [{ chain, entries, cas: ca?.chain ?? [], copy: copy?.name, named, trusted, paired }];
  });
  const isCa = ({ chain }: Evidence): number => Number(chain[0]?.maySign);
  return found.sort((a, b) => weight(b) - weight(a) || isCa(a) - isCa(b))[0];
}

/** Nothing, where reconcile would find the names by itself. */
export function unusual({ cert, key, ca }: KeyNames): KeyNames {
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
