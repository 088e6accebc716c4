import { homedir } from 'node:os';
import { resolve } from 'node:path';
import type { CertificateSpec } from '../certificates/plan/spec.js';
import { DAY, MINUTE, SECOND } from '../util/time.js';
import { resolveApprovals } from './approvals.js';
import { resolveBundle } from './bundles.js';
import type { Config } from './config.js';
import { resolveEvents } from './events.js';
import { resolveIssuer } from './issuer.js';
import { resolveSchedule } from './schedule.js';
import type { CertificateEntry, ConfigFile, Settings } from './schema.js';
import { resolveSources } from './sources.js';

const RENEW_BEFORE = { fraction: 0.33 };

/** Applies `defaults`, then the built-in ones. Undefined when neither gives a Secret or a Service. */
export function resolveCertificate(
  entry: CertificateEntry,
  defaults: Settings,
  folder = '.',
): CertificateSpec | undefined {
  const settings = { ...defaults, ...entry };
  if (!settings.secret || !settings.service) return undefined;
  const { namespace } = settings.secret;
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
    duration: settings.duration ?? 365 * DAY,
    renewBefore: settings.renewBefore ?? RENEW_BEFORE,
    ca: { duration: 1825 * DAY, renewBefore: RENEW_BEFORE, ...defaults.ca, ...entry.ca },
    propagationDelay: settings.propagationDelay ?? 2 * MINUTE,
    restart: unique(settings.restart ?? []).map((workload) => ({ ...workload, namespace })),
    liveAddresses: unique(settings.liveAddresses ?? []),
    mode: settings.mode ?? 'manage',
    takeOver: settings.takeOver ?? false,
    awaitInstall: settings.awaitInstall,
  };
}

/** Relative paths start from `folder`. */
export function resolveConfig(
  file: ConfigFile,
  certificates: readonly CertificateSpec[],
  folder: string,
): Config {
  return {
    ...resolveSources(file, (path) => resolvePath(folder, path)),
    ...resolveSchedule(file),
    ...resolveEvents(file, (path) => resolvePath(folder, path)),
    certificates,
    trustBundles: file.trustBundles?.map((entry) =>
      resolveBundle(entry, (path) => resolvePath(folder, path)),
    ),
    csrApprovals: resolveApprovals(file),
    rollout: file.rollout ?? undefined,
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
