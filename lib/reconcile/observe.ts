import type { KubeApi } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { otherWriter } from '../kube/metadata.js';
import { namespaceIsGone } from '../kube/namespaces.js';
import { foreignOwner } from '../kube/ownership.js';
import { type Secret, SECRETS, secretText } from '../kube/secrets.js';
import type { TargetObject } from '../kube/targets.js';
import type { Policy } from '../rotation/policy.js';
import type { ServingSecret, Snapshot } from '../rotation/snapshot.js';
import { namespaceMissing } from './halt.js';
import { type Inventory, refresh } from './inventory.js';
import { readRequest } from './ordering.js';
import { decodeRecord } from './record-format.js';
import { recordLocation, recordObject } from './record-location.js';
import { type ReadWorkload, readWorkloads } from './restart.js';
import { relevantObjects, selectTargets } from './select-targets.js';

export const PAUSED = 'certrotor/paused';

/** A snapshot, and the revisions that any write decided from it must rest on. */
export interface Observation {
  readonly snapshot: Snapshot;
  readonly objects: ReadonlyMap<string, TargetObject>;
  readonly secret: Secret | undefined;
  readonly recordSecret: Secret | undefined;
  readonly workloads: readonly ReadWorkload[];
}

/**
 * Reads the Secret and then the record, after the targets that the inventory already has. The
 * order matters. Trust flows from the record to the Secret to the targets, so each thing read is
 * at least as new as what it will be used to write, and that write's resourceVersion does the rest.
 */
export async function observe(
  api: KubeApi,
  inventory: Inventory,
  policy: Policy,
): Promise<Observation> {
  const selection = selectTargets(inventory, policy);
  const { namespace } = policy.secret;
  const secret = await api.get(SECRETS, policy.secret).catch(async (error: unknown) => {
    // Without the namespace, its Role is missing too.
    const forbidden = error instanceof KubeError && error.code === 'Forbidden';
    throw forbidden && (await namespaceIsGone(api, namespace))
      ? namespaceMissing(namespace)
      : error;
  });
  const recordSecret = await api.get(SECRETS, recordLocation(policy));
  if (!(secret && recordSecret) && (await namespaceIsGone(api, namespace)))
    throw namespaceMissing(namespace);

  const record = recordSecret && decodeRecord(secretText(recordSecret), recordObject(policy));
  const workloads =
    record?.restartOwed && policy.mode === 'manage' ? await readWorkloads(api, policy) : undefined;
  const request = await readRequest(api, policy, record);
  return {
    workloads: workloads ?? [],
    snapshot: { ...selection, secret: secret && serving(secret), record, workloads, request },
    objects: inventory.objects,
    secret,
    recordSecret,
  };
}

/**
 * Reads everything anew. Undefined if the Secret changed meanwhile: beside a newer record, it would
 * look as if someone had undone another run's switch.
 */
export async function observeAgain(
  api: KubeApi,
  inventory: Inventory,
  policy: Policy,
): Promise<Observation | undefined> {
  await refresh(api, inventory, relevantObjects(inventory, policy));
  const observation = await observe(api, inventory, policy);
  const secret = await api.get(SECRETS, policy.secret);
  return secret?.metadata.resourceVersion === observation.secret?.metadata.resourceVersion
    ? observation
    : undefined;
}

function serving(secret: Secret): ServingSecret {
  return {
    type: secret.type,
    immutable: secret.immutable ?? false,
    paused: secret.metadata.annotations?.[PAUSED] === 'true',
    owner: foreignOwner(secret.metadata.annotations),
    data: secretText(secret),
    writer: otherWriter(secret.metadata, ['f:data'], []),
  };
}
