// An organisation's CA in a Secret of the hub. Its key is used in memory, and goes no further.

import type { Issuer, IssuerState } from '../certificates/issuer.js';
import { ReconcileError } from '../job/failure.js';
import { allow } from '../job/permission.js';
import { perSweep, type Run, type Sweep } from '../job/run.js';
import type { NamespacedName } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { type Secret, SECRETS, secretText } from '../kube/resources/secrets.js';
import { union } from '../pki/bundle.js';
import { readCertificates } from '../pki/certificate.js';
import { lineageOf } from '../pki/chain.js';
import { PrivateKey } from '../pki/key.js';
import { UsageError } from '../util/errors.js';
import { memoize } from '../util/memo.js';
import { timestamp } from '../util/time.js';

type Reading = IssuerState & { readonly key?: PrivateKey };

/** Each Secret is read once for the whole fleet, however many certificates name it. */
const readings = perSweep((sweep) => memoize(Infinity, (path) => read(sweep, path)));

export function caSecretIssuer(secret: NamespacedName): Issuer {
  const path = `${secret.namespace}/${secret.name}`;
  return {
    ...caIssuer('issuer.caSecret', ({ sweep }) => readings(sweep)(path)),
    hubPermissions: () => allow(['get'], SECRETS, secret),
  };
}

/** `read` must give one run the same reading each time. */
export function caIssuer(name: string, read: (run: Run) => Promise<Reading>): Issuer {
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

async function read(sweep: Sweep, path: string): Promise<Reading> {
  const [namespace, name = ''] = path.split('/');
  const place = `the Secret ${path} in the hub`;
  try {
    const secret = await sweep.useHub((api) => api.get(SECRETS, { namespace, name }));
    return readCa(secret, place, sweep.fleet.clock.now());
  } catch (error) {
    if (!(error instanceof KubeError || error instanceof UsageError)) throw error;
    return { roots: [], problem: `${place} cannot be read: ${error.message}` };
  }
}

export function readCa(secret: Secret | undefined, place: string, now: number): Reading {
  const found = secret ? caIn(secretText(secret), now) : 'does not exist';
  return typeof found === 'string' ? { roots: [], problem: `${place} ${found}` } : found;
}

/**
 * The CA in a TLS Secret, or what is wrong with it. The top of its chain goes to the caBundles, so
 * that the intermediates below can change without a change of trust.
 */
function caIn(data: Readonly<Record<string, string>>, now: number): Reading | string {
  const all = union(
    readCertificates(data['tls.crt'] ?? ''),
    readCertificates(data['ca.crt'] ?? ''),
  );
  const key = new PrivateKey(data['tls.key'] ?? '');
  const certificate = all.find((each) => key.matches(each));
  if (!certificate) return 'must have a certificate in tls.crt and its unencrypted key in tls.key';
  if (!certificate.maySign) return 'holds a certificate that is not a CA';

  const chain = lineageOf(certificate, all, now);
  const notAfter = Math.min(...chain.map((ca) => ca.notAfter));
  if (now >= notAfter) return `holds a CA that expired at ${timestamp(notAfter)}`;
  const ca = { certificate, above: chain.slice(1), notAfter };
  return { id: certificate.fingerprint, roots: chain.slice(-1), ca, key };
}
