// What a certificate is, and which CAs stand behind it, for whoever keeps an inventory.
import type { Holdings, TrustedCa } from '../job/result.js';
import { type Bundle, holds, same, union } from '../pki/bundle.js';
import type { Certificate } from '../pki/certificate.js';
import { isSelfSigned, paths } from '../pki/chain.js';
import { type Caller, trustOf } from './caller.js';

/** What a record adds to that which the callers trust. */
interface Recorded {
  readonly cas: Bundle;
  readonly next?: Certificate | undefined;
  /** Until when each is trusted, by its fingerprint. */
  readonly earlier?: ReadonlyMap<string, number>;
}

/** Node gives one attribute a line, and nothing for an empty name. */
const inOneLine = (name: string | undefined): string => (name ?? '').split('\n').join(', ');

export function holdingsOf(
  chain: Bundle,
  callers: readonly Caller[],
  { cas, next, earlier }: Recorded = { cas: [] },
): Holdings {
  const trusted = union(cas, trustOf(callers));
  const above = paths(chain, trusted).flatMap(({ certificates }) => certificates);

  function describe(ca: Certificate): TrustedCa {
    const { fingerprint, keyId, notAfter, x509 } = ca;
    const about = { fingerprint, keyId, subject: inOneLine(x509.subject), notAfter };
    const trustedUntil = earlier?.get(fingerprint);
    if (holds(above, ca)) return { ...about, role: 'current' };
    if (trustedUntil !== undefined) return { ...about, role: 'earlier', trustedUntil };
    return { ...about, role: same(next, ca) ? 'next' : 'other' };
  }

  const [leaf] = chain;
  return {
    leaf: leaf && {
      issuer: inOneLine(leaf.x509.issuer),
      serial: leaf.x509.serialNumber.toLowerCase(),
      names: [...leaf.names.dns, ...leaf.names.ip],
      chain: chain.map(({ fingerprint }) => fingerprint),
      // With no caBundle to go by, as for a public CA's leaf, there is nothing that could be known.
      hasUnknownCa:
        above.length === 0 &&
        !chain.some(isSelfSigned) &&
        callers.some(({ bundle }) => bundle.text !== ''),
    },
    cas: trusted.map(describe),
  };
}
