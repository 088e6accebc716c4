import type { KubeApi, ListOptions, Resource } from '../../kube/api.js';
import { KubeError } from '../../kube/errors.js';

/** Lists a custom resource in the first of its versions that the hub serves. Undefined if none is. */
export async function listServed<T>(
  hub: KubeApi,
  versions: readonly Resource<T>[],
  options: ListOptions,
): Promise<T[] | undefined> {
  for (const resource of versions) {
    try {
      return await hub.list(resource, options);
    } catch (error) {
      if (!(error instanceof KubeError && error.code === 'NotFound')) throw error;
    }
  }
  return undefined;
}
