// The inventory of a certificate, as each format gives it.

import type { Result, TrustedCa } from '../job/result.js';
import { timestamp } from '../util/time.js';

export function holdingsJson({ holdings, fingerprint }: Result): object {
  if (!holdings) return {};
  const { issuer, serial, names } = holdings.leaf ?? {};
  return {
    ...(holdings.leaf && { issuer, serial, fingerprint, names }),
    trustedCAs: holdings.cas.map(({ fingerprint, subject, role, notAfter, trustedUntil }) => ({
      fingerprint,
      subject,
      role,
      notAfter: timestamp(notAfter),
      trustedUntil: trustedUntil === undefined ? undefined : timestamp(trustedUntil),
    })),
  };
}

const lineOf = ({ fingerprint, role, notAfter }: TrustedCa): string =>
  `${fingerprint} ${role} ${timestamp(notAfter)}`;

export const HOLDINGS_COLUMNS: Readonly<Record<string, (result: Result) => string>> = {
  issuer: ({ holdings }) => holdings?.leaf?.issuer ?? '',
  serial: ({ holdings }) => holdings?.leaf?.serial ?? '',
  fingerprint: ({ fingerprint = '' }) => fingerprint,
  names: ({ holdings }) => holdings?.leaf?.names.join('\n') ?? '',
  trustedCAs: ({ holdings }) => holdings?.cas.map(lineOf).join('\n') ?? '',
};

/** A healthy row says nothing else of a CA that was replaced because it leaked. */
export function earlierCaLines({ holdings }: Result): string[] {
  return (holdings?.cas ?? []).flatMap(({ fingerprint, trustedUntil }) =>
    trustedUntil === undefined
      ? []
      : `The earlier CA ${fingerprint.slice(0, 8)} is still trusted, until ${timestamp(trustedUntil)} or it is retired.`,
  );
}
