// The callers of one certificate, out of everything in the cluster that has a caBundle.

import { fromBase64 } from '../../kube/resources/secrets.js';
import {
  type CaBundleField,
  hostOf,
  objectName,
  type TargetObject,
  type TargetRef,
} from '../../kube/resources/targets.js';
import { type FoundBundle, readBundle } from '../../pki/bundle.js';
import { covers } from '../../pki/names.js';
import { namesOf } from '../plan/facts/callers.js';
import type { Caller, Snapshot } from '../plan/snapshot.js';
import type { CertificateSpec } from '../plan/spec.js';
import {
  callsService,
  isConfigured,
  isNamedBy,
  type Question,
  type Role,
  roleOf,
  serverOf,
} from './attribution.js';
import type { Inventory } from './inventory.js';
import { decodeMark } from './mark-format.js';

export type Selection = Pick<
  Snapshot,
  'targets' | 'unlisted' | 'sawEveryTarget' | 'blindSpots' | 'passedOver' | 'nearby'
>;

/** The objects that have to be read to judge this certificate. */
export function relevantObjects(
  { objects }: Inventory,
  policy: CertificateSpec,
  server = serverOf(policy),
): TargetRef[] {
  const mayCall = (slot: CaBundleField): boolean =>
    covers(server.names, hostOf(slot) ?? '') || callsService(slot, policy);
  const calling = [...objects.values()].filter(
    ({ fields: slots, annotations }) => slots.some(mayCall) || decodeMark(policy, annotations),
  );
  return [...policy.targets, ...calling];
}

/** Why an entry, or a whole target, verifies nothing of ours. */
function idleIn(object: TargetObject, policy: CertificateSpec): string[] {
  const id = objectName(object);
  const isMeant = (slot: CaBundleField): boolean => isConfigured(policy, object, slot);
  const empty = policy.targets.filter(
    (target) =>
      objectName(target) === id &&
      !object.fields.some((slot) => isNamedBy(target, object, slot) && isMeant(slot)),
  );
  return [
    ...empty.map(
      ({ webhook }) => `${id} has no entry ${webhook ? `${webhook} ` : ''}for this service`,
    ),
    ...object.fields.flatMap((slot) =>
      slot.inert && (isMeant(slot) || callsService(slot, policy)) ? `${id} ${slot.inert}` : [],
    ),
  ];
}

export function selectCallers(inventory: Inventory, question: Question): Selection {
  const { policy, server } = question;
  const found: Record<Role, Caller[]> = { target: [], unlisted: [], elsewhere: [], unrelated: [] };
  const passedOver: string[] = [];
  const unreadable: string[] = [];

  for (const id of new Set(relevantObjects(inventory, policy, server).map(objectName))) {
    const object = inventory.objects.get(id);
    const failure = inventory.unreadable.get(id);
    if (failure) unreadable.push(failure);
    else if (!object) passedOver.push(`${id} does not exist`);
    if (failure || !object) continue;

    passedOver.push(...idleIn(object, policy));
    for (const slot of object.fields) {
      const host = hostOf(slot);
      if (host === undefined || slot.inert) continue;
      const caller = toCaller(policy, object, slot, host);
      found[roleOf({ object, slot, caller }, question)].push(caller);
    }
  }
  if (found.elsewhere.length > 0)
    passedOver.push(`${namesOf(found.elsewhere)}, whose caBundle is for another server`);

  const blindSpots = [...inventory.unlistable.values(), ...unreadable];
  return {
    targets: found.target,
    unlisted: found.unlisted,
    passedOver,
    blindSpots,
    nearby: found.target.length > 0 ? [] : nearby(inventory, policy),
    sawEveryTarget: (policy.targets.length > 0 ? unreadable : blindSpots).length === 0,
  };
}

function nearby({ objects }: Inventory, policy: CertificateSpec): string[] {
  const namespaces = [policy.secret, ...policy.services].map(({ namespace }) => namespace);
  return [...objects.values()]
    .flatMap(({ fields: slots }) => slots.filter((slot) => !callsService(slot, policy)))
    .flatMap(({ service }) =>
      service && namespaces.includes(service.namespace)
        ? `${service.namespace}/${service.name}`
        : [],
    );
}

function toCaller(
  policy: CertificateSpec,
  object: TargetObject,
  slot: CaBundleField,
  host: string,
): Caller {
  const { path, webhook, caBundle, writer, service, guardsSecrets } = slot;
  const mark = decodeMark(policy, object.annotations);
  let bundle: FoundBundle | undefined;
  return {
    object: objectName(object),
    path,
    webhook,
    host,
    service: service ?? undefined,
    port: service ? (service.port ?? 443) : undefined,
    // Read when it is judged, along with the Secret and the record, so that their CA is parsed once.
    get bundle() {
      return (bundle ??= readBundle(fromBase64(caBundle)));
    },
    guardsSecrets,
    writer,
    mark,
    stamp: `${object.uid} ${mark?.at ?? object.lastOwnWrite}`,
    managedStamp: `${object.uid} ${object.lastOwnWrite}`,
    owner: object.owner,
    controller: object.controller,
  };
}
