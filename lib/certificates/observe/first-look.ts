// Most visits find nothing to do, so the first look at a cluster takes one round trip. Its reads
// are in no order, and nothing may be written on their word.

import type { KubeApi, NamespacedName } from '../../kube/api.js';
import { SECRETS } from '../../kube/resources/secrets.js';
import { type CertificateSpec, RECORD_SUFFIX } from '../spec.js';
import type { CertificateRun } from '../run.js';
import { type Recollection, recollectionOf } from '../record/cache.js';
import { type Inventory, takeInventory } from '../../servers/inventory.js';

export interface FirstLook {
  readonly inventory: Inventory;
  /** It gives each Secret as it was first read. */
  readonly api: CertificateRun['api'];
  /** When the look began, as the cluster's locks count. */
  readonly since: number;
  readonly recollection: Recollection;
}

export function readingSecretsOnce<Api extends KubeApi>(live: Api): Api {
  const secrets = new Map<string, Promise<unknown>>();
  const get: KubeApi['get'] = async (resource, at) => {
    if (resource !== SECRETS) return live.get(resource, at);
    const id = `${at.namespace ?? ''}/${at.name}`;
    const known = secrets.get(id);
    if (known) return known.then((found) => (found ? resource.schema.parse(found) : undefined));
    const read = live.get(resource, at);
    secrets.set(id, read);
    return read;
  };
  return { ...live, get };
}

/** Begins to read these Secrets and their records. A failure is for whoever asks for them. */
export function readAhead(api: KubeApi, secrets: readonly NamespacedName[]): void {
  for (const { namespace, name } of secrets)
    for (const each of [name, name + RECORD_SUFFIX])
      api.get(SECRETS, { namespace, name: each }).catch(() => undefined);
}

export async function takeFirstLook(
  run: CertificateRun,
  specs: readonly CertificateSpec[],
): Promise<FirstLook> {
  const since = run.locks.moment();
  const api = readingSecretsOnce(run.api);
  const recollection = recollectionOf(specs);
  const inventory = takeInventory(api, specs, recollection);
  readAhead(
    api,
    specs.map(({ secret }) => secret),
  );
  return { inventory: await inventory, api, since, recollection };
}
