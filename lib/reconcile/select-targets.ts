import { fromBase64 } from '../kube/secrets.js';
import { objectName, type Slot, type TargetObject, type TargetRef } from '../kube/targets.js';
import { type FoundBundle, readBundle } from '../pki/bundle.js';
import { canonicalIp, covers, NO_NAMES } from '../pki/names.js';
import { type Policy, type TargetName, usualDnsNames } from '../rotation/policy.js';
import type { Entry, Snapshot } from '../rotation/snapshot.js';
import type { Inventory } from './inventory.js';

export type Selection = Pick<
  Snapshot,
  'targets' | 'unlisted' | 'sawEveryTarget' | 'blindSpots' | 'passedOver'
>;

export function callsService({ service }: Slot, { services }: Policy): boolean {
  return services.some(
    ({ namespace, name }) => service?.namespace === namespace && service.name === name,
  );
}

function callsOurHost({ url }: Slot, policy: Policy): boolean {
  if (!url || !URL.canParse(url)) return false;
  const names = {
    ...NO_NAMES,
    dns: usualDnsNames(policy),
    ip: policy.ipAddresses.map(canonicalIp),
  };
  return covers(names, new URL(url).hostname.replace(/^\[|\]$/g, ''));
}

/** An entry that names another service is never meant, however it was listed. */
function slotsMeantBy({ webhook }: TargetName, { slots }: TargetObject, policy: Policy): Slot[] {
  const named = slots.filter((slot) => webhook === undefined || slot.webhook === webhook);
  const ours = named.filter((slot) => callsService(slot, policy) || callsOurHost(slot, policy));
  return ours.length > 0 ? ours : named.filter(({ service }) => !service);
}

/** The objects that have to be read to judge this certificate. */
export function relevantObjects({ objects }: Inventory, policy: Policy): TargetRef[] {
  return [
    ...policy.targets,
    ...[...objects.values()].filter(({ slots }) =>
      slots.some((slot) => callsService(slot, policy)),
    ),
  ];
}

export function selectTargets(inventory: Inventory, policy: Policy): Selection {
  const targets: Entry[] = [];
  const unlisted: Entry[] = [];
  const passedOver: string[] = [];
  const unreadable: string[] = [];
  const isListed = policy.targets.length > 0;

  for (const id of new Set(relevantObjects(inventory, policy).map(objectName))) {
    const object = inventory.objects.get(id);
    const failure = inventory.unreadable.get(id);
    if (failure) unreadable.push(failure);
    else if (!object) passedOver.push(`${id} does not exist`);
    if (failure || !object) continue;

    const meant = policy.targets
      .filter((target) => objectName(target) === id)
      .flatMap((target) => {
        const slots = slotsMeantBy(target, object, policy);
        if (slots.length === 0)
          passedOver.push(
            `${id} has no entry ${target.webhook ? `${target.webhook} ` : ''}for this service`,
          );
        return slots;
      });
    for (const slot of object.slots.filter(
      (slot) => meant.includes(slot) || callsService(slot, policy),
    )) {
      if (slot.inert) passedOver.push(`${id} ${slot.inert}`);
      else (!isListed || meant.includes(slot) ? targets : unlisted).push(toEntry(object, slot));
    }
  }

  const blindSpots = [...inventory.unlistable.values(), ...unreadable];
  return {
    targets,
    unlisted,
    passedOver,
    blindSpots,
    sawEveryTarget: (isListed ? unreadable : blindSpots).length === 0,
  };
}

function toEntry(object: TargetObject, { path, caBundle, writer, service }: Slot): Entry {
  let bundle: FoundBundle | undefined;
  return {
    object: objectName(object),
    path,
    // Read when it is judged, along with the Secret and the record, so that their CA is parsed once.
    get bundle() {
      return (bundle ??= readBundle(fromBase64(caBundle)));
    },
    writer,
    stamp: object.stamp,
    owner: object.owner,
    port: service ? (service.port ?? 443) : undefined,
  };
}
