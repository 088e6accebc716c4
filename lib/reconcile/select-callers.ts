// Which of a cluster's callers concern one certificate. The configuration says which may be written.
// The Secret says which depend on it.

import { isIP } from 'node:net';
import { fromBase64 } from '../kube/secrets.js';
import {
  hostOf,
  objectName,
  type Slot,
  type TargetObject,
  type TargetRef,
} from '../kube/targets.js';
import { type Bundle, type FoundBundle, readBundle } from '../pki/bundle.js';
import { isExpired } from '../pki/certificate.js';
import { paths } from '../pki/chain.js';
import { canonicalIp, covers, type Names, NO_NAMES } from '../pki/names.js';
import { namesOf } from '../rotation/callers.js';
import { confinedNames } from '../rotation/confinement.js';
import { readContents } from '../rotation/layout.js';
import { type Policy, type TargetName, usualDnsNames } from '../rotation/policy.js';
import { type RotationRecord, trust } from '../rotation/record.js';
import type { Caller, ServingSecret, Snapshot } from '../rotation/snapshot.js';
import type { Inventory } from './inventory.js';
import { decodeMark } from './mark-format.js';

export type Selection = Pick<
  Snapshot,
  'targets' | 'unlisted' | 'sawEveryTarget' | 'blindSpots' | 'passedOver' | 'nearby'
>;

/** What the Secret and the record tell of a server. */
export interface Server {
  /** The leaf in the Secret and the last good one, each with its intermediates. */
  readonly chains: readonly Bundle[];
  /** Of the CAs that it has, or has had. */
  readonly keyIds: readonly string[];
}

const UNKNOWN_SERVER: Server = { chains: [], keyIds: [] };

export function serverOf(
  secret: Pick<ServingSecret, 'type' | 'data'> | undefined,
  record: RotationRecord | undefined,
  policy: Policy,
): Server {
  const { chain, caEntry } = readContents(secret, policy, record?.layout);
  const recorded = record ? trust(record) : [];
  return {
    chains: [chain, record?.leaf ? [record.leaf, ...recorded] : []],
    keyIds: [
      ...[...recorded, ...(caEntry?.certificates ?? [])].map(({ keyId }) => keyId),
      ...(record ? [...record.formerKeys, ...record.retiredKeys] : []),
    ],
  };
}

/** By reference, or by a URL with one of its names in the cluster. */
export function callsService(slot: Slot, { services }: Policy): boolean {
  const host = hostOf(slot);
  return services.some(({ namespace, name }) =>
    ['', '.svc', '.svc.cluster.local'].some((suffix) => host === `${name}.${namespace}${suffix}`),
  );
}

/** The names that its leaves have, or will have. */
function coveredNames(policy: Policy, { chains }: Server): Names {
  const configured = policy.ca.nameConstraints
    ? confinedNames(policy)
    : { dns: usualDnsNames(policy), ip: policy.ipAddresses.map(canonicalIp) };
  const all = [configured, ...chains.flatMap(([leaf]) => leaf?.names ?? [])];
  return { ...NO_NAMES, dns: all.flatMap(({ dns }) => dns), ip: all.flatMap(({ ip }) => ip) };
}

function dials(slot: Slot, names: Names): boolean {
  const host = hostOf(slot);
  return host !== undefined && covers(names, host);
}

/** The objects that have to be read to judge this certificate. */
export function relevantObjects(
  { objects }: Inventory,
  policy: Policy,
  server = UNKNOWN_SERVER,
): TargetRef[] {
  const names = coveredNames(policy, server);
  const calling = [...objects.values()].filter(({ slots }) =>
    slots.some((slot) => dials(slot, names) || callsService(slot, policy)),
  );
  return [...policy.targets, ...calling];
}

function isNamedBy({ kind, name, webhook }: TargetName, object: TargetRef, slot: Slot): boolean {
  return (
    kind === object.kind &&
    name === object.name &&
    (webhook === undefined || webhook === slot.webhook)
  );
}

/** An entry that names another Service is never meant, however it was listed. */
function isConfigured(policy: Policy, object: TargetObject, slot: Slot): boolean {
  if (policy.targets.length === 0) return object.kind !== 'Provider' && callsService(slot, policy);
  return (
    policy.targets.some((target) => isNamedBy(target, object, slot)) &&
    (!slot.service || callsService(slot, policy))
  );
}

