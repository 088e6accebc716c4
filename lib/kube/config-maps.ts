import { z } from 'zod';
import type { Resource } from './api.js';
import { metadata } from './metadata.js';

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
