// What a certificate is, and which CAs stand behind it, for whoever keeps an inventory.

import type { Holdings, TrustedCa } from '../../../job/result.js';
import { holds, same, union } from '../../../pki/bundle.js';
import type { Certificate } from '../../../pki/certificate.js';
import { isSelfSigned, paths } from '../../../pki/chain.js';
import { trustedUntil } from '../expire.js';
import { trust } from '../../record/record.js';
import type { Situation } from '../situation.js';

/** Node gives one attribute a line, and nothing for an empty name. */
const oneLine = (name: string | undefined): string => (name ?? '').split('\n').join(', ');

export function holdingsOf(situation: Situation): Holdings {
  const { callers, contents, record, leaf, snapshot } = situation;
  const trusted = union(
    trust(record),
    contents.caEntry?.certificates ?? [],
    ...callers.map(({ bundle }) => bundle.certificates),
  );
  const above = paths(contents.chain, trusted).flatMap((path) => [
    ...path.certificates,
    path.anchor,
  ]);

  function describe(ca: Certificate): TrustedCa {
    const { fingerprint, notAfter, x509 } = ca;
    const about = { fingerprint, subject: oneLine(x509.subject), notAfter };
    const earlier = snapshot.record?.earlier.find(({ certificate }) => same(certificate, ca));
    if (holds(above, ca)) return { ...about, role: 'current' };
    if (earlier)
      return { ...about, role: 'earlier', trustedUntil: trustedUntil(situation, earlier) };
    return { ...about, role: same(record.staged?.certificate, ca) ? 'next' : 'other' };
  }

  const { certificate } = leaf;
  return {
    leaf: certificate && {
      issuer: oneLine(certificate.x509.issuer),
      serial: certificate.x509.serialNumber.toLowerCase(),
      names: [...certificate.names.dns, ...certificate.names.ip],
      chain: contents.chain.map(({ fingerprint }) => fingerprint),
      // With no caBundle to go by, as for a public CA's leaf, there is nothing that could be known.
      hasUnknownCa:
        above.length === 0 &&
        !contents.chain.some(isSelfSigned) &&
        callers.some(({ bundle }) => bundle.text !== ''),
    },
    cas: trusted.map(describe),
  };
}
