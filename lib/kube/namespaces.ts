import type { z } from 'zod';
import type { KubeApi, Resource } from './api.js';
import { requestFailure } from './errors.js';
import { metadataOnly } from './metadata.js';

export const NAMESPACES: Resource<z.infer<typeof metadataOnly>> = {
  kind: 'Namespace',
  apiVersion: 'v1',
  plural: 'namespaces',
  schema: metadataOnly,
};

/** True only when it is known to be missing or on its way out. */
export async function namespaceIsGone(api: KubeApi, name: string): Promise<boolean> {
  try {
    const namespace = await api.get(NAMESPACES, { name });
    return !namespace || namespace.metadata.deletionTimestamp !== undefined;
  } catch (error) {
    requestFailure(error);
    return false;
  }
}
