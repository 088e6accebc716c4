import { homedir } from 'node:os';
import { resolve } from 'node:path';
import type { CertManager } from '../certificates/sources/cert-manager/issuers.js';
import type { Discovery } from '../certificates/sources/discovered/namespace.js';
import { ALL } from '../certificates/sources/names.js';
import type { SourceSettings } from '../certificates/sources/source.js';
import { AS_LISTED, type CertificateSpec } from '../certificates/spec.js';
import type { NamespacedName } from '../kube/api.js';
import { memoize } from '../util/memo.js';
import { DAY, MINUTE, type RenewBefore, SECOND } from '../util/time.js';
import { resolveApprovals } from './approvals.js';
import { resolveBundle } from './bundles.js';
import { resolveClusterIssuers } from './cert-manager.js';
import type { Config } from './config.js';
import { resolveEvents } from './events.js';
import { resolveIssuer } from './issuer.js';
import { resolveRollout } from './rollout.js';
import { resolveSchedule } from './schedule.js';
import type { CertificateEntry, ConfigFile, Settings } from './schema.js';
import { resolveSources } from './sources.js';

const RENEW_BEFORE = { fraction: 0.33 };
/** For a late run, the kubelet and a few restarts. */
const ROOM_TO_ROTATE = 10 * MINUTE;
/** An issuer reads its roots once in a sweep, so clusters with the same server share one. */
const ISSUERS_KEPT = 1000;

/** Applies `defaults`, then the built-in ones. Undefined when neither gives a Secret or a Service. */
export function resolveCertificate(
  entry: CertificateEntry,
  defaults: Settings,
  folder = '.',
): CertificateSpec | undefined {
  const { secret, service } = { ...defaults, ...entry };
  return secret && service && specOf({ ...entry, secret, service }, defaults, folder);
}

function specOf(
  entry: CertificateEntry & Required<Pick<Settings, 'secret' | 'service'>>,
  defaults: Settings,
  folder: string,
): CertificateSpec {
  const settings = { ...defaults, ...entry };
  const { restart, duration = 365 * DAY } = settings;
  return {
    name: entry.name,
    secret: settings.secret,
    services: unique([settings.service].flat()),
    clusterSelector: settings.clusterSelector,
    dnsNames: unique(settings.dnsNames ?? []),
    ipAddresses: unique(settings.ipAddresses ?? []),
    targets: unique(settings.targets ?? []),
    keys: { ...defaults.keys, ...entry.keys },
    algorithm: settings.algorithm,
    usages: settings.usages ?? undefined,
    issuer: resolveIssuer(entry.name, settings.issuer, (path) => resolvePath(folder, path)),
    duration,
    renewBefore: settings.renewBefore ?? usualRenewBefore(duration),
    ca: { duration: 1825 * DAY, renewBefore: RENEW_BEFORE, ...defaults.ca, ...entry.ca },
    propagationDelay: settings.propagationDelay ?? 2 * MINUTE,
    restart: unique(Array.isArray(restart) ? restart : []),
    neverRestarts: restart === 'never',
    workloads: unique(settings.workloads ?? []),
    liveAddresses: unique(settings.liveAddresses ?? []),
    mode: settings.mode ?? 'manage',
    takeOver: settings.takeOver ?? false,
    ...AS_LISTED,
    ...(settings.awaitInstall === false && { createSecret: 'always' }),
    breakDeadlock: settings.breakDeadlock,
  };
}

function usualRenewBefore(duration: number): RenewBefore {
  return { fraction: Math.max(RENEW_BEFORE.fraction, Math.min(ROOM_TO_ROTATE / duration, 0.5)) };
}

/** A list names the workloads of one product, and means nothing to another. */
const restartPolicy = ({ restart }: Settings): Settings['restart'] =>
  restart === 'never' ? restart : undefined;

/** `policy` is the part of `defaults` that applies. */
function resolveFinder(
  own: Pick<SourceSettings, 'clusterSelector' | 'namespaceSelector'>,
  { clusterSelector, ...policy }: Settings,
): SourceSettings {
  const anywhere: NamespacedName = { namespace: ALL, name: ALL };
  return {
    name: ALL,
    clusterSelector: own.clusterSelector ?? clusterSelector,
    namespaceSelector: own.namespaceSelector,
    template: specOf({ name: ALL, secret: anywhere, service: anywhere }, policy, '.'),
  };
}

/** Of `defaults`, found certificates take what is not about one server or its owner, and no issuer. */
export function resolveDiscovery(
  { discovery, defaults }: Pick<ConfigFile, 'discovery' | 'defaults'>,
  folder: string,
): Discovery | undefined {
  if (!discovery) return undefined;
  const { clusterSelector, keys, algorithm, usages, duration, renewBefore, ca, propagationDelay } =
    defaults ?? {};
  const { mode = 'monitor', exclude, issuer } = discovery;
  return {
    ...resolveFinder(discovery, {
      clusterSelector,
      keys,
      algorithm,
      usages,
      duration,
      renewBefore,
      ca,
      propagationDelay,
      restart: restartPolicy(defaults ?? {}),
      mode,
    }),
    exclude: exclude ?? [],
    issuerFor: memoize(ISSUERS_KEPT, (name) =>
      resolveIssuer(name, issuer, (path) => resolvePath(folder, path)),
    ),
  };
}

/** A Certificate says all about its leaf, and its chart expects cert-manager's defaults for the rest. */
export function resolveCertManager({
  certManager,
  defaults,
}: Pick<ConfigFile, 'certManager' | 'defaults'>): CertManager | undefined {
  if (!certManager) return undefined;
  const { clusterSelector, ca, propagationDelay } = defaults ?? {};
  return {
    ...resolveFinder(certManager, {
      clusterSelector,
      ca: ca && { ...ca, nameConstraints: false },
      propagationDelay,
      restart: restartPolicy(defaults ?? {}),
    }),
    ...resolveClusterIssuers(certManager),
  };
}

/** Relative paths start from `folder`. */
export function resolveConfig(
  file: ConfigFile,
  certificates: readonly CertificateSpec[],
  folder: string,
): Config {
  const schedule = resolveSchedule(file);
  return {
    ...resolveSources(file, (path) => resolvePath(folder, path)),
    ...schedule,
    ...resolveEvents(file, (path) => resolvePath(folder, path)),
    certificates,
    discovery: resolveDiscovery(file, folder),
    certManager: resolveCertManager(file),
    trustBundles: file.trustBundles?.map((entry) =>
      resolveBundle(entry, (path) => resolvePath(folder, path)),
    ),
    csrApprovals: resolveApprovals(file),
    rollout: file.rollout ? resolveRollout(file.rollout, schedule.timeZone) : undefined,
    live: file.live,
    concurrency: file.concurrency ?? 32,
    requestTimeout: file.requestTimeout ?? 10 * SECOND,
  };
}

function resolvePath(folder: string, path: string): string {
  return path.startsWith('~/') ? resolve(homedir(), path.slice(2)) : resolve(folder, path);
}

function unique<T>(items: readonly T[]): T[] {
  return [...new Map(items.map((item) => [JSON.stringify(item), item])).values()];
}
