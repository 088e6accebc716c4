// Tells a CA from a serving certificate, and finds where a CA's key is kept.

import { type Bundle, holds, union } from '../../pki/bundle.js';
import type { Certificate } from '../../pki/certificate.js';
import { isSignedBy, paths } from '../../pki/chain.js';
import { covers } from '../../pki/names.js';
import type { ChainEntry, Stored } from './stored.js';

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
export function isAuthority(stored: Stored, { name, chain: [first] }: ChainEntry): boolean {
  if (!first?.maySign) return false;
  const hasIssued = stored.chains.some(
    ({ chain: [other] }) => other && other.keyId !== first.keyId && isSignedBy(other, first),
  );
  return !isSignedBy(first, first) || hasIssued || namesCa(name) || namesCa(stored.name);
}

function keyEntry({ keys }: Stored, certificate: Certificate): string | undefined {
  return keys.find(({ key }) => key.matches(certificate))?.name;
}

/** The entry with the key of a CA that issued this chain, or that the callers trust. */
export function caKeyEntry(stored: Stored, chain: Bundle, trust: Bundle): string | undefined {
  return union(trust, ...stored.chains.map((entry) => entry.chain))
    .filter((ca) => ca.maySign && ca.keyId !== chain[0]?.keyId)
    .filter((ca) => holds(trust, ca) || chain.some((member) => isSignedBy(member, ca)))
    .map((ca) => keyEntry(stored, ca))
    .find(Boolean);
}

/** Whether it holds a CA, with its key, that could make a certificate for this server. */
export function signsFor(stored: Stored, hosts: readonly string[], trust: Bundle): boolean {
  return stored.chains.some((entry) => {
    const [ca] = entry.chain;
    if (!ca || !isAuthority(stored, entry) || !keyEntry(stored, ca)) return false;
    const chain = union(entry.chain, ...stored.chains.map((other) => other.chain));
    return hosts.some((host) => covers(ca.names, host)) || paths(chain, trust).length > 0;
  });
}
