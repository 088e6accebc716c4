// An organisation's CA in a Secret of the hub. Its key is used in memory, and goes no further.

import { caIssuer, type CaReading, readCa, unusable } from '../certificates/ca-issuer.js';
import type { Issuer } from '../certificates/issuer.js';
import { allow } from '../job/permission.js';
import type { Sweep } from '../job/run.js';
import type { NamespacedName } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { SECRETS } from '../kube/resources/secrets.js';
import { UsageError } from '../util/errors.js';
import { memoize, oncePer } from '../util/memo.js';

/** Each Secret is read once for the whole fleet, however many certificates name it. */
const readings = oncePer((sweep: Sweep) => memoize(Infinity, (path) => read(sweep, path)));

export function caSecretIssuer(secret: NamespacedName): Issuer {
  const path = `${secret.namespace}/${secret.name}`;
  return {
    ...caIssuer('issuer.caSecret', ({ sweep }) => readings(sweep)(path)),
    hubPermissions: () => allow(['get'], SECRETS, secret),
  };
}

async function read(sweep: Sweep, path: string): Promise<CaReading> {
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
