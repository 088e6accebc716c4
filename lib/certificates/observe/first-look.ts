// Most visits find nothing to do, so the first look at a cluster takes one round trip. Its reads
// are in no order, and nothing may be written on their word.

import type { KubeApi } from '../../kube/api.js';
import { SECRETS } from '../../kube/resources/secrets.js';
import type { CertificateSpec } from '../plan/spec.js';
import { type Inventory, takeInventory } from './inventory.js';
import { recordLocation } from './record-format.js';

export interface FirstLook<Api> {
  readonly inventory: Inventory;
  /** It gives the certificates' Secrets and records as they were read with the inventory. */
  readonly api: Api;
}

export async function takeFirstLook<Api extends KubeApi>(
  live: Api,
  specs: readonly CertificateSpec[],
): Promise<FirstLook<Api>> {
  const secrets = new Map<string, Promise<unknown>>();
  const get: KubeApi['get'] = async (resource, at) => {
    const read = resource === SECRETS ? secrets.get(`${at.namespace ?? ''}/${at.name}`) : undefined;
    if (!read) return live.get(resource, at);
    const found = await read;
    return found === undefined ? found : resource.schema.parse(found);
  };
  const api = { ...live, get };
  const inventory = takeInventory(api, specs);
  for (const at of specs.flatMap((spec) => [spec.secret, recordLocation(spec)])) {
    const read = live.get(SECRETS, at);
    // Its failure is for whoever asks for it.
    read.catch(() => undefined);
    secrets.set(`${at.namespace}/${at.name}`, read);
  }
  return { inventory: await inventory, api };
}
