import { createSources } from '../bundles/sources.js';
import type { BundleSource, TrustBundle } from '../bundles/spec.js';
import { perSweep, type Run } from '../job/run.js';
import type { Bundle } from '../pki/bundle.js';
import type { Certificate } from '../pki/certificate.js';
import { lineageOf } from '../pki/chain.js';
import { timestamp } from '../util/time.js';
import type { IssuerState } from './issuer.js';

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

// An issuer's CA certificates are read as a trust bundle is, but written nowhere.

const sourcesOf = perSweep((sweep) => createSources(sweep, []));

/** `key` is where the configuration names it. */
export function caSource(key: string, source: BundleSource): TrustBundle {
  const target = { kind: 'Secret', name: key, key: 'ca.crt' } as const;
  return { name: key, sources: [source], filterExpired: true, target };
}

/** Those that have not expired, or why there are none. */
export async function readCaSource(source: TrustBundle, run: Run): Promise<Bundle | string> {
  const content = await sourcesOf(run.sweep).content(source, run);
  return content.usable ? content.certificates : `${source.name}: ${content.problem.message}`;
}
