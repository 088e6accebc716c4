// What a Secret holds: which entry is a server's certificate, which a CA, and where their keys are.
import { type Secret, secretText } from '../kube/resources/secrets.js';
import { type Bundle, holds, union } from '../pki/bundle.js';
import { type Certificate, readChain } from '../pki/certificate.js';
import { allowsServerAuth, isSignedBy, paths } from '../pki/chain.js';
import { PrivateKey } from '../pki/key.js';
import { covers } from '../pki/names.js';
import type { Mount } from './pods.js';

export const RECORD_SUFFIX = '-certrotor';
export const PAUSED = 'certrotor/paused';

/** The one entry in which a CA's key is looked for. */
export const CA_KEY = 'ca.key';
export const STANDARD_KEY_NAMES = { cert: 'tls.crt', key: 'tls.key', ca: 'ca.crt' };

export const KNOWN_KEY_NAMES = [
  STANDARD_KEY_NAMES,
  { cert: 'cert', key: 'key', ca: 'ca' }, // kube-webhook-certgen
  { cert: 'server-cert.pem', key: 'server-key.pem', ca: 'ca-cert.pem' }, // Knative
];

export type Data = Readonly<Record<string, string>>;

export interface ChainEntry {
  readonly name: string;
  readonly chain: Bundle;
}

export interface SecretEntries {
  readonly name: string;
  /** Undefined: it does not exist. */
  readonly secret: Secret | undefined;
  readonly data: Data;
  readonly chains: readonly ChainEntry[];
  readonly keys: readonly { readonly name: string; readonly key: PrivateKey }[];
}

export function entriesOfSecret(name: string, secret: Secret | undefined): SecretEntries {
  const data = secret ? secretText(secret) : {};
  const entries = Object.entries(data);
  return {
    name,
    secret,
    data,
    chains: entries
      .map(([name, text]) => ({ name, chain: readChain(text) }))
      .filter(({ chain }) => chain.length > 0),
    keys: entries
      .filter(([, text]) => text.includes('PRIVATE KEY-----'))
      .map(([name, text]) => ({ name, key: new PrivateKey(text) })),
  };
}

const CA_WORD = /^((root|signing)?ca(certs?|crt|key|bundle)?|root|signer|signing|issuer)$/;
const FILLER = /^(tls|crt|certs?|certificates?|pem|key|pair|keypair|secret|bundle|)$/;

/** Whether a Secret or one of its entries is called a CA, as `cacerts` and `rootCA.crt` are. */
export function namesCa(name: string): boolean {
  const words = name
    .replace(/([a-z])([A-Z])/g, '$1-$2')
    .toLowerCase()
    .split(/[\W_]/);
  return CA_WORD.test(words.findLast((word) => !FILLER.test(word)) ?? '');
}

/**
 * Whether the entry is there to sign and not to be served. Some CAs carry a Service's name, and
 * some self-signed serving certificates say CA:TRUE, so neither of those settles it.
 */
export function isAuthority(stored: SecretEntries, { name, chain: [first] }: ChainEntry): boolean {
  if (!first?.maySign) return false;
  const hasIssued = stored.chains.some(
    ({ chain: [other] }) => other && other.keyId !== first.keyId && isSignedBy(other, first),
  );
  return !isSignedBy(first, first) || hasIssued || namesCa(name) || namesCa(stored.name);
}

function keyEntry({ keys }: SecretEntries, certificate: Certificate): string | undefined {
  return keys.find(({ key }) => key.matches(certificate))?.name;
}

/** The entry with the key of a CA that issued this chain, or that the callers trust. */
export function caKeyEntry(
  stored: SecretEntries,
  chain: Bundle,
  trust: Bundle,
): string | undefined {
  return union(trust, ...stored.chains.map((entry) => entry.chain))
    .filter((ca) => ca.maySign && ca.keyId !== chain[0]?.keyId)
    .filter((ca) => holds(trust, ca) || chain.some((member) => isSignedBy(member, ca)))
    .map((ca) => keyEntry(stored, ca))
    .find(Boolean);
}

/** Whether it holds a CA, with its key, that could make a certificate for this server. */
export function signsFor(stored: SecretEntries, hosts: readonly string[], trust: Bundle): boolean {
  return stored.chains.some((entry) => {
    const [ca] = entry.chain;
    if (!ca || !isAuthority(stored, entry) || !keyEntry(stored, ca)) return false;
    const chain = union(entry.chain, ...stored.chains.map((other) => other.chain));
    return hosts.some((host) => covers(ca.names, host)) || paths(chain, trust).length > 0;
  });
}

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

/**
 * A self-signed certificate is its own CA, so only their names tell its entries apart. A chart that
 * has moved to `tls.crt` leaves its earlier pair beside that.
 */
function likeliestFirst<T extends { readonly name: string }>(entries: readonly T[]): T[] {
  const rank = ({ name }: T): number => {
    const known = KNOWN_KEY_NAMES.findIndex(({ cert, key }) => name === cert || name === key);
    return known >= 0 ? known : KNOWN_KEY_NAMES.length + Number(namesCa(name));
  };
  return entries.toSorted((a, b) => rank(a) - rank(b));
}

/** The entry most like a serving certificate for one of these hosts. Dates are not judged. */
export function examine(
  stored: SecretEntries,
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
