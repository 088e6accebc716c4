// What to write to one object, decided without I/O.

import type { V1ConfigMap, V1ManagedFieldsEntry, V1Secret } from '@kubernetes/client-node';
import { FIELD_MANAGER, type Model, type PatchOperation } from '../kube/api.js';
import { annotate, removal } from '../kube/resources/metadata.js';
import { isMadeByUs, MADE_BY_US } from '../kube/resources/secrets.js';
import {
  type BundleObject,
  encodeMarks,
  type Field,
  isAsWritten,
  keysOf,
  MARK,
  type Marks,
  marksOf,
  ownsField,
  sectionOf,
  SECTIONS,
} from './targets.js';

/** What one bundle wants of one object. */
export interface DesiredObject {
  readonly bundle: string;
  readonly at: { readonly namespace: string; readonly name: string };
  /** None in a namespace that does not match. */
  readonly fields: readonly Field[];
  /** Keys that another bundle takes over here. Removing them first would leave a gap. */
  readonly handedOverKeys: readonly string[];
}

export type ObjectChange =
  | { readonly verb: 'create'; readonly body: object }
  | { readonly verb: 'delete'; readonly resourceVersion: string }
  | {
      readonly verb: 'update';
      readonly resourceVersion: string;
      readonly operations: readonly PatchOperation[];
      readonly set: readonly string[];
      readonly removed: readonly string[];
    };

/** Undefined when a write would change nothing. */
export function changeFor(
  object: BundleObject | undefined,
  desired: DesiredObject,
): ObjectChange | undefined {
  if (!object)
    return desired.fields.length > 0 ? { verb: 'create', body: bodyOf(desired) } : undefined;

  const { bundle, fields, handedOverKeys } = desired;
  const { resourceVersion } = object.metadata;
  const before = marksOf(object.metadata);
  const releasedKeys = keysOf(before, bundle).filter(
    (key) => !handedOverKeys.includes(key) && !fields.some((field) => field.key === key),
  );
  // A value that someone has replaced since is theirs, and only loses its mark.
  const removed = releasedKeys.filter((key) => isAsWritten(object, before, key));
  const after = new Map(
    [...before, ...marksFor(desired)].filter(([key]) => !releasedKeys.includes(key)),
  );
  const differing = fields.filter((field) => !holdsField(object, field));

  if (differing.length === 0 && encodeMarks(after) === encodeMarks(before)) return undefined;
  if (after.size === 0 && isDisposable(object, removed)) return { verb: 'delete', resourceVersion };
  const operations = [
    ...dataOperations(object, differing, removed),
    markOperation(object, after),
    ...ownershipOperations(object, desired),
  ];
  const set = differing.map(({ key }) => key);
  return { verb: 'update', resourceVersion, operations, set, removed };
}

export function holdsField(object: BundleObject, { section, key, value }: Field): boolean {
  return object[section]?.[key] === value;
}

/** The server credits us with what admission altered, so the mark must stop vouching for it. */
export function disown(written: BundleObject, desired: DesiredObject): PatchOperation {
  const fields = desired.fields.map((field) =>
    holdsField(written, field) ? field : { ...field, sha256: '' },
  );
  return markOperation(
    written,
    new Map([...marksOf(written.metadata), ...marksFor({ ...desired, fields })]),
  );
}

function marksFor({ bundle, fields }: DesiredObject): Marks {
  return new Map(fields.map(({ key, sha256 }) => [key, { bundle, sha256 }]));
}

function bySection<T>(
  fields: readonly Field[],
  entry: (field: Field) => [string, T],
): [string, Record<string, T>][] {
  return SECTIONS.flatMap((section): [string, Record<string, T>][] => {
    const inside = fields.filter((field) => field.section === section);
    return inside.length > 0 ? [[section, Object.fromEntries(inside.map(entry))]] : [];
  });
}

function bodyOf(desired: DesiredObject): Model<V1ConfigMap | V1Secret> {
  const annotations = { [MARK]: encodeMarks(marksFor(desired)) };
  return {
    metadata: { ...desired.at, labels: MADE_BY_US, annotations },
    ...Object.fromEntries(bySection(desired.fields, ({ key, value }) => [key, value])),
  };
}

function isDisposable(object: BundleObject, removed: readonly string[]): boolean {
  const { labels, deletionTimestamp } = object.metadata;
  return (
    deletionTimestamp === undefined &&
    isMadeByUs(labels) &&
    Object.keys({ ...object.data, ...object.binaryData }).every((key) => removed.includes(key))
  );
}

function dataOperations(
  object: BundleObject,
  differing: readonly Field[],
  removed: readonly string[],
): PatchOperation[] {
  // A ConfigMap may not have one key in both of its sections.
  const misplaced = differing.filter(({ section, key }) => sectionOf(object, key) !== section);
  const removals = [...removed, ...misplaced.map(({ key }) => key)].flatMap((key) => {
    const section = sectionOf(object, key);
    return section ? ({ op: 'remove', path: `/${section}/${key}` } as const) : [];
  });
  const missing = SECTIONS.filter(
    (section) => !object[section] && differing.some((field) => field.section === section),
  );
  return [
    ...removals,
    ...missing.map((section) => add(`/${section}`, {})),
    ...differing.map(({ section, key, value }) => add(`/${section}/${key}`, value)),
  ];
}

function markOperation({ metadata }: BundleObject, marks: Marks): PatchOperation {
  return marks.size === 0
    ? removal('annotations', MARK)
    : annotate(metadata.annotations !== undefined, { key: MARK, value: encodeMarks(marks) });
}

/**
 * A writer becomes the manager only of what it changes. Where the right bytes were there already
 * we ask for a share, or `isSettled` could never tell and every sweep would download the object.
 */
function ownershipOperations(
  object: BundleObject,
  { bundle, fields }: DesiredObject,
): PatchOperation[] {
  const { metadata } = object;
  const adopts = fields.some((field) => holdsField(object, field) && !ownsField(metadata, field));
  if (!adopts || !metadata.managedFields?.length) return [];
  const sections = bySection(fields, ({ key }) => [`f:${key}`, {}]);
  return [
    add('/metadata/managedFields/-', {
      manager: `${FIELD_MANAGER}/${bundle}`,
      operation: 'Update',
      apiVersion: 'v1',
      fieldsType: 'FieldsV1',
      fieldsV1: Object.fromEntries(sections.map(([section, keys]) => [`f:${section}`, keys])),
    } satisfies Model<V1ManagedFieldsEntry>),
  ];
}

function add(path: string, value: unknown): PatchOperation {
  return { op: 'add', path, value };
}
