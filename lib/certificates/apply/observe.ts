import { namespaceMissing } from '../../job/failure.js';
import { KubeError } from '../../kube/errors.js';
import { namespaceIsGone } from '../../kube/resources/core.js';
import { writerOf } from '../../kube/resources/metadata.js';
import { foreignOwner, likelyController } from '../../kube/resources/ownership.js';
import { type Secret, SECRETS, secretText } from '../../kube/resources/secrets.js';
import { objectName, type TargetObject } from '../../servers/kinds.js';
import { type ReadWorkload, readWorkloads } from './restart.js';
import type { SigningRequest } from '../../issuers/issuer.js';
import { readContents } from '../plan/facts/layout.js';
import type { RotationRecord } from '../record/record.js';
import type { ServingSecret, Snapshot } from '../plan/snapshot.js';
import type { CertificateSpec } from '../spec.js';
import { type CertificateRun, timeIn } from '../run.js';
import { type Server, serverOf } from './attribution.js';
import { crossCheck, GRANT } from '../observe/cross-checks.js';
import { type Inventory, isKnown, refresh } from '../../servers/inventory.js';
import { decodeMark } from '../observe/mark-format.js';
import { decodeRecord, recordLocation, recordObject, wasRestored } from '../record/format.js';
import { relevantObjects, selectCallers } from '../observe/select-callers.js';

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

/**
 * Reads the Secret and then the record, after the targets that the inventory already has. The
 * order matters. Trust flows from the record to the Secret to the targets, so each thing read is
 * at least as new as what it will be used to write, and that write's resourceVersion does the rest.
 */
export async function observe(
  run: CertificateRun,
  inventory: Inventory,
  spec: CertificateSpec,
): Promise<Observation> {
  const { api, neighbours } = run;
  const { namespace } = spec.secret;
  const secret = await api.get(SECRETS, spec.secret).catch(async (error: unknown) => {
    // Without the namespace, its Role is missing too.
    const forbidden = error instanceof KubeError && error.code === 'Forbidden';
    throw forbidden && (await namespaceIsGone(api, namespace))
      ? namespaceMissing(namespace)
      : error;
  });
  const recordSecret = await api.get(SECRETS, recordLocation(spec));
  if (!(secret && recordSecret) && (await namespaceIsGone(api, namespace)))
    throw namespaceMissing(namespace);

  const record = recordSecret && decodeRecord(secretText(recordSecret), recordObject(spec));
  const serving = secret && toServing(secret, record, spec);
  const server = serverOf(spec, serving, record);

  // Only the leaf tells which of the CRDs that were not downloaded depend on it.
  const outlines = relevantObjects(inventory, spec, server).filter((target) => {
    const id = objectName(target);
    return (
      inventory.objects.has(id) &&
      !isKnown(inventory.objects.get(id)) &&
      !inventory.unreadable.has(id)
    );
  });
  if (outlines.length > 0) {
    await refresh(api, inventory, outlines);
    return observe(run, inventory, spec);
  }

  const selection = selectCallers(inventory, {
    spec,
    server,
    neighbours,
    now: timeIn(run).now,
  });
  const callers = [...selection.targets, ...selection.unlisted];
  const { warnings, ...checked } = await crossCheck(
    api,
    spec,
    callers,
    server,
    record !== undefined,
  );
  const workloads =
    record?.restartOwed && spec.mode === 'manage' ? await readWorkloads(api, spec) : undefined;
  const request = await readRequest(run, spec, record);
  const restore =
    record && wasRestored(recordSecret.metadata)
      ? recordSecret.metadata.resourceVersion
      : undefined;
  const { providersForbidden } = inventory;
  return {
    workloads: workloads ?? [],
    snapshot: {
      ...selection,
      ...checked,
      providersUnseen: providersForbidden !== undefined,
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
      ...warnings,
    ],
  };
}

/**
 * Reads everything anew. Undefined if the Secret changed meanwhile: beside a newer record, it would
 * look as if someone had undone another run's switch.
 */
export async function observeAgain(
  run: CertificateRun,
  inventory: Inventory,
  spec: CertificateSpec,
  server: Server | undefined,
): Promise<Observation | undefined> {
  const { api } = run;
  await refresh(api, inventory, relevantObjects(inventory, spec, server));
  const observation = await observe(run, inventory, spec);
  const secret = await api.get(SECRETS, spec.secret);
  return secret?.metadata.resourceVersion === observation.secret?.metadata.resourceVersion
    ? observation
    : undefined;
}

function toServing(
  secret: Secret,
  record: RotationRecord | undefined,
  spec: CertificateSpec,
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
    mark: decodeMark(spec, metadata.annotations),
    get writer() {
      const { cert, ca } = readContents({ type, data }, spec, record?.layout).layout;
      const writers = [cert, ca].map((entry) => writerOf(metadata, ['f:data', `f:${entry}`]));
      return writers.find((each) => each && !each.guessed) ?? writers[0];
    },
  };
}

async function readRequest(
  run: CertificateRun,
  { issuer }: CertificateSpec,
  record: RotationRecord | undefined,
): Promise<SigningRequest | undefined> {
  const order = record?.order;
  return order && !order.chain && issuer?.deferred ? issuer.answer(order.key, run) : undefined;
}
