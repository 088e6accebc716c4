// Whether one entry with a caBundle depends on a certificate. The configuration says which may be
// written. The Secret says which it serves.

import { isIP } from 'node:net';
import { idOf } from '../../kube/api.js';
import { fromBase64 } from '../../kube/resources/secrets.js';
import type { Bundle } from '../../pki/bundle.js';
import { isExpired, keyIdsIn } from '../../pki/certificate.js';
import { allowsServerAuth, paths } from '../../pki/chain.js';
import { canonicalIp, covers, type Names, NO_NAMES } from '../../pki/names.js';
import { isOurs } from '../../pki/spec.js';
import { type Caller, callersOf, namesOf } from '../../servers/caller.js';
import { blindSpotsOf, type Inventory, isWhole } from '../../servers/inventory.js';
import { type CallerObject, type ObjectKey, objectName } from '../../servers/kinds.js';
import { mayUsePublicRoots } from '../../servers/tls.js';
import { oncePer } from '../../util/memo.js';
import { confinedNames } from '../plan/facts/confinement.js';
import { readContents } from '../plan/facts/layout.js';
import type { Snapshot, StoredSecret } from '../plan/snapshot.js';
import { decodeMark, markKeyOf } from '../record/mark.js';
import { type RotationRecord, trust } from '../record/record.js';
import { callsService, type CertificateSpec, isNamedBy, keeps, usualDnsNames } from '../spec.js';

/** What the configuration, the Secret and the record tell of a server. */
export interface Identity {
  /** The leaf in the Secret and the last good one, each with its intermediates. */
  readonly chains: readonly Bundle[];
  /** Of the CAs that it has, or has had. */
  readonly keyIds: readonly string[];
  readonly configuredNames: Names;
  /** Those, and the names of its leaves. */
  readonly names: Names;
}

/** What tells a server's callers from all others. */
export type Traits = Pick<Identity, 'names' | 'keyIds'>;

/** Without repeats, to be kept. */
export function traitsOf({ names: { dns, ip }, keyIds }: Identity): Traits {
  const names = { ...NO_NAMES, dns: [...new Set(dns)], ip: [...new Set(ip)] };
  return { names, keyIds: [...new Set(keyIds)] };
}

export function identityOf(
  spec: CertificateSpec,
  secret?: Pick<StoredSecret, 'type' | 'data'>,
  record?: RotationRecord,
): Identity {
  const { chain, caEntry } = readContents(secret, spec, record?.layout);
  const recorded = record ? trust(record) : [];
  const configuredNames = spec.ca.nameConstraints
    ? confinedNames(spec)
    : { ...NO_NAMES, dns: usualDnsNames(spec), ip: spec.ipAddresses.map(canonicalIp) };
  const all = [configuredNames, ...[chain[0], record?.leaf].flatMap((leaf) => leaf?.names ?? [])];
  return {
    chains: [chain, record?.leaf ? [record.leaf, ...recorded] : []],
    keyIds: [
      ...[...recorded, ...(caEntry?.certificates ?? [])].map(({ keyId }) => keyId),
      ...(record ? [...record.formerKeys, ...record.retiredKeys] : []),
    ],
    configuredNames,
    names: { ...NO_NAMES, dns: all.flatMap(({ dns }) => dns), ip: all.flatMap(({ ip }) => ip) },
  };
}

/**
 * `elsewhere`: it dials one of the server's names, but seems to reach another server. `stray`: it
 * seems meant for this server, and calls another Service.
 */
type Role = 'target' | 'unlisted' | 'elsewhere' | 'stray' | 'unrelated';

function trustsServer({ bundle: { certificates } }: Caller, { chains, keyIds }: Identity): boolean {
  return (
    certificates.some(({ keyId }) => keyIds.includes(keyId)) ||
    chains.some((chain) => paths(chain, certificates).length > 0)
  );
}

/** Whether it fails, whichever server it is meant for. */
function trustsNothing(caller: Caller, now: number): boolean {
  const { text, certificates } = caller.bundle;
  if (certificates.length > 0) return certificates.every((ca) => isExpired(ca, now));
  return text.trim() === '' && !mayUsePublicRoots(caller);
}

/** Many servers may answer under an address or a wildcard, each with a certificate of its own. */
function isOnlyServerAt(host: string, { names }: Identity): boolean {
  return host !== 'localhost' && names.dns.some((name) => name.toLowerCase() === host);
}

/** It has no server's leaf, as with a CA or a client, and another certificate is for that host. */
function hasBetterMatch(
  { chains }: Identity,
  others: readonly CertificateSpec[],
  host: string,
): boolean {
  return (
    others.some(({ dnsNames }) => covers({ ...NO_NAMES, dns: dnsNames }, host)) &&
    !chains.some(([leaf]) => leaf && !leaf.isCa && allowsServerAuth(leaf))
  );
}

