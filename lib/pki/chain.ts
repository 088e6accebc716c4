import { type Bundle, holds, without } from './bundle.js';
import { type Certificate, isInDate, SERVER_AUTH } from './certificate.js';
import { type Names, permits } from './names.js';

// These are the rules of Go's crypto/x509, which the API server verifies with. OpenSSL's differ:
// it folds case in names, falls back on the common name, and refuses a leaf with its CA's subject.

const ANY_USAGE = '2.5.29.37.0';
/** Real chains have one or two. The bound keeps a hostile Secret from costing much. */
export const MAX_INTERMEDIATES = 5;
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

/** Whether a server certificate with these names would verify under `ca`, dates aside. */
export function mayVouchFor(ca: Certificate, names: Names): boolean {
  return (
    ca.maySign &&
    !ca.hasUnknownCriticalExtension &&
    allowsServerAuth(ca) &&
    (!ca.nameConstraints || permits(ca.nameConstraints, names))
  );
}

/** The leaf first, and last the member of the bundle that it rests on. */
export interface Path {
  readonly certificates: Bundle;
  readonly anchor: Certificate;
}

/** The ways up from a leaf with these names, or from the CA of one that is yet to be made. */
function ascend(
  start: Certificate,
  depth: number,
  names: Names,
  served: Bundle,
  roots: Bundle,
): Path[] {
  const climb = (below: Bundle, top: Certificate): Path[] => {
    const certificates = [...below, top];
    const issued = (ca: Certificate): boolean =>
      depth + below.length <= ca.maxIntermediates &&
      mayVouchFor(ca, names) &&
      !top.hasWeakSignature &&
      isSignedBy(top, ca);
    return [
      ...without(roots, certificates)
        .filter(issued)
        .map((anchor) => ({ certificates: [...certificates, anchor], anchor })),
      ...without(served.slice(0, MAX_INTERMEDIATES), certificates)
        .filter(issued)
        .flatMap((ca) => climb(certificates, ca)),
    ];
  };
  return climb([], start);
}

/** Every way from a served chain (leaf first) to one of `roots`, dates aside. */
export function paths([leaf, ...served]: Bundle, roots: Bundle): Path[] {
  if (!leaf || leaf.hasUnknownCriticalExtension) return [];
  const pinned = holds(roots, leaf) ? [{ certificates: [leaf], anchor: leaf }] : [];
  return [...ascend(leaf, 0, leaf.names, served, roots), ...pinned];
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
  const isIssuer = (each: Certificate): boolean =>
    each.keyId === ca.keyId &&
    each.subject.equals(ca.subject) &&
    mayVouchFor(each, names) &&
    isInDate(each, now);
  const leadsUp = (issuer: Certificate): boolean =>
    ascend(issuer, 1, names, intermediates, roots).some((path) => isCurrent(path, now));
  return roots.some(isIssuer) || intermediates.filter(isIssuer).some(leadsUp);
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
