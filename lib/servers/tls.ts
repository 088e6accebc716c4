// Whether a caller accepts a certificate, by the rules of Go. No other check of that exists.
import { isIP } from 'node:net';
import type { ReasonOf } from '../job/reasons.js';
import { type Bundle, effective, type FoundBundle, holds, union } from '../pki/bundle.js';
import {
  type Certificate,
  flawOf,
  isExpired,
  isInDate,
  readCertificates,
  shortId,
} from '../pki/certificate.js';
import {
  allowsServerAuth,
  expiryOf,
  hasLoop,
  isCurrent,
  isForServers,
  lineageOf,
  MAX_INTERMEDIATES,
  objectionTo,
  type Path,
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

/** `unknown`: there is no chain, the API server's own roots decide, or else there is a `doubt`. */
export type TlsCheck =
  TlsFault | { readonly outcome: 'works' | 'unknown'; readonly doubt?: string | undefined };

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
    return fails('caBundle', 'CABundleMissing', whyNoRoots(client.bundle));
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
  const spoilt = flawInHandshake(chain);
  if (spoilt) return fails('certificate', 'CertificateUnreadable', spoilt);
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

  const ways = paths(chain, roots).filter((way) => host === undefined || isForServers(way));
  const doubts = ways.filter((way) => isCurrent(way, now)).map((way) => doubtAbout(chain, way));
  if (doubts.includes(undefined)) return { outcome: 'works' };
  if (doubts[0]) return { outcome: 'unknown', doubt: doubts[0] };
  const lapsed = ways[0]?.certificates.find((ca) => !isInDate(ca, now));
  if (!lapsed) {
    const cause =
      flawInChain(chain, union(readCertificates(client.bundle.text), roots)) ??
      'is from no CA in the caBundle';
    return fails('certificate', 'CABundleMismatch', cause);
  }
  const when = isExpired(lapsed, now)
    ? `expired at ${timestamp(lapsed.notAfter)}`
    : `is not valid until ${timestamp(lapsed.notBefore)}`;
  return fails('certificate', 'CAExpired', `is from a CA that ${when}`);
}

function whyNoRoots({ text, wellFormed }: FoundBundle): string {
  const [ca] = wellFormed ? readCertificates(text) : [];
  if (ca) return `has only CAs that Go cannot read: ${shortId(ca)} ${flawOf(ca, 'unreadable')}`;
  return text.trim() === '' ? 'is empty' : 'is not well-formed PEM';
}

/** The first cause that any of them gives. It completes "the certificate …", as do those below. */
function firstCause(
  certificates: Bundle,
  causeOf: (each: Certificate, depth: number) => string | undefined,
  relation = 'is from',
): string | undefined {
  for (const [depth, each] of certificates.entries()) {
    const cause = causeOf(each, depth);
    if (cause) return depth === 0 ? cause : `${relation} the CA ${shortId(each)}, which ${cause}`;
  }
  return undefined;
}

/** Go parses all that is sent, on the path or not. */
export function flawInHandshake(chain: Bundle): string | undefined {
  return firstCause(chain, (each) => flawOf(each, 'unreadable', 'unservable'), 'comes with');
}

/** Why a path that some API servers accept may be refused by others. */
export function doubtAbout(chain: Bundle, { certificates }: Path): string | undefined {
  const onPath = firstCause(certificates, (each, depth) => {
    if (depth === 0) return flawOf(each, 'uncertain', 'uncertainAsLeaf');
    const place = { isAnchor: depth === certificates.length - 1, inEveryGo: true };
    const objection = objectionTo(each, certificates.slice(0, depth), place);
    return objection ? `in some versions of Go ${objection}` : flawOf(each, 'uncertain');
  });
  return onPath ?? firstCause(chain, (each) => flawOf(each, 'uncertain'), 'comes with');
}

/** Why Go refuses a chain although its signatures lead to one of `roots`. */
export function flawInChain(chain: Bundle, roots: Bundle): string | undefined {
  if (paths(chain, roots).some(({ certificates }) => hasLoop(certificates)))
    return 'is from a CA with the same subject, key and names, which Go takes for a loop';
  const [leaf, ...served] = chain.slice(0, MAX_INTERMEDIATES + 1);
  const lineage = leaf ? lineageOf(leaf, union(roots, served), 0) : [];
  const top = lineage.findIndex((each) => holds(roots, each));
  return firstCause(lineage.slice(0, top + 1), (each, depth) => {
    const signature = depth < top ? flawOf(each, 'signature') : undefined;
    if (depth === 0) return flawOf(each, 'unusable') ?? signature;
    return (
      objectionTo(each, lineage.slice(0, depth), { isAnchor: depth === top }) ??
      signature ??
      (allowsServerAuth(each) ? undefined : 'may not sign for servers')
    );
  });
}

/** Without the leaf it is not known which CA signed it, and only the last one's end is certain. */
export function expiriesOf(chain: Bundle, { bundle }: TlsClient, now: number): Expiry[] {
  const roots = effective(bundle);
  const all = paths(chain, roots).sort(
    (a, b) => Number(isForServers(b)) - Number(isForServers(a)) || expiryOf(b) - expiryOf(a),
  );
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