export interface Attribution {
  readonly spec: CertificateSpec;
  readonly server: Identity;
  /** The certificates of the cluster, one of which may account for a caller. */
  readonly neighbours: readonly CertificateSpec[];
  readonly now: number;
}

/** An object that is listed whole may also have URL entries for other servers. */
function roleOfKept(caller: Caller, { spec, server, now }: Attribution): Role {
  const { host, source } = caller;
  const isLikelier = (other: Caller): boolean =>
    other.host !== host && keeps(spec, other) && covers(server.names, other.host);
  const isMeant =
    callsService(host, spec) ||
    covers(server.configuredNames, host) ||
    !callersOf(source).some(isLikelier) ||
    spec.targets.some((target) => target.webhook !== undefined && isNamedBy(target, caller)) ||
    trustsServer(caller, server) ||
    trustsNothing(caller, now);
  if (isMeant) return covers(server.names, host) ? 'target' : 'unlisted';
  return isOnlyServerAt(host, server) ? 'unlisted' : 'elsewhere';
}

/** `targets` names it, or an object of which nothing else calls the Service. */
function isListedInVain(caller: Caller, spec: CertificateSpec): boolean {
  return spec.targets.some(
    (target) =>
      isNamedBy(target, caller) &&
      !callersOf(caller.source).some((other) => isNamedBy(target, other) && keeps(spec, other)),
  );
}

/** `isRead`: its object is among those that are read again before a write. */
function roleOf(caller: Caller, question: Attribution, isRead = true): Role {
  const { spec, server, neighbours, now } = question;
  const { host, service } = caller;
  const isExact = spec.targetMatch === 'exact';
  if (keeps(spec, caller)) return isExact ? 'target' : roleOfKept(caller, question);

  const keepers = neighbours.filter((other) => other.name !== spec.name && keeps(other, caller));
  if (spec.exactLeaf && hasBetterMatch(server, keepers, host)) return 'unrelated';
  const isNamed = covers(server.names, host) || callsService(host, spec);
  if (isNamed && trustsServer(caller, server)) return 'unlisted';
  // Anyone can name any host in a Certificate, and must not learn of its callers by that.
  const isOutsider =
    isExact && (spec.purpose === 'ca' || service?.namespace !== spec.secret.namespace);
  if (keepers.length > 0 || isOutsider) return 'unrelated';
  if (isNamed)
    return isOnlyServerAt(host, server) || trustsNothing(caller, now) ? 'unlisted' : 'elsewhere';

  // It has been pointed at another Service, and still has only the CAs of this one.
  const { certificates } = caller.bundle;
  const hasItsCas =
    certificates.length > 0 && certificates.every(({ keyId }) => server.keyIds.includes(keyId));
  if (hasItsCas && certificates.some(isOurs) && isRead) return 'unlisted';
  const isItsOwn = hasItsCas && spec.names === 'configured' && !spec.issuer;
  return isItsOwn || isListedInVain(caller, spec) ? 'stray' : 'unrelated';
}

/** What follows the first label, which any name that covers a host has in common with it. */
function domainOf(host: string): string {
  return isIP(host) ? '' : host.toLowerCase().replace(/^[^.]+\.(?=.)|\.+$/g, '');
}

const domainsOf = oncePer((object: CallerObject) =>
  callersOf(object).map(({ host }) => domainOf(host)),
);
const keyIdsOf = oncePer(({ clients }: CallerObject) =>
  clients.flatMap(({ caBundle }) => keyIdsIn(fromBase64(caBundle))),
);

/** It is asked of every object for every certificate, so the cheap tests come first. */
function relevanceTo(spec: CertificateSpec, { names }: Traits): (object: CallerObject) => boolean {
  const domains = new Set(['', ...[...names.dns, ...usualDnsNames(spec)].map(domainOf)]);
  const mark = markKeyOf(spec);
  const mayCall = ({ host }: Caller): boolean => covers(names, host) || callsService(host, spec);
  return (object) => {
    const { annotations } = object.metadata;
    return (
      (domainsOf(object).some((each) => domains.has(each)) && callersOf(object).some(mayCall)) ||
      (annotations?.[mark] !== undefined && decodeMark(spec, annotations) !== undefined)
    );
  };
}

const relevanceByConfiguration = oncePer((spec: CertificateSpec) =>
  relevanceTo(spec, identityOf(spec)),
);

/** Whether the configuration alone shows that this object has to do with the certificate. */
export function isConcerned(spec: CertificateSpec, key: ObjectKey, object?: CallerObject): boolean {
  return (
    spec.targets.some(({ kind, name }) => name === key.name && kind === key.kind) ||
    (object !== undefined && relevanceByConfiguration(spec)(object))
  );
}

