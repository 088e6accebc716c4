import { type Bundle, holds, without } from './bundle.js';
import { type Certificate, isExpired, SERVER_AUTH } from './certificate.js';
import { type Names, permits } from './names.js';
import { verifyPlain } from './plain.js';

// These are the rules of Go's crypto/x509, which the API server verifies with. OpenSSL's differ:
// it folds case in names, falls back on the common name, and refuses a leaf with its CA's subject.

const ANY_USAGE = '2.5.29.37.0';
/** Real chains have one or two. The bound keeps a hostile Secret from costing much. */
const MAX_INTERMEDIATES = 5;
const verified = new WeakMap<Certificate, Map<string, boolean>>();

export function isSignedBy(child: Certificate, parent: Certificate): boolean {
  if (!child.issuer.equals(parent.subject)) return false;
  const byKey = verified.get(child) ?? new Map<string, boolean>();
  const result = byKey.get(parent.keyId) ?? checkSignature(child, parent);
  verified.set(child, byKey.set(parent.keyId, result));
  return result;
}

function checkSignature(child: Certificate, parent: Certificate): boolean {
  try {
    if (child.plain && parent.plain) return verifyPlain(child.plain, parent.plain);
    return child.load().verify(parent.load().publicKey);
  } catch {
    return false;
  }
}

export function allowsServerAuth({ extendedKeyUsages: usages }: Certificate): boolean {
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

/** Every way from a served chain (leaf first) to one of `roots`, dates aside. */
export function paths([leaf, ...served]: Bundle, roots: Bundle): Path[] {
  if (!leaf || leaf.hasUnknownCriticalExtension) return [];
  const climb = (below: Bundle, top: Certificate): Path[] => {
    const certificates = [...below, top];
    const issued = (ca: Certificate): boolean =>
      below.length <= ca.maxIntermediates &&
      mayVouchFor(ca, leaf.names) &&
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
  const pinned = holds(roots, leaf) ? [{ certificates: [leaf], anchor: leaf }] : [];
  return [...climb([], leaf), ...pinned];
}

/** Whether every CA on the path is in date. The leaf's own dates are judged apart. */
export function isCurrent({ certificates }: Path, now: number): boolean {
  return certificates.slice(1).every((ca) => ca.notBefore <= now && !isExpired(ca, now));
}

export function expiryOf({ certificates }: Path): number {
  return Math.min(...certificates.map(({ notAfter }) => notAfter));
}

/** Whether a client that trusts `roots` finds a sound path from this chain. */
export function chainsTo(chain: Bundle, roots: Bundle, now: number): boolean {
  return paths(chain, roots).some((path) => isCurrent(path, now));
}
