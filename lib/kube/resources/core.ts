import type { CoreV1Event } from '@kubernetes/client-node';
import { z } from 'zod';
import { FIELD_MANAGER, type KubeApi, type Location, type Model, type Resource } from '../api.js';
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

export const EVENTS: Resource<unknown> = {
  kind: 'Event',
  apiVersion: 'v1',
  plural: 'events',
  schema: z.unknown(),
};
const MAX_MESSAGE = 1024;

export interface Happening {
  readonly reason: string;
  readonly message: string;
  readonly at: number;
}

/** Events are a courtesy: the first failure ends the attempt and is not passed on. */
export async function leaveEvents(
  api: KubeApi,
  involvedObject: Location & { apiVersion: string; kind: string },
  happenings: readonly Happening[],
): Promise<void> {
  const namespace = involvedObject.namespace ?? 'default';
  try {
    for (const { reason, message, at } of happenings) {
      const event = {
        metadata: { generateName: 'certrotor-', namespace },
        involvedObject,
        type: 'Normal',
        reason,
        message: message.slice(0, MAX_MESSAGE),
        source: { component: FIELD_MANAGER },
        firstTimestamp: new Date(at),
        lastTimestamp: new Date(at),
        count: 1,
      } satisfies Model<CoreV1Event>;
      await api.create(EVENTS, { namespace }, event, { retry: false });
    }
  } catch {
    // The writes that they tell of are in the results too.
  }
}
