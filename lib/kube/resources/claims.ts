// A write makes certrotor the manager of the fields that it changed, and the owner's next server-side
// apply of another value then fails with a conflict. The API server has no write that claims nothing,
// so a second one gives the claim up. It is made only where someone applies the object.
import { digest, groupBy } from '../../util/values.js';
import { FIELD_MANAGER, type KubeApi, type PatchOperation, type Resource } from '../api.js';
import {
  type FieldPath,
  type ManagedFields,
  managersOf,
  type Metadata,
  pointerTo,
  TRUST_MARK,
} from './metadata.js';

export const HELM = 'helm';
/** These take their own fields along when they move to server-side apply. */
const MAY_APPLY = [HELM, 'kubectl-client-side-apply'];
/** Harmless to own. An empty list of managers would make the next apply conflict with everything. */
const NOTHING = { 'f:metadata': { 'f:annotations': { 'f:certrotor/unclaimed': {} } } };
const ANNOTATIONS = ['f:metadata', 'f:annotations'];

/** As much of an object's managed fields as it takes to give up a claim. */
export interface Claim {
  readonly isApplied: boolean;
  /** Empty when certrotor claims nothing. */
  readonly release: readonly PatchOperation[];
}

export function claimIn(metadata: Metadata): Claim {
  const { managedFields = [], annotations = {} } = metadata;
  const entries = managedFields.filter(({ subresource }) => !subresource);
  const pathOf = (entry: ManagedFields, ...rest: string[]): string =>
    pointerTo(['metadata', 'managedFields', String(managedFields.indexOf(entry)), ...rest]);

  // Helm would delete an annotation of ours that came with a write in its name.
  const takenBack = Object.keys(annotations)
    .filter((key) => key.startsWith(TRUST_MARK))
    .map((key) => [...ANNOTATIONS, `f:${key}`])
    .flatMap((field) =>
      managersOf(metadata, field)
        .filter(isHelms)
        .map((entry): PatchOperation => ({
          op: 'remove',
          path: pathOf(entry, 'fieldsV1', ...field),
        })),
    );
  const givenUp = entries
    .filter(({ manager }) => manager === FIELD_MANAGER)
    .slice(0, 1)
    .map((own): PatchOperation =>
      managedFields.length > 1
        ? { op: 'remove', path: pathOf(own) }
        : { op: 'replace', path: pathOf(own, 'fieldsV1'), value: NOTHING },
    );
  return {
    isApplied: entries.some(
      ({ manager = '', operation }) => operation === 'Apply' || MAY_APPLY.includes(manager),
    ),
    release: [...takenBack, ...givenUp],
  };
}

export async function releaseClaim(
  api: KubeApi,
  resource: Resource<unknown>,
  { namespace, name, resourceVersion }: Pick<Metadata, 'namespace' | 'name' | 'resourceVersion'>,
  { release }: Claim,
): Promise<void> {
  if (release.length > 0) await api.patch(resource, { namespace, name, resourceVersion }, release);
}

function isHelms({ manager, operation }: ManagedFields): boolean {
  return manager === HELM && operation === 'Apply';
}

/**
 * Helm 4 does not force, and an upgrade applies its objects just as certrotor answers the first of
 * them. So a field that it applies is written in its name, and is never certrotor's for a moment.
 */
export function isAppliedByHelm(metadata: Metadata, field: FieldPath): boolean {
  return managersOf(metadata, field).some(isHelms);
}

/**
 * Gives these fields a second manager, and changes no value. An apply that no longer names a field
 * deletes it unless it has one. The manager goes by itself with the next change of the values.
 */
export function sharing(apiVersion: string, fields: readonly FieldPath[]): PatchOperation {
  const treeOf = (paths: readonly FieldPath[]): object =>
    Object.fromEntries(
      groupBy(
        paths.filter(({ length }) => length > 0),
        ([key = '']) => key,
      ).map((alike) => [alike[0][0] ?? '', treeOf(alike.map((path) => path.slice(1)))]),
    );
  const value = {
    manager: `${FIELD_MANAGER}-${digest(JSON.stringify(fields)).slice(0, 8)}`,
    operation: 'Update',
    apiVersion,
    fieldsType: 'FieldsV1',
    fieldsV1: treeOf(fields),
  };
  return { op: 'add', path: '/metadata/managedFields/-', value };
}
