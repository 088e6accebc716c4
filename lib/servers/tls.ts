// Whether a caller accepts a certificate, by the rules of Go. No other check of that exists.
import { isIP } from 'node:net';
import type { ReasonOf } from '../job/reasons.js';
import { type Bundle, effective, type FoundBundle, holds, union } from '../pki/bundle.js';
import { type Certificate, isExpired, isInDate, shortId } from '../pki/certificate.js';
import {
  allowsServerAuth,
  expiryOf,
  isCurrent,
  lineageOf,
  MAX_INTERMEDIATES,
  mayVouchFor,
  paths,
} from '../pki/chain.js';
import { covers } from '../pki/names.js';
import { issuedAt } from '../pki/spec.js';
import { timestamp } from '../util/time.js';

/** Something whose end fails calls. */
export interface Expiry {
  readonly role: 'leaf' | 'ca';
  /** Without any backdating of ours. */
  readonly notBefore: number;
  readonly notAfter: number;
  /** Undefined: it was not seen, and the dates are cert-manager's word. */
  readonly certificate?: Certificate | undefined;
}

export interface TlsClient {
  /** Undefined: only the way to a CA is in question, as for a certificate that signs others. */
  readonly host: string | undefined;
  readonly bundle: FoundBundle;
}

export interface TlsFault {
  readonly outcome: 'fails';
  readonly reason: ReasonOf<'Certificate'>;
  /** `caBundle`: it would fail with any certificate. */
  readonly of: 'caBundle' | 'certificate';
  /** Completes "the caBundle …" or "the certificate …". */
  readonly cause: string;
}

/** `unknown`: there is no chain, or the API server's own roots decide. */
export type TlsCheck = TlsFault | { readonly outcome: 'works' | 'unknown' };

/** No caBundle means the system's roots, which vouch for no name inside a cluster. */
export function mayUsePublicRoots({ host = '', bundle }: TlsClient): boolean {
  return bundle.text === '' && !isIP(host) && host.includes('.') && !/\.(svc|local)$/.test(host);
}

/** With no chain, it tells whether any could be accepted. */
export function checkTls(chain: Bundle | undefined, client: TlsClient, now: number): TlsCheck {
  const isPublic = mayUsePublicRoots(client);
  const roots = effective(client.bundle);
  const fails = (of: TlsFault['of'], reason: TlsFault['reason'], cause: string): TlsFault => ({
    outcome: 'fails',
    reason,
    of,
    cause,
  });

  if (!isPublic && roots.length === 0) {
    const cause = client.bundle.text.trim() === '' ? 'is empty' : 'is not well-formed PEM';
    return fails('caBundle', 'CABundleMissing', cause);
  }
  if (!isPublic && !roots.some((ca) => isInDate(ca, now))) {
    const isOver = roots.every((ca) => isExpired(ca, now));
    const cause = isOver ? 'has only CAs that have expired' : 'has no CA that is valid now';
    return fails('caBundle', 'CAExpired', cause);
  }
  if (!chain) return { outcome: 'unknown' };

  const [leaf] = chain;
  const { host } = client;
  if (!leaf) return fails('certificate', 'CertificateUnreadable', 'cannot be read');
  if (isExpired(leaf, now))
    return fails('certificate', 'Expired', `expired at ${timestamp(leaf.notAfter)}`);
  if (now < leaf.notBefore)
    return fails('certificate', 'NotYetValid', `is not valid until ${timestamp(leaf.notBefore)}`);
  if (host !== undefined && leaf.names.dns.length + leaf.names.ip.length === 0) {
    const cause = 'has no subject alternative name, and the API server ignores the common name';
    return fails('certificate', 'NoSubjectAltName', cause);
  }
  if (host !== undefined && !covers(leaf.names, host))
    return fails('certificate', 'NameMissing', `lacks the name ${host}`);
  if (host !== undefined && !allowsServerAuth(leaf))
    return fails('certificate', 'WrongUsage', 'does not allow server authentication');
  if (isPublic) return { outcome: 'unknown' };

  const ways = paths(chain, roots);
  if (ways.some((way) => isCurrent(way, now))) return { outcome: 'works' };
  const lapsed = ways[0]?.certificates.find((ca) => !isInDate(ca, now));
  if (!lapsed) {
    const cause = flawInChain(chain, roots) ?? 'is from no CA in the caBundle';
    return fails('certificate', 'CABundleMismatch', cause);
  }
  const when = isExpired(lapsed, now)
    ? `expired at ${timestamp(lapsed.notAfter)}`
    : `is not valid until ${timestamp(lapsed.notBefore)}`;
  return fails('certificate', 'CAExpired', `is from a CA that ${when}`);
}

/** Why Go refuses a chain although its signatures lead to one of `roots`. Completes "the certificate …". */
export function flawInChain(chain: Bundle, roots: Bundle): string | undefined {
  const [leaf, ...served] = chain.slice(0, MAX_INTERMEDIATES + 1);
  if (!leaf) return undefined;
  const lineage = lineageOf(leaf, union(roots, served), 0);
  const top = lineage.findIndex((each) => holds(roots, each));

  if (top >= 0 && leaf.hasUnknownCriticalExtension)
    return 'has a critical extension that Go does not know';
  for (const [depth, ca] of lineage.slice(1, top + 1).entries()) {
    const from = `is from the CA ${shortId(ca)}, which`;
    if (lineage[depth]?.hasWeakSignature)
      return `${depth > 0 ? 'has a CA that ' : ''}is signed with SHA-1 or MD5, which Go refuses`;
    if (!ca.maySign) return `is signed by ${shortId(ca)}, which is no CA`;
    if (depth > ca.maxIntermediates) return `${from} allows no more intermediates`;
    if (ca.hasUnknownCriticalExtension)
      return `${from} has a critical extension that Go does not know`;
    if (!allowsServerAuth(ca)) return `${from} may not sign for servers`;
    if (!mayVouchFor(ca, leaf.names)) return `${from} may not sign its names`;
  }
  return undefined;
}

/** Without the leaf it is not known which CA signed it, and only the last one's end is certain. */
export function expiriesOf(chain: Bundle, { bundle }: TlsClient, now: number): Expiry[] {
  const roots = effective(bundle);
  const all = paths(chain, roots).sort((a, b) => expiryOf(b) - expiryOf(a));
  const path = all.find((each) => isCurrent(each, now)) ?? all[0];
  const lastCa = roots.toSorted((a, b) => b.notAfter - a.notAfter).slice(0, 1);
  const members = path?.certificates ?? (chain.length > 0 ? chain.slice(0, 1) : lastCa);
  return members.map((certificate) => ({
    role: certificate === chain[0] ? 'leaf' : 'ca',
    notBefore: issuedAt(certificate),
    notAfter: certificate.notAfter,
    certificate,
  }));
}

export function soonest(all: readonly (Expiry | undefined)[]): Expiry | undefined {
  return all.filter((each) => each !== undefined).sort((a, b) => a.notAfter - b.notAfter)[0];
}

/** As far as can be told: the API server's own roots are not known. */
export function isAcceptedBy(chain: Bundle, client: TlsClient, now: number): boolean {
  return checkTls(chain, client, now).outcome !== 'fails';
}
