import type { KubeApi } from '../kube/api.js';
import { listConversions } from '../kube/conversions.js';
import { requestFailure } from '../kube/errors.js';
import {
  objectName,
  TARGET_TYPES,
  type TargetKind,
  type TargetObject,
  type TargetRef,
} from '../kube/targets.js';
import type { Policy } from '../rotation/policy.js';

/** A cluster's objects with a caBundle, found once for all of its certificates and kept fresh. */
export interface Inventory {
  readonly objects: Map<string, TargetObject>;
  /** Kinds that could not be listed, and objects that could not be read, with the cause. */
  readonly unlistable: Map<TargetKind, string>;
  readonly unreadable: Map<string, string>;
}

/** The API server marks the APIServices that it serves itself. They are most of them. */
const NOT_BUILT_IN = '!kube-aggregator.kubernetes.io/automanaged';

/** Gatekeeper's Providers are addressed by URL, so no service leads to them. */
const FOUND_BY_SERVICE: readonly {
  kind: TargetKind;
  list(api: KubeApi): Promise<TargetObject[]>;
}[] = [
  {
    kind: 'ValidatingWebhookConfiguration',
    list: (api) => TARGET_TYPES.ValidatingWebhookConfiguration.list(api),
  },
  {
    kind: 'MutatingWebhookConfiguration',
    list: (api) => TARGET_TYPES.MutatingWebhookConfiguration.list(api),
  },
  {
    kind: 'APIService',
    list: (api) => TARGET_TYPES.APIService.list(api, { labelSelector: NOT_BUILT_IN }),
  },
  { kind: 'CustomResourceDefinition', list: listConversions },
];

export async function takeInventory(api: KubeApi, policies: readonly Policy[]): Promise<Inventory> {
  const inventory: Inventory = { objects: new Map(), unlistable: new Map(), unreadable: new Map() };
  for (const source of FOUND_BY_SERVICE) {
    try {
      for (const object of await source.list(api))
        inventory.objects.set(objectName(object), object);
    } catch (error) {
      inventory.unlistable.set(source.kind, requestFailure(error).message);
    }
  }
  const listed = policies.flatMap(({ targets }) => targets);
  await refresh(
    api,
    inventory,
    listed.filter((target) => !inventory.objects.has(objectName(target))),
  );
  return inventory;
}

/** An inventory of one object, which knows that it has seen no other. */
export async function inventoryOf(api: KubeApi, target: TargetRef): Promise<Inventory> {
  const object = await TARGET_TYPES[target.kind].get(api, target.name);
  return {
    objects: new Map(object ? [[objectName(object), object]] : []),
    unlistable: new Map([[target.kind, `only ${objectName(target)} was read`]]),
    unreadable: new Map(),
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
