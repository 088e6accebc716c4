import { type Bundle, holds, without } from './bundle.js';
import { type Certificate, flawOf, isInDate, SERVER_AUTH } from './certificate.js';
import { type Names, permits } from './names.js';

// These are the rules of Go's crypto/x509, which the API server verifies with. OpenSSL's differ:
// it folds case in names, falls back on the common name, and refuses a leaf with its CA's subject.

const ANY_USAGE = '2.5.29.37.0';
/** Real chains have one or two. These bounds keep a hostile Secret from costing much. */
export const MAX_INTERMEDIATES = 10;
const MAX_STEPS = 100;
const verified = new WeakMap<Certificate, Map<string, boolean>>();

export function isSignedBy(child: Certificate, parent: Certificate): boolean {
  if (!child.issuer.equals(parent.subject)) return false;
  const byKey = verified.get(child) ?? new Map<string, boolean>();
  const result = byKey.get(parent.keyId) ?? checkSignature(child, parent);
  verified.set(child, byKey.set(parent.keyId, result));
  return result;
}

export function isSelfSigned(certificate: Certificate): boolean {
  return isSignedBy(certificate, certificate);
}

function checkSignature(child: Certificate, parent: Certificate): boolean {
  try {
    return child.x509.verify(parent.x509.publicKey);
  } catch {
    return false;
  }
}

export function allowsServerAuth({
  extendedKeyUsages: usages,
}: Pick<Certificate, 'extendedKeyUsages'>): boolean {
  return usages.length === 0 || usages.includes(SERVER_AUTH) || usages.includes(ANY_USAGE);
}

/** A certificate, or as much as is known of one that is yet to be made. */
type Issued = Pick<Certificate, 'names'> &
  Partial<Pick<Certificate, 'encodedNames' | 'hasPolicies'>>;

/** Why Go will not have `ca` above these, leaf first, dates and usages aside. Completes "the CA …". */
export function objectionTo(
  ca: Certificate,
  below: readonly Issued[],
  { isAnchor, inEveryGo }: { readonly isAnchor: boolean; readonly inEveryGo?: boolean },
): string | undefined {
  const { nameConstraints: constraints } = ca;
  const flaw = flawOf(ca, 'unreadable', 'unusable');
  if (flaw) return flaw;
  if (!ca.maySign) return 'is no CA';
  if (!ca.isCa && !isAnchor) return 'is of version 1 or 2, and so can be no intermediate';
  if (below.length - 1 > ca.maxIntermediates) return 'allows no more intermediates';
  if (ca.demandsPolicy && !isAnchor && !below[0]?.hasPolicies) return 'demands an explicit policy';
  const outside = below.findIndex((each) => constraints && !permits(constraints, each, inEveryGo));
  if (outside < 0) return undefined;
  return `may not sign ${outside === 0 ? 'its names' : 'the names of a CA below it'}`;
}

/** The leaf first, and last the member of the bundle that it rests on. */
export interface Path {
  readonly certificates: Bundle;
  readonly anchor: Certificate;
}

/** The ways up from a leaf with these names, or from the CA of one that is yet to be made. */
function ascend(start: Certificate, unmade: Issued[], served: Bundle, roots: Bundle): Path[] {
  let steps = 0;
  const climb = (below: Bundle, top: Certificate): Path[] => {
    if (steps++ > MAX_STEPS || flawOf(top, 'signature')) return [];
    const certificates = [...below, top];
    const issuersIn = (pool: Bundle, isAnchor: boolean): Certificate[] =>
      without(pool, certificates).filter(
        (ca) => isSignedBy(top, ca) && !objectionTo(ca, [...unmade, ...certificates], { isAnchor }),
      );
    return [
      ...issuersIn(roots, true).map((anchor) => ({
        certificates: [...certificates, anchor],
        anchor,
      })),
      ...issuersIn(served.slice(0, MAX_INTERMEDIATES), false).flatMap((ca) =>
        climb(certificates, ca),
      ),
    ];
  };
  return climb([], start);
}

/** Every way from a served chain (leaf first) to one of `roots`, dates and usages aside. */
export function paths([leaf, ...served]: Bundle, roots: Bundle): Path[] {
  if (!leaf || flawOf(leaf, 'unreadable', 'unusable')) return [];
  const pinned = holds(roots, leaf) ? [{ certificates: [leaf], anchor: leaf }] : [];
  return [...ascend(leaf, [], served, roots), ...pinned];
}

/** Go takes a certificate with the subject, key and names of one below it for a loop. */
export function hasLoop(certificates: Bundle): boolean {
  const identities = certificates.map(({ subject, keyId, encodedNames }) =>
    [subject.toString('hex'), keyId, encodedNames?.toString('hex')].join(),
  );
  return new Set(identities).size < identities.length;
}

/** Whether its CAs can vouch for a server. A client's certificate, or a CA's, needs no such path. */
export function isForServers({ certificates }: Path): boolean {
  return certificates.slice(1).every(allowsServerAuth) && !hasLoop(certificates);
}

/** Whether every CA on the path is in date. The leaf's own dates are judged apart. */
export function isCurrent({ certificates }: Path, now: number): boolean {
  return certificates.slice(1).every((ca) => isInDate(ca, now));
}

/** A leaf that `ca` is yet to sign, and the intermediates that will be served along with it. */
export interface Draft {
  readonly names: Names;
  readonly ca: Certificate;
  readonly intermediates: Bundle;
}

/** As `chainsTo`, before there is a signature to check. */
export function wouldChainTo(
  { names, ca, intermediates }: Draft,
  roots: Bundle,
  now: number,
): boolean {
  const isIssuer = (each: Certificate, isAnchor: boolean): boolean =>
    each.keyId === ca.keyId &&
    each.subject.equals(ca.subject) &&
    !objectionTo(each, [{ names }], { isAnchor }) &&
    allowsServerAuth(each) &&
    isInDate(each, now);
  const leadsUp = (issuer: Certificate): boolean =>
    ascend(issuer, [{ names }], intermediates, roots).some(
      (path) => isCurrent(path, now) && isForServers(path),
    );
  return (
    roots.some((each) => isIssuer(each, true)) ||
    intermediates.some((each) => isIssuer(each, false) && leadsUp(each))
  );
}

/** `ca` and those above it, as far as `pool` has them. Among rivals, the one in date that ends last. */
export function lineageOf(ca: Certificate, pool: Bundle, now: number): Certificate[] {
  const others = without(pool, [ca]);
  if (others.length === 0 || isSelfSigned(ca)) return [ca];
  const parents = others
    .filter((each) => isSignedBy(ca, each))
    .sort((a, b) => b.notAfter - a.notAfter);
  const parent = parents.find((each) => isInDate(each, now)) ?? parents[0];
  return parent ? [ca, ...lineageOf(parent, others, now)] : [ca];
}

export function expiryOf({ certificates }: Path): number {
  return Math.min(...certificates.map(({ notAfter }) => notAfter));
}

/** Whether a client that trusts `roots` finds a sound path from this chain. */
export function chainsTo(chain: Bundle, roots: Bundle, now: number): boolean {
  return paths(chain, roots).some((path) => isCurrent(path, now));
}
