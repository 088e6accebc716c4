import { z } from 'zod';
import type { KubeApi, Resource } from '../api.js';
import { requestFailure } from '../errors.js';
import { metadata, metadataOnly } from './metadata.js';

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

const configMap = z.object({
  metadata,
  immutable: z.boolean().optional(),
  data: z.record(z.string(), z.string()).optional(),
  /** In base64. No key is in both this and `data`. */
  binaryData: z.record(z.string(), z.string().nullable()).optional(),
});
export type ConfigMap = z.infer<typeof configMap>;

export const CONFIG_MAPS: Resource<ConfigMap> = {
  kind: 'ConfigMap',
  apiVersion: 'v1',
  plural: 'configmaps',
  schema: configMap,
};

/** The API server puts it on every namespace. */
export const NAME_LABEL = 'kubernetes.io/metadata.name';
