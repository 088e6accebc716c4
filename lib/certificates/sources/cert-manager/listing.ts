// Reads cert-manager's objects so that those of one namespace cannot hide the others'.

import type { KubeApi, Resource } from '../../../kube/api.js';
import { requestFailure } from '../../../kube/errors.js';
import type { ApiObject } from './objects.js';

/** Several times what a namespace's share of Certificates weighs. */
const MAX_NAMESPACE_WEIGHT = 2 * 1024 * 1024;

export interface Listing {
  readonly objects: readonly ApiObject[];
  /** Why a namespace was left out, by its name. */
  readonly unread: ReadonlyMap<string, string>;
}

async function listEach(
  api: KubeApi,
  resource: Resource<ApiObject>,
  isSelected: (namespace?: string) => boolean,
): Promise<Listing> {
  const all = await api.list(resource, { metadataOnly: true });
  const objects: ApiObject[] = [];
  const unread = new Map<string, string>();
  for (const namespace of new Set(all.map(({ metadata }) => metadata.namespace))) {
    if (namespace !== undefined && !isSelected(namespace)) continue;
    try {
      objects.push(...(await api.list(resource, { namespace, maxWeight: MAX_NAMESPACE_WEIGHT })));
    } catch (error) {
      const { code, message } = requestFailure(error);
      if (code !== 'BadResponse' || namespace === undefined) throw error;
      unread.set(namespace, message);
    }
  }
  return { objects, unread };
}

/** Undefined where the kind is not served. */
export async function listObjects(
  api: KubeApi,
  resource: Resource<ApiObject>,
  selection: Promise<(namespace?: string) => boolean>,
): Promise<Listing | undefined> {
  try {
    return { objects: await api.list(resource), unread: new Map() };
  } catch (error) {
    const { code } = requestFailure(error);
    if (code === 'NotFound') return undefined;
    if (code !== 'BadResponse') throw error;
    return listEach(api, resource, await selection);
  }
}
