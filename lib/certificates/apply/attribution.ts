// Whether one entry with a caBundle depends on a certificate. The configuration says which may be
// written. The Secret says which it serves.

import { isIP } from 'node:net';
import {
  type CaBundleField,
  hostOf,
  type TargetObject,
  type TargetRef,
} from '../../servers/kinds.js';
import type { Bundle } from '../../pki/bundle.js';
import { isExpired } from '../../pki/certificate.js';
import { allowsServerAuth, paths } from '../../pki/chain.js';
import { canonicalIp, covers, type Names, NO_NAMES } from '../../pki/names.js';
import { isOurs } from '../../pki/spec.js';
import { confinedNames } from '../plan/facts/confinement.js';
import { readContents } from '../plan/facts/layout.js';
import { type RotationRecord, trust } from '../record/record.js';
import type { Caller, ServingSecret } from '../plan/snapshot.js';
import { type CertificateSpec, type TargetName, usualDnsNames } from '../spec.js';

/** What the configuration, the Secret and the record tell of a server. */
export interface Server {
  /** The leaf in the Secret and the last good one, each with its intermediates. */
  readonly chains: readonly Bundle[];
  /** Of the CAs that it has, or has had. */
  readonly keyIds: readonly string[];
  readonly configuredNames: Names;
  /** Those, and the names of its leaves. */
  readonly names: Names;
}

export function serverOf(
  spec: CertificateSpec,
  secret?: Pick<ServingSecret, 'type' | 'data'>,
  record?: RotationRecord,
): Server {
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

/** By reference, or by a URL with one of its names in the cluster. */
export function callsService(field: CaBundleField, { services, found }: CertificateSpec): boolean {
  const host = hostOf(field);
  // Whoever has the namespace `com` could otherwise get their CA trusted for `example.com`.
  const suffixes = ['.svc', '.svc.cluster.local', ...(found ? [] : [''])];
  return services.some(({ namespace, name }) =>
    suffixes.some((suffix) => host === `${name}.${namespace}${suffix}`),
  );
}

export function isNamedBy(
  { kind, name, webhook }: TargetName,
  object: TargetRef,
  field: CaBundleField,
): boolean {
  return (
    kind === object.kind &&
    name === object.name &&
    (webhook === undefined || webhook === field.webhook)
  );
}

/** An entry that names another Service is never meant, however it was listed. */
export function isConfigured(
  spec: CertificateSpec,
  object: TargetObject,
  field: CaBundleField,
): boolean {
  if (spec.found === 'object')
    return spec.targets.some((target) => isNamedBy(target, object, field));
  if (spec.targets.length === 0) return object.kind !== 'Provider' && callsService(field, spec);
  return (
    spec.targets.some((target) => isNamedBy(target, object, field)) &&
    (!field.service || callsService(field, spec))
  );
}

export interface Candidate {
  readonly object: TargetObject;
  readonly field: CaBundleField;
  readonly caller: Caller;
}

export interface AttributionContext {
  readonly spec: CertificateSpec;
  readonly server: Server;
  /** The certificates of the cluster, one of which may account for a caller. */
  readonly neighbours: readonly CertificateSpec[];
  readonly now: number;
}

/** `elsewhere`: it dials one of the server's names, but seems to reach another server. */
export type Role = 'target' | 'unlisted' | 'elsewhere' | 'unrelated';

function trustsServer({ bundle: { certificates } }: Caller, { chains, keyIds }: Server): boolean {
  return (
    certificates.some(({ keyId }) => keyIds.includes(keyId)) ||
    chains.some((chain) => paths(chain, certificates).length > 0)
  );
}

/** No caBundle means the system's roots, which vouch for no name inside a cluster. */
export function mayUsePublicRoots({ host, bundle }: Pick<Caller, 'host' | 'bundle'>): boolean {
  return bundle.text === '' && !isIP(host) && host.includes('.') && !/\.(svc|local)$/.test(host);
}

/** Whether it fails, whichever server it is meant for. */
function trustsNothing(caller: Caller, now: number): boolean {
  const { text, certificates } = caller.bundle;
  if (certificates.length > 0) return certificates.every((ca) => isExpired(ca, now));
  return text.trim() === '' && !mayUsePublicRoots(caller);
}

/** Many servers may answer under an address or a wildcard, each with a certificate of its own. */
function isOnlyServerAt(host: string, { names }: Server): boolean {
  return host !== 'localhost' && names.dns.some((name) => name.toLowerCase() === host);
}

/** An object that is listed whole may also have URL entries for other servers. */
function roleOfListed(
  { object, field, caller }: Candidate,
  { spec, server, now }: AttributionContext,
): Role {
  const isLikelier = (other: CaBundleField): boolean =>
    hostOf(other) !== caller.host &&
    isConfigured(spec, object, other) &&
    covers(server.names, hostOf(other) ?? '');
  const isMeant =
    callsService(field, spec) ||
    covers(server.configuredNames, caller.host) ||
    !object.fields.some(isLikelier) ||
    spec.targets.some(
      (target) => target.webhook !== undefined && isNamedBy(target, object, field),
    ) ||
    trustsServer(caller, server) ||
    trustsNothing(caller, now);
  if (isMeant) return covers(server.names, caller.host) ? 'target' : 'unlisted';
  return isOnlyServerAt(caller.host, server) ? 'unlisted' : 'elsewhere';
}

/** It has no server's leaf, as with a CA or a client, and another certificate is for that host. */
function isOutdone({ chains }: Server, others: readonly CertificateSpec[], host: string): boolean {
  return (
    others.some(({ dnsNames }) => covers({ ...NO_NAMES, dns: dnsNames }, host)) &&
    !chains.some(([leaf]) => leaf && !leaf.isCa && allowsServerAuth(leaf))
  );
}

export function roleOf(candidate: Candidate, question: AttributionContext): Role {
  const { object, field, caller } = candidate;
  const { spec, server, neighbours, now } = question;
  if (isConfigured(spec, object, field))
    return spec.found === 'object' ? 'target' : roleOfListed(candidate, question);
  const keepers = neighbours.filter(
    (other) => other.name !== spec.name && isConfigured(other, object, field),
  );
  if (spec.request && isOutdone(server, keepers, caller.host)) return 'unrelated';
  const isNamed = covers(server.names, caller.host) || callsService(field, spec);
  if (isNamed && trustsServer(caller, server)) return 'unlisted';
  // Anyone can name any host in a Certificate, and must not learn of its callers by that.
  const isStranger =
    spec.found === 'object' &&
    (spec.request?.isCa === true || field.service?.namespace !== spec.secret.namespace);
  if (keepers.length > 0 || isStranger) return 'unrelated';
  if (isNamed)
    return isOnlyServerAt(caller.host, server) || trustsNothing(caller, now)
      ? 'unlisted'
      : 'elsewhere';
  // It has been pointed at another Service, and still has the CA that was made for this one.
  const { certificates } = caller.bundle;
  const isLeftBehind =
    certificates.some(isOurs) && certificates.every(({ keyId }) => server.keyIds.includes(keyId));
  return isLeftBehind ? 'unlisted' : 'unrelated';
}
