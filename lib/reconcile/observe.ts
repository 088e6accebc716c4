import type { KubeApi } from '../kube/api.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import { writerOf } from '../kube/metadata.js';
import { namespaceIsGone } from '../kube/namespaces.js';
import { foreignOwner, likelyController } from '../kube/ownership.js';
import { type Secret, SECRETS, secretText } from '../kube/secrets.js';
import { SERVICES } from '../kube/services.js';
import { objectName, type TargetObject } from '../kube/targets.js';
import { readContents } from '../rotation/layout.js';
import type { NamespacedName, Policy } from '../rotation/policy.js';
import type { RotationRecord } from '../rotation/record.js';
import type { ServingSecret, Snapshot } from '../rotation/snapshot.js';
import { namespaceMissing } from './halt.js';
import { type Inventory, isKnown, refresh } from './inventory.js';
import { decodeMark } from './mark-format.js';
import { readRequest } from './ordering.js';
import { decodeRecord, wasRestored } from './record-format.js';
import { recordLocation, recordObject } from './record-location.js';
import { type ReadWorkload, readWorkloads } from './restart.js';
import { type Run, timeIn } from './run.js';
import {
  relevantObjects,
  selectCallers,
  type Selection,
  type Server,
  serverOf,
} from './select-callers.js';

export const PAUSED = 'certrotor/paused';

/** A snapshot, and the revisions that any write decided from it must rest on. */
export interface Observation {
  readonly snapshot: Snapshot;
  readonly objects: ReadonlyMap<string, TargetObject>;
  readonly secret: Secret | undefined;
  readonly recordSecret: Secret | undefined;
  readonly workloads: readonly ReadWorkload[];
  readonly server: Server;
  /** The checks that were left out for want of a right. */
  readonly warnings: readonly string[];
}

type Reader = Pick<Run, 'api' | 'clock' | 'neighbours'>;

const GRANT = 'Apply the output of certrotor manifests.';

/**
 * Reads the Secret and then the record, after the targets that the inventory already has. The
 * order matters. Trust flows from the record to the Secret to the targets, so each thing read is
 * at least as new as what it will be used to write, and that write's resourceVersion does the rest.
 */
export async function observe(
  reader: Reader,
  inventory: Inventory,
  policy: Policy,
): Promise<Observation> {
  const { api, neighbours } = reader;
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
  const serving = secret && toServing(secret, record, policy);
  const server = serverOf(serving, record, policy);

  // Only the leaf tells which of the CRDs that were not downloaded depend on it.
  const outlines = relevantObjects(inventory, policy, server).filter((target) => {
    const id = objectName(target);
    return (
      inventory.objects.has(id) &&
      !isKnown(inventory.objects.get(id)) &&
      !inventory.unreadable.has(id)
    );
  });
  if (outlines.length > 0) {
    await refresh(api, inventory, outlines);
    return observe(reader, inventory, policy);
  }

  const selection = selectCallers(inventory, policy, server, timeIn(reader).now, neighbours);
  const services = mayBeGone(selection, server)
    ? await findMissing(api, policy.services)
    : undefined;
  const workloads =
    record?.restartOwed && policy.mode === 'manage' ? await readWorkloads(api, policy) : undefined;
  const request = await readRequest(api, policy, record);
  const restore =
    record && wasRestored(record, recordSecret.metadata)
      ? recordSecret.metadata.resourceVersion
      : undefined;
  const { providersForbidden } = inventory;
  const missingServices = services instanceof KubeError ? undefined : services;
  return {
    workloads: workloads ?? [],
    snapshot: {
      ...selection,
      missingServices,
      secret: serving,
      record,
      restore,
      workloads,
      request,
    },
    objects: inventory.objects,
    secret,
    recordSecret,
    server,
    warnings: [
      ...(providersForbidden
        ? [`Unlisted Gatekeeper Providers were not checked: ${providersForbidden}. ${GRANT}`]
        : []),
      ...(services instanceof KubeError
        ? [
            `Whether the product is installed was judged by its callers alone: ${services.message}. ${GRANT}`,
          ]
        : []),
    ],
  };
}

/** An uninstall takes the Secret or the webhooks along, and leaves the CRDs. A healthy sweep does not ask. */
function mayBeGone({ targets, unlisted }: Selection, { chains: [chain] }: Server): boolean {
  const callers = [...targets, ...unlisted];
  return (
    !chain?.length || callers.every(({ object }) => object.startsWith('CustomResourceDefinition/'))
  );
}

async function findMissing(
  api: KubeApi,
  services: readonly NamespacedName[],
): Promise<NamespacedName[] | KubeError> {
  try {
    const found = await Promise.all(services.map((at) => api.get(SERVICES, at)));
    return services.filter((_, index) => !found[index] || found[index].metadata.deletionTimestamp);
  } catch (error) {
    const failure = requestFailure(error);
    if (failure.code !== 'Forbidden') throw failure;
    return failure;
  }
}

/**
 * Reads everything anew. Undefined if the Secret changed meanwhile: beside a newer record, it would
 * look as if someone had undone another run's switch.
 */
export async function observeAgain(
  reader: Reader,
  inventory: Inventory,
  policy: Policy,
  server: Server | undefined,
): Promise<Observation | undefined> {
  const { api } = reader;
  await refresh(api, inventory, relevantObjects(inventory, policy, server));
  const observation = await observe(reader, inventory, policy);
  const secret = await api.get(SECRETS, policy.secret);
  return secret?.metadata.resourceVersion === observation.secret?.metadata.resourceVersion
    ? observation
    : undefined;
}

function toServing(
  secret: Secret,
  record: RotationRecord | undefined,
  policy: Policy,
): ServingSecret {
  const { metadata, type } = secret;
  const data = secretText(secret);
  return {
    type,
    data,
    immutable: secret.immutable ?? false,
    paused: metadata.annotations?.[PAUSED] === 'true',
    owner: foreignOwner(metadata.annotations),
    controller: likelyController(metadata),
    mark: decodeMark(policy, metadata.annotations),
    get writer() {
      const { cert, ca } = readContents({ type, data }, policy, record?.layout).layout;
      const writers = [cert, ca].map((entry) => writerOf(metadata, ['f:data', `f:${entry}`]));
      return writers.find((each) => each && !each.guessed) ?? writers[0];
    },
  };
}
