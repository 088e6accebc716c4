import type { IssuerState } from './issuer.js';
import type { Bundle } from '../pki/bundle.js';
import type { Certificate } from '../pki/certificate.js';
import { lineageOf } from '../pki/chain.js';
import { timestamp } from '../util/time.js';

export function unusable(problem: string): IssuerState {
  return { roots: [], problem };
}

/**
 * The state of an issuer that signs as `certificate`, which was found in `place` with `others`. The
 * top of its chain goes to the caBundles, so that the intermediates below can change without a
 * change of trust.
 */
export function stateOfCa(
  certificate: Certificate,
  others: Bundle,
  place: string,
  now: number,
): IssuerState {
  if (!certificate.maySign) return unusable(`${place} holds a certificate that is not a CA`);
  const chain = lineageOf(certificate, others, now);
  const notAfter = Math.min(...chain.map((ca) => ca.notAfter));
  if (now >= notAfter)
    return unusable(`${place} holds a CA that expired at ${timestamp(notAfter)}`);
  const ca = { certificate, above: chain.slice(1), notAfter };
  return { id: certificate.fingerprint, roots: chain.slice(-1), ca };
}
