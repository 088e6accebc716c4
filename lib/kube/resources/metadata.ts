import { z } from 'zod';
import { FIELD_MANAGER, type PatchOperation } from '../api.js';

const strings = z.record(z.string(), z.string());

const managedFields = z.object({
  manager: z.string().optional(),
  operation: z.string().optional(),
  subresource: z.string().optional(),
  time: z.string().optional(),
  fieldsV1: z.unknown().optional(),
});

export const metadata = z.object({
  name: z.string(),
  namespace: z.string().optional(),
  uid: z.string().optional(),
  resourceVersion: z.string(),
  generation: z.number().optional(),
  creationTimestamp: z.string().nullish(),
  deletionTimestamp: z.string().optional(),
  labels: strings.optional(),
  annotations: strings.optional(),
  ownerReferences: z.array(z.object({ kind: z.string(), name: z.string() })).optional(),
  managedFields: z.array(managedFields).optional(),
});
export type Metadata = z.infer<typeof metadata>;
export type ManagedFields = z.infer<typeof managedFields>;
/** In the notation of managed fields, such as `f:data`, `f:tls.crt`. */
export type FieldPath = readonly string[];

/** Begins the annotation that certrotor leaves with each write to a Secret or a caBundle. */
export const TRUST_MARK = 'trust.certrotor/';

export const metadataOnly = z.object({ metadata });

function contains(fields: unknown, [key, ...rest]: readonly string[]): boolean {
  if (key === undefined) return fields !== undefined;
  return typeof fields === 'object' && fields !== null && contains(Reflect.get(fields, key), rest);
}

export function managersOf(
  { managedFields = [] }: Pick<Metadata, 'managedFields'>,
  path: FieldPath,
): ManagedFields[] {
  return managedFields.filter(({ fieldsV1 }) => contains(fieldsV1, path));
}

export function owners(metadata: Metadata, path: FieldPath): string[] {
  return managersOf(metadata, path).map(({ manager }) => manager ?? '');
}

/** Who else wrote there most recently. */
export function otherWriter(
  metadata: Pick<Metadata, 'managedFields'>,
  path: FieldPath,
): string | undefined {
  return managersOf(metadata, path)
    .filter(({ manager }) => !manager?.startsWith(FIELD_MANAGER))
    .sort((a, b) => (a.time ?? '').localeCompare(b.time ?? ''))
    .at(-1)?.manager;
}

/** A writer that removed the field owns only what is around it, as its creator does too. */
export function writerOf(metadata: Metadata, path: FieldPath): Writer | undefined {
  const exact = otherWriter(metadata, path);
  const name = exact ?? otherWriter(metadata, path.slice(0, -1));
  return name === undefined ? undefined : { name, guessed: exact === undefined };
}

export interface Annotation {
  readonly key: string;
  readonly value: string;
}

export function pointerTo(keys: readonly string[]): string {
  return keys.map((key) => `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}

export function removal(section: 'labels' | 'annotations', key: string): PatchOperation {
  return { op: 'remove', path: pointerTo(['metadata', section, key]) };
}

/** Sets one annotation, on an object that has others or none. */
export function annotate(hasAnnotations: boolean, { key, value }: Annotation): PatchOperation {
  return hasAnnotations
    ? { op: 'add', path: pointerTo(['metadata', 'annotations', key]), value }
    : { op: 'add', path: '/metadata/annotations', value: { [key]: value } };
}

/** By the cluster's clock, so good only for telling whether it has changed. */
export function lastOwnWrite({ managedFields = [] }: Metadata): string {
  return managedFields.find(({ manager }) => manager === FIELD_MANAGER)?.time ?? '';
}

/** The field manager of a field. One that removed the field leaves no name, so that is a guess. */
export interface Writer {
  readonly name: string;
  readonly guessed: boolean;
}
