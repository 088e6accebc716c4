import type { IssuerState } from '../certificates/plan/snapshot.js';
import { union } from '../pki/bundle.js';
import { readCertificates } from '../pki/certificate.js';
import { lineageOf } from '../pki/chain.js';
import { PrivateKey } from '../pki/key.js';
import { timestamp } from '../util/time.js';

/**
 * A CA from the keys of a TLS Secret. The top of its chain goes to the caBundles, so that the
 * intermediates below can change without a change of trust.
 */
export function readOrganisationCa(
  data: Readonly<Record<string, string>>,
  where: string,
  now: number,
): IssuerState {
  const unusable = (problem: string): IssuerState => ({
    roots: [],
    problem: `${where} ${problem}`,
  });
  const all = union(
    readCertificates(data['tls.crt'] ?? ''),
    readCertificates(data['ca.crt'] ?? ''),
  );
  const key = new PrivateKey(data['tls.key'] ?? '');
  const certificate = all.find((each) => key.matches(each));
  if (!certificate)
    return unusable('must have a certificate in tls.crt and its unencrypted key in tls.key');
  if (!certificate.maySign) return unusable('holds a certificate that is not a CA');

  const chain = lineageOf(certificate, all, now);
  const notAfter = Math.min(...chain.map((ca) => ca.notAfter));
  if (now >= notAfter) return unusable(`holds a CA that expired at ${timestamp(notAfter)}`);
  return { roots: chain.slice(-1), ca: { certificate, key, above: chain.slice(1), notAfter } };
}
