// A write makes certrotor the manager of the fields that it changed, and the owner's next server-side
// apply of another value then fails with a conflict. The API server has no write that claims nothing,
// so a second one gives the claim up. It is made only where someone applies the object.

import { FIELD_MANAGER, type KubeApi, type PatchOperation, type Resource } from '../api.js';
import type { Metadata } from './metadata.js';

/** These take their own fields along when they move to server-side apply. */
const MAY_APPLY = ['helm', 'kubectl-client-side-apply'];
/** Harmless to own. An empty list of managers would make the next apply conflict with everything. */
const NOTHING = { 'f:metadata': { 'f:annotations': { 'f:certrotor/unclaimed': {} } } };

/** As much of an object's managed fields as it takes to give up a claim. */
export interface Claim {
  readonly isApplied: boolean;
  /** Undefined when certrotor claims nothing. */
  readonly release: PatchOperation | undefined;
}

export function claimIn({ managedFields = [] }: Metadata): Claim {
  const entries = managedFields.filter(({ subresource }) => !subresource);
  const isApplied = entries.some(
    ({ manager = '', operation }) => operation === 'Apply' || MAY_APPLY.includes(manager),
  );
  const own = entries.find(({ manager }) => manager === FIELD_MANAGER);
  if (!own) return { isApplied, release: undefined };
  const path = `/metadata/managedFields/${managedFields.indexOf(own)}`;
  return {
    isApplied,
    release:
      managedFields.length > 1
        ? { op: 'remove', path }
        : { op: 'replace', path: `${path}/fieldsV1`, value: NOTHING },
  };
}

export async function releaseClaim(
  api: KubeApi,
  resource: Resource<unknown>,
  { namespace, name, resourceVersion }: Pick<Metadata, 'namespace' | 'name' | 'resourceVersion'>,
  { release }: Claim,
): Promise<void> {
  if (release) await api.patch(resource, { namespace, name, resourceVersion }, [release]);
}
