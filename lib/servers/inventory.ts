import type { KubeApi } from '../kube/api.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import { listCrds, readConversions, type Recall } from './conversions.js';
import {
  objectName,
  TARGET_TYPES,
  type TargetKind,
  type TargetObject,
  type TargetRef,
} from './kinds.js';
import type { CertificateSpec } from '../certificates/spec.js';
import { recallCrds, recollectionOf } from '../certificates/record/cache.js';

/** A cluster's objects with a caBundle, found once for all of its certificates and kept fresh. */
export interface Inventory {
  readonly objects: Map<string, TargetObject>;
  /** Kinds that could not be listed, and objects that could not be read, with the cause. */
  readonly unlistable: Map<TargetKind, string>;
  readonly unreadable: Map<string, string>;
  /** Why Gatekeeper's Providers could not be listed, where that is for want of the right. */
  providersForbidden?: string;
  /** The generations of the CRDs that did not have to be downloaded. */
  readonly recalled: Set<string>;
}

/** The API server marks the APIServices that it serves itself. They are most of them. */
const NOT_BUILT_IN = '!kube-aggregator.kubernetes.io/automanaged';
const PROVIDERS_CRD = 'providers.externaldata.gatekeeper.sh';

export async function takeInventory(
  api: KubeApi,
  specs: readonly CertificateSpec[],
  recollection = recollectionOf(specs),
): Promise<Inventory> {
  const inventory: Inventory = {
    objects: new Map(),
    unlistable: new Map(),
    unreadable: new Map(),
    recalled: new Set(),
  };
  const crds = listCrds(api);
  const plain = new Map<TargetKind, Promise<TargetObject[]>>([
    ['ValidatingWebhookConfiguration', TARGET_TYPES.ValidatingWebhookConfiguration.list(api)],
    ['MutatingWebhookConfiguration', TARGET_TYPES.MutatingWebhookConfiguration.list(api)],
    ['APIService', TARGET_TYPES.APIService.list(api, { labelSelector: NOT_BUILT_IN })],
  ]);
  const recall: Recall = async (wanted) => {
    const others = await Promise.all(Array.from(plain.values(), (list) => list.catch(() => [])));
    return recallCrds(api, recollection, others.flat(), wanted);
  };
  const lists = new Map<TargetKind, Promise<TargetObject[]>>([
    ...plain,
    ['CustomResourceDefinition', crds.then((all) => readConversions(api, all, recall))],
    [
      'Provider',
      crds.then(
        (all) =>
          all.some(({ name }) => name === PROVIDERS_CRD) ? TARGET_TYPES.Provider.list(api) : [],
        () => [],
      ),
    ],
  ]);
  const outcomes = await Promise.all(
    Array.from(lists, async ([kind, list]) => ({ kind, found: await list.catch(requestFailure) })),
  );
  for (const { kind, found } of outcomes) {
    if (found instanceof KubeError) {
      const { code, message } = found;
      // Roles that were granted without this right must go on working.
      if (kind === 'Provider' && code === 'Forbidden') inventory.providersForbidden = message;
      else if (kind !== 'Provider' || code !== 'NotFound') inventory.unlistable.set(kind, message);
      continue;
    }
    for (const object of found) {
      inventory.objects.set(objectName(object), object);
      if (object.recalled) inventory.recalled.add(object.generation);
    }
  }
  const listed = specs.flatMap(({ targets }) => targets);
  await refresh(
    api,
    inventory,
    listed.filter((target) => !isKnown(inventory.objects.get(objectName(target)))),
  );
  return inventory;
}

/** The memory keeps a CRD's caBundle only if it calls a configured Service. */
export function isKnown(object: TargetObject | undefined): boolean {
  return (
    object !== undefined &&
    (!object.recalled || object.fields.every(({ caBundle }) => caBundle !== undefined))
  );
}

/** An inventory of one object, which knows that it has seen no other. */
export async function inventoryOf(api: KubeApi, target: TargetRef): Promise<Inventory> {
  const object = await TARGET_TYPES[target.kind].get(api, target.name);
  return {
    objects: new Map(object ? [[objectName(object), object]] : []),
    unlistable: new Map([[target.kind, `only ${objectName(target)} was read`]]),
    unreadable: new Map(),
    recalled: new Set(),
  };
}

export async function refresh(
  api: KubeApi,
  { objects, unreadable }: Inventory,
  targets: readonly TargetRef[],
): Promise<void> {
  const distinct = new Map(targets.map((target) => [objectName(target), target]));
  await Promise.all(
    Array.from(distinct, async ([id, { kind, name }]) => {
      try {
        const object = await TARGET_TYPES[kind].get(api, name);
        if (object) objects.set(id, object);
        else objects.delete(id);
        unreadable.delete(id);
      } catch (error) {
        unreadable.set(id, requestFailure(error).message);
      }
    }),
  );
}
