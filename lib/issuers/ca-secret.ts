// An organisation's CA in a Secret of the hub. Its key is used in memory, and goes no further.

import type { Issuer, IssuerState } from './issuer.js';
import { ReconcileError } from '../job/failure.js';
import { allow } from '../job/permission.js';
import { perSweep, type Run, type Sweep } from '../job/run.js';
import type { NamespacedName } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { type Secret, SECRETS, secretText } from '../kube/resources/secrets.js';
import { union } from '../pki/bundle.js';
import { readCertificates } from '../pki/certificate.js';
import { PrivateKey } from '../pki/key.js';
import { UsageError } from '../util/errors.js';
import { memoize } from '../util/memo.js';
import { stateOfCa, unusable } from './ca.js';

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
    return unusable(`${place} cannot be read: ${error.message}`);
  }
}

/** The CA in a TLS Secret, or what is wrong with it. */
export function readCa(secret: Secret | undefined, place: string, now: number): Reading {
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
