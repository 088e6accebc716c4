import { z } from 'zod';
import { FIELD_MANAGER } from './api.js';

const strings = z.record(z.string(), z.string());

const managedFields = z.object({
  manager: z.string().optional(),
  operation: z.string().optional(),
  time: z.string().optional(),
  fieldsV1: z.unknown().optional(),
});

export const metadata = z.object({
  name: z.string(),
  namespace: z.string().optional(),
  uid: z.string().optional(),
  resourceVersion: z.string(),
  generation: z.number().optional(),
  deletionTimestamp: z.string().optional(),
  labels: strings.optional(),
  annotations: strings.optional(),
  ownerReferences: z.array(z.object({ kind: z.string(), name: z.string() })).optional(),
  managedFields: z.array(managedFields).optional(),
});
export type Metadata = z.infer<typeof metadata>;

export const metadataOnly = z.object({ metadata });

function contains(fields: unknown, [key, ...rest]: readonly string[]): boolean {
  if (key === undefined) return fields !== undefined;
  return typeof fields === 'object' && fields !== null && contains(Reflect.get(fields, key), rest);
}

/** The managers that own a field, given as a path in `fieldsV1` notation. */
export function owners({ managedFields = [] }: Metadata, path: readonly string[]): string[] {
  return managedFields
    .filter(({ fieldsV1 }) => contains(fieldsV1, path))
    .map(({ manager }) => manager ?? '');
}

/** Who else wrote there most recently. A writer that removed a field owns only what is around it. */
export function otherWriter(
  { managedFields = [] }: Metadata,
  ...paths: (readonly string[])[]
): string | undefined {
  const others = managedFields
    .filter(({ manager }) => manager !== FIELD_MANAGER)
    .sort((a, b) => (a.time ?? '').localeCompare(b.time ?? ''));
  return paths
    .map((path) => others.findLast(({ fieldsV1 }) => contains(fieldsV1, path))?.manager)
    .find(Boolean);
}

/** By the cluster's clock, so good only for telling whether it has changed. */
export function lastOwnWrite({ managedFields = [] }: Metadata): string {
  return managedFields.find(({ manager }) => manager === FIELD_MANAGER)?.time ?? '';
}
