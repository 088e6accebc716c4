// The callers of one certificate, out of everything in the cluster that has a caBundle.

import { fromBase64 } from '../../kube/resources/secrets.js';
import {
  type CaBundleField,
  hostOf,
  objectName,
  type TargetObject,
  type TargetRef,
} from '../../servers/kinds.js';
import { type FoundBundle, readBundle } from '../../pki/bundle.js';
import { covers } from '../../pki/names.js';
import { namesOf } from '../plan/facts/callers.js';
import type { Caller, Snapshot } from '../plan/snapshot.js';
import type { CertificateSpec } from '../spec.js';
import {
  type AttributionContext,
  callsService,
  isConfigured,
  isNamedBy,
  type Role,
  roleOf,
  serverOf,
} from '../apply/attribution.js';
import type { Inventory } from '../../servers/inventory.js';
import { decodeMark } from './mark-format.js';

export type Selection = Pick<
  Snapshot,
  'targets' | 'unlisted' | 'sawEveryTarget' | 'blindSpots' | 'passedOver' | 'nearby'
>;

/** The objects that have to be read to judge this certificate. */
export function relevantObjects(
  { objects }: Inventory,
  spec: CertificateSpec,
  server = serverOf(spec),
): TargetRef[] {
  const mayCall = (field: CaBundleField): boolean =>
    covers(server.names, hostOf(field) ?? '') || callsService(field, spec);
  const calling = [...objects.values()].filter(
    ({ fields, annotations }) => fields.some(mayCall) || decodeMark(spec, annotations),
  );
  return [...spec.targets, ...calling];
}

/** Why an entry, or a whole target, verifies nothing of ours. */
function idleIn(object: TargetObject, spec: CertificateSpec): string[] {
  const id = objectName(object);
  const isMeant = (field: CaBundleField): boolean => isConfigured(spec, object, field);
  const empty = spec.targets.filter(
    (target) =>
      objectName(target) === id &&
      !object.fields.some((field) => isNamedBy(target, object, field) && isMeant(field)),
  );
  return [
    ...empty.map(
      ({ webhook }) => `${id} has no entry ${webhook ? `${webhook} ` : ''}for this service`,
    ),
    ...object.fields.flatMap((field) =>
      field.inert && (isMeant(field) || callsService(field, spec)) ? `${id} ${field.inert}` : [],
    ),
  ];
}

export function selectCallers(inventory: Inventory, question: AttributionContext): Selection {
  const { spec, server } = question;
  const found: Record<Role, Caller[]> = { target: [], unlisted: [], elsewhere: [], unrelated: [] };
  const passedOver: string[] = [];
  const unreadable: string[] = [];

  for (const id of new Set(relevantObjects(inventory, spec, server).map(objectName))) {
    const object = inventory.objects.get(id);
    const failure = inventory.unreadable.get(id);
    if (failure) unreadable.push(failure);
    else if (!object) passedOver.push(`${id} does not exist`);
    if (failure || !object) continue;

    passedOver.push(...idleIn(object, spec));
    for (const field of object.fields) {
      const host = hostOf(field);
      if (host === undefined || field.inert) continue;
      const caller = toCaller(spec, object, field, host);
      found[roleOf({ object, field, caller }, question)].push(caller);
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
    nearby: found.target.length > 0 ? [] : nearby(inventory, spec),
    sawEveryTarget: (spec.targets.length > 0 && !spec.found ? unreadable : blindSpots).length === 0,
  };
}

function nearby({ objects }: Inventory, spec: CertificateSpec): string[] {
  const namespaces = [spec.secret, ...spec.services].map(({ namespace }) => namespace);
  return [...objects.values()]
    .flatMap(({ fields }) => fields.filter((field) => !callsService(field, spec)))
    .flatMap(({ service }) =>
      service && namespaces.includes(service.namespace)
        ? `${service.namespace}/${service.name}`
        : [],
    );
}

function toCaller(
  spec: CertificateSpec,
  object: TargetObject,
  field: CaBundleField,
  host: string,
): Caller {
  const { path, webhook, caBundle, writer, service, guardsSecrets } = field;
  const mark = decodeMark(spec, object.annotations);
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
