// An issuer that signs with a CA whose key is at hand, in the hub or in the cluster itself.
import { ReconcileError } from '../job/failure.js';
import type { Run } from '../job/run.js';
import { type Secret, secretText } from '../kube/resources/secrets.js';
import { type Bundle, union } from '../pki/bundle.js';
import { type Certificate, readCertificates } from '../pki/certificate.js';
import { lineageOf } from '../pki/chain.js';
import { PrivateKey } from '../pki/key.js';
import { whyNotWritable } from '../pki/writable.js';
import { timestamp } from '../util/time.js';
import type { Issuer, IssuerState } from './issuer.js';

export type CaReading = IssuerState & { readonly key?: PrivateKey };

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
  const refusal = whyNotWritable({ cas: chain });
  if (refusal) return unusable(`certrotor does not sign under ${place}, since ${refusal}`);
  const notAfter = Math.min(...chain.map((ca) => ca.notAfter));
  if (now >= notAfter)
    return unusable(`${place} holds a CA that expired at ${timestamp(notAfter)}`);
  const ca = { certificate, above: chain.slice(1), notAfter };
  return { id: certificate.fingerprint, roots: chain.slice(-1), ca };
}

/** `read` must give one run the same reading each time. */
export function caIssuer(name: string, read: (run: Run) => Promise<CaReading>): Issuer {
  return {
    name,
    deferred: false,
    files: [],
    state: read,
    async sign({ key, template }, run) {
      const { ca, key: caKey, problem = '' } = await read(run);
      if (!ca || !caKey) throw new ReconcileError('IssuerUnavailable', problem);
      const { issueLeaf } = await import('../pki/issue.js');
      const leaf = await issueLeaf(template, { certificate: ca.certificate, key: caKey }, key);
      return [leaf.certificate, ca.certificate, ...ca.above];
    },
    permissions: () => [],
    hubPermissions: () => [],
    watches: () => [],
  };
}

/** The CA in a TLS Secret, or what is wrong with it. */
export function readCa(secret: Secret | undefined, place: string, now: number): CaReading {
  if (!secret) return unusable(`${place} does not exist`);
  const data = secretText(secret);
  const all = union(
    readCertificates(data['tls.crt'] ?? ''),
    readCertificates(data['ca.crt'] ?? ''),
  );
  const key = new PrivateKey(data['tls.key'] ?? '');
  const certificate = all.find((each) => key.matches(each));
  return certificate
    ? { ...stateOfCa(certificate, all, place, now), key }
    : unusable(`${place} must have a certificate in tls.crt and its unencrypted key in tls.key`);
}
