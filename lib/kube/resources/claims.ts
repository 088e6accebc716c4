// A write makes certrotor the manager of the fields that it changed, and the owner's next server-side
// apply of another value then fails with a conflict. The API server has no write that claims nothing,
// so a second one gives the claim up. It is made only where someone applies the object.
import { digest } from '../../util/values.js';
import { FIELD_MANAGER, type KubeApi, type PatchOperation, type Resource } from '../api.js';
import { withField, withoutField } from './field-set.js';
import {
  type FieldPath,
  type ManagedFields,
  managersOf,
  type Metadata,
  pointerTo,
  TRUST_MARK,
} from './metadata.js';

export const HELM = 'helm';
const SHARER = new RegExp(`^${FIELD_MANAGER}-[\\da-f]{8}$`);
/** These take their own fields along when they move to server-side apply. */
const MAY_APPLY = [HELM, 'kubectl-client-side-apply'];
/** Harmless to own. An empty list of managers would make the next apply conflict with everything. */
const NOTHING = { 'f:metadata': { 'f:annotations': { 'f:certrotor/unclaimed': {} } } };
const ANNOTATIONS = ['f:metadata', 'f:annotations'];
/** Stands among Helm's fields for those that were taken from them, until its next apply. */
const TAKEN_BACK = [...ANNOTATIONS, 'f:certrotor/taken-back'];

/** As much of an object's managed fields as it takes to give up a claim. */
export interface Claim {
  readonly isApplied: boolean;
  /** Empty when certrotor claims nothing. */
  readonly release: readonly PatchOperation[];
  /** Undoes `sharing`. */
  readonly unshare: readonly PatchOperation[];
}

/** `written` are the fields that certrotor may have written in Helm's name. */
export function claimIn(metadata: Metadata, written: readonly FieldPath[] = []): Claim {
  const { managedFields = [] } = metadata;
  const entries = managedFields.filter(({ subresource }) => !subresource);
  const pathOf = (entry: ManagedFields, ...rest: string[]): string =>
    pointerTo(['metadata', 'managedFields', String(managedFields.indexOf(entry)), ...rest]);
  const remove = (entry: ManagedFields): PatchOperation => ({ op: 'remove', path: pathOf(entry) });

  // Helm would delete what was written in its name, once its chart does not render that.
  const marks = marksOfHelm(metadata);
  const takenBack = entries
    .filter((entry) => marks.length > 0 && isHelms(entry))
    .map((entry): PatchOperation => ({
      op: 'replace',
      path: pathOf(entry, 'fieldsV1'),
      value: withField([...marks, ...written].reduce(withoutField, entry.fieldsV1), TAKEN_BACK),
    }));
  const givenUp = entries
    .filter(({ manager }) => manager === FIELD_MANAGER)
    .slice(0, 1)
    .map((own): PatchOperation =>
      managedFields.length > 1
        ? remove(own)
        : { op: 'replace', path: pathOf(own, 'fieldsV1'), value: NOTHING },
    );
  return {
    isApplied: entries.some(
      ({ manager = '', operation }) => operation === 'Apply' || MAY_APPLY.includes(manager),
    ),
    release: [...takenBack, ...givenUp],
    unshare: entries
      .filter(({ manager = '' }) => SHARER.test(manager))
      .map(remove)
      .reverse(),
  };
}

export async function releaseClaim(
  api: KubeApi,
  resource: Resource<unknown>,
  { namespace, name, resourceVersion }: Pick<Metadata, 'namespace' | 'name' | 'resourceVersion'>,
  { release }: Pick<Claim, 'release'>,
): Promise<void> {
  if (release.length > 0) await api.patch(resource, { namespace, name, resourceVersion }, release);
}

function isHelms({ manager, operation }: ManagedFields): boolean {
  return manager === HELM && operation === 'Apply';
}

function helmHas(metadata: Metadata, field: FieldPath): boolean {
  return managersOf(metadata, field).some(isHelms);
}

/** Those annotations of certrotor's that came with a write in Helm's name. */
function marksOfHelm(metadata: Metadata): FieldPath[] {
  return Object.keys(metadata.annotations ?? {})
    .filter((key) => key.startsWith(TRUST_MARK))
    .map((key) => [...ANNOTATIONS, `f:${key}`])
    .filter((field) => helmHas(metadata, field));
}

/**
 * Helm 4 does not force, and an upgrade applies its objects just as certrotor answers the first of
 * them. So a field that it applies is written in its name, and is never certrotor's for a moment.
 */
export function isAppliedByHelm(metadata: Metadata, field: FieldPath): boolean {
  const wasWritten = helmHas(metadata, TAKEN_BACK) || marksOfHelm(metadata).length > 0;
  // An entry of a list that is not Helm's could not be applied without the rest of it.
  return helmHas(metadata, wasWritten ? field.slice(0, -2) : field);
}

/**
 * Gives these fields a second manager, and changes no value. An apply that no longer names a field
 * deletes it unless it has one. The manager goes by itself with the next change of the values.
 */
export function sharing(apiVersion: string, fields: readonly FieldPath[]): PatchOperation {
  const value = {
    manager: `${FIELD_MANAGER}-${digest(JSON.stringify(fields)).slice(0, 8)}`,
    operation: 'Update',
    apiVersion,
    fieldsType: 'FieldsV1',
    fieldsV1: fields.reduce(withField, {}),
  };
  return { op: 'add', path: '/metadata/managedFields/-', value };
}