/** The objects that have to be read to judge this certificate. */
export function relevantObjects(
  { objects }: Inventory,
  spec: CertificateSpec,
  server?: Traits,
): ObjectKey[] {
  const isRelevant = server ? relevanceTo(spec, server) : relevanceByConfiguration(spec);
  return [...spec.targets, ...[...objects.values()].filter(isRelevant)];
}

/** All that its callers are chosen from: the relevant objects, and those with one of its own CAs. */
export function relatedObjects(
  inventory: Inventory,
  spec: CertificateSpec,
  server: Traits,
  relevant = relevantObjects(inventory, spec, server),
): CallerObject[] {
  const { objects } = inventory;
  const hasOwnCa = spec.names === 'configured' && !spec.issuer;
  const trusting = (hasOwnCa ? [...objects.values()] : []).filter((object) =>
    keyIdsOf(object).some((keyId) => server.keyIds.includes(keyId)),
  );
  const present = relevant.flatMap((key) => objects.get(objectName(key)) ?? []);
  return [...new Set([...present, ...trusting])];
}

export interface Selection extends Pick<
  Snapshot,
  'targets' | 'unlisted' | 'sawEveryTarget' | 'blindSpots' | 'passedOver' | 'nearby'
> {
  /** They call its Services, and accept any certificate. */
  readonly unverified: readonly Caller[];
  readonly strays: readonly Caller[];
  readonly related: readonly CallerObject[];
}

/** The callers of one certificate, out of everything in the cluster that has a caBundle. */
export function selectCallers(inventory: Inventory, question: Attribution): Selection {
  const { spec, server } = question;
  const found: Record<Role, Caller[]> = {
    target: [],
    unlisted: [],
    elsewhere: [],
    stray: [],
    unrelated: [],
  };
  const unverified: Caller[] = [];
  const passedOver: string[] = [];
  const unreadable: string[] = [];

  const keys = relevantObjects(inventory, spec, server);
  const relevant = new Set(keys.map(objectName));
  for (const id of relevant) {
    const object = inventory.objects.get(id);
    const failure = inventory.unreadable.get(id);
    if (failure) unreadable.push(failure.message);
    else if (!object) passedOver.push(`${id} does not exist`);
    if (failure || !object) continue;

    const callers = callersOf(object);
    for (const target of spec.targets.filter((each) => objectName(each) === id))
      if (!callers.some((caller) => isNamedBy(target, caller) && keeps(spec, caller)))
        passedOver.push(
          `${id} has no entry ${target.webhook ? `${target.webhook} ` : ''}for this service`,
        );
    for (const caller of callers.filter(({ host }) => host !== '')) {
      if (!caller.skipsVerify) found[roleOf(caller, question)].push(caller);
      else if (keeps(spec, caller) || callsService(caller.host, spec)) unverified.push(caller);
    }
  }

  const related = relatedObjects(inventory, spec, server, keys);
  const rest = related
    .flatMap(callersOf)
    .filter(({ object, host }) => host !== '' && !relevant.has(object));
  found.stray.push(...rest.filter((caller) => roleOf(caller, question, false) === 'stray'));

  if (unverified.length > 0)
    passedOver.push(`${namesOf(unverified)} has insecureSkipTLSVerify, and so takes no caBundle`);
  if (found.elsewhere.length > 0)
    passedOver.push(`${namesOf(found.elsewhere)}, whose caBundle is for another server`);
  const blindSpots = [...blindSpotsOf(inventory), ...unreadable];
  const hasList = spec.targets.length > 0 && spec.names === 'configured';
  return {
    targets: found.target,
    unlisted: found.unlisted,
    unverified,
    strays: found.stray,
    related,
    passedOver,
    blindSpots,
    nearby: found.target.length > 0 ? [] : nearby(inventory, spec),
    sawEveryTarget: (hasList ? unreadable : blindSpots).length === 0,
  };
}

function nearby(inventory: Inventory, spec: CertificateSpec): string[] {
  const namespaces = [spec.secret, ...spec.services].map(({ namespace }) => namespace);
  const isNear = ({ clients }: CallerObject): boolean =>
    clients.some(({ service }) => service && namespaces.includes(service.namespace));
  return [...inventory.objects.values()]
    .filter(isNear)
    .flatMap(callersOf)
    .flatMap(({ service, host }) =>
      service && namespaces.includes(service.namespace) && !callsService(host, spec)
        ? idOf(service)
        : [],
    );
}

/** Those that are named in `targets`, and that the lists did not give whole. */
export function unreadTargets(
  { objects }: Inventory,
  specs: readonly CertificateSpec[],
): ObjectKey[] {
  return specs
    .flatMap(({ targets }) => targets)
    .filter((target) => !isWhole(objects.get(objectName(target))));
}