/** Many servers may answer under an address or a wildcard, each with a certificate of its own. */
function namesOneServer(host: string, { dns }: Names): boolean {
  return !isIP(host) && host !== 'localhost' && dns.some((name) => name.toLowerCase() === host);
}

function isSpent({ text, certificates }: FoundBundle, now: number): boolean {
  return certificates.length > 0
    ? certificates.every((ca) => isExpired(ca, now))
    : text.trim() === '';
}

/** `neighbours` are the other certificates of the cluster, which may account for a caller. */
export function selectCallers(
  inventory: Inventory,
  policy: Policy,
  server: Server,
  now: number,
  neighbours: readonly Policy[] = [],
): Selection {
  const targets: Caller[] = [];
  const unlisted: Caller[] = [];
  const passedOver: string[] = [];
  const unreadable: string[] = [];
  const names = coveredNames(policy, server);

  const trustsUs = ({ bundle: { certificates } }: Caller): boolean =>
    server.chains.some((chain) => paths(chain, certificates).length > 0) ||
    certificates.some(({ keyId }) => server.keyIds.includes(keyId));
  /** Its caBundle shows no other server behind that host. */
  const isOurs = (caller: Caller): boolean =>
    namesOneServer(caller.host, names) || isSpent(caller.bundle, now) || trustsUs(caller);
  const elsewhere = (caller: Caller): undefined =>
    void passedOver.push(
      `${namesOf([caller])} dials ${caller.host}, and its caBundle is for another server`,
    );

  function place(object: TargetObject, slot: Slot, caller: Caller): Caller[] | undefined {
    const covered = covers(names, caller.host);
    if (isConfigured(policy, object, slot)) {
      // An object that is listed whole may also have URL entries for other servers.
      const alone = object.slots.filter((each) => isConfigured(policy, object, each)).length === 1;
      const isMeant =
        alone ||
        callsService(slot, policy) ||
        isOurs(caller) ||
        policy.targets.some(
          (target) => target.webhook !== undefined && isNamedBy(target, object, slot),
        );
      if (!isMeant) return elsewhere(caller);
      return covered ? targets : unlisted;
    }
    if (!covered && !callsService(slot, policy)) return undefined;
    if (trustsUs(caller)) return unlisted;
    const accountedFor = neighbours.some(
      (other) => other.name !== policy.name && isConfigured(other, object, slot),
    );
    if (accountedFor) return undefined;
    return isOurs(caller) ? unlisted : elsewhere(caller);
  }

  for (const id of new Set(relevantObjects(inventory, policy, server).map(objectName))) {
    const object = inventory.objects.get(id);
    const failure = inventory.unreadable.get(id);
    if (failure) unreadable.push(failure);
    else if (!object) passedOver.push(`${id} does not exist`);
    if (failure || !object) continue;

    for (const target of policy.targets.filter((each) => objectName(each) === id)) {
      if (
        !object.slots.some(
          (slot) => isNamedBy(target, object, slot) && isConfigured(policy, object, slot),
        )
      )
        passedOver.push(
          `${id} has no entry ${target.webhook ? `${target.webhook} ` : ''}for this service`,
        );
    }
    for (const slot of object.slots) {
      const host = hostOf(slot);
      if (host !== undefined && !slot.inert) {
        const caller = toCaller(policy, object, slot, host);
        place(object, slot, caller)?.push(caller);
      } else if (slot.inert && (isConfigured(policy, object, slot) || callsService(slot, policy))) {
        passedOver.push(`${id} ${slot.inert}`);
      }
    }
  }

  const blindSpots = [...inventory.unlistable.values(), ...unreadable];
  return {
    targets,
    unlisted,
    passedOver,
    blindSpots,
    nearby: targets.length > 0 ? [] : nearby(inventory, policy),
    sawEveryTarget: (policy.targets.length > 0 ? unreadable : blindSpots).length === 0,
  };
}

function nearby({ objects }: Inventory, policy: Policy): string[] {
  const namespaces = [policy.secret, ...policy.services].map(({ namespace }) => namespace);
  return [...objects.values()]
    .flatMap(({ slots }) => slots.filter((slot) => !callsService(slot, policy)))
    .flatMap(({ service }) =>
      service && namespaces.includes(service.namespace)
        ? `${service.namespace}/${service.name}`
        : [],
    );
}

function toCaller(policy: Policy, object: TargetObject, slot: Slot, host: string): Caller {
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
    stamp: `${object.uid} ${mark?.at ?? ''}`,
    owner: object.owner,
    controller: object.controller,
  };
}
