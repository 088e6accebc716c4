// What is kept of a watched cluster between visits, so that an event costs no list.
import type { KubeApi, Resource } from '../kube/api.js';
import type { Mirror } from '../kube/mirror.js';
import { mirrored, type Mirroring } from '../kube/mirrored.js';
import {
  copyOf,
  type CrdCache,
  type Inventory,
  takeInventory,
  updateInventory,
} from './inventory.js';
import { CALLER_KINDS, isCallerKind } from './kinds.js';

const inventories = mirrored<Inventory>(CALLER_KINDS);

export const lastInventoryIn = (mirror: Mirror): Inventory | undefined => inventories.peek(mirror);

/** The visit's own, which it may change. */
export async function readInventory(
  api: KubeApi,
  cache: CrdCache | undefined,
  mirroring: Mirroring | undefined,
): Promise<Inventory> {
  if (!mirroring) return takeInventory(api, cache);
  let listed: Inventory | undefined;
  const shared = await inventories.get(mirroring, {
    api,
    // An object keeps its parsed certificates alive, so the visit's own are not those that are kept.
    async read() {
      listed = await takeInventory(api, cache);
      const objects = new Map(Array.from(listed.objects, ([id, object]) => [id, { ...object }]));
      return { ...copyOf(listed), objects };
    },
    update: (own, last, changed) =>
      updateInventory(
        own,
        last,
        changed.flatMap(({ kind, name }) => (isCallerKind(kind) ? { kind, name } : [])),
      ),
    contentOf: ({ objects, crds = [], unlistable }) =>
      unlistable.size === 0 ? [[...objects.values()], [...crds]] : undefined,
  });
  return listed ?? copyOf(shared);
}

export interface Named {
  readonly metadata: { readonly namespace?: string | undefined; readonly name: string };
}

/** Lists all the objects of a kind. Where the cluster is watched, it must be for all of that kind. */
export type Lister<T> = (api: KubeApi, mirroring: Mirroring | undefined) => Promise<readonly T[]>;

export function listerOf<T extends Named>(
  resource: Resource<T>,
  { metadataOnly = false } = {},
): Lister<T> {
  const lists = mirrored<readonly T[]>([resource.kind]);
  return (api, mirroring) => {
    const read = (): Promise<T[]> => api.list(resource, { metadataOnly });
    if (!mirroring?.mirror.follows(resource.kind)) return read();
    return lists.get(mirroring, {
      api,
      read,
      async update(own, last, changed) {
        const now = await Promise.all(
          changed.map(({ namespace, name }) => own.get(resource, { namespace, name })),
        ).catch(() => undefined);
        const isChanged = ({ metadata }: T): boolean =>
          changed.some((id) => id.name === metadata.name && id.namespace === metadata.namespace);
        if (changed.length === 0) return last;
        return (
          now && [
            ...last.filter((each) => !isChanged(each)),
            ...now.filter((each) => each !== undefined),
          ]
        );
      },
      contentOf: (all) => all,
    });
  };
}
