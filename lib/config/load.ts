import { dirname } from 'node:path';
import type { TrustBundle } from '../bundles/spec.js';
import type { CertificateSpec } from '../certificates/spec.js';
import { UsageError } from '../util/errors.js';
import { readTextFile } from '../util/text.js';
import { type KeyPath, parseYaml } from '../util/yaml.js';
import { bundleCollisions } from './bundle-claims.js';
import { bundleSchema, resolveBundle } from './bundles.js';
import { certManagerSchema } from './cert-manager.js';
import { contradictions } from './checks.js';
import { createClaims } from './claims.js';
import type { Config } from './config.js';
import { discoverySchema } from './discovery.js';
import { missedRenewals } from './pace.js';
import { formatProblems, type Problem, problemsOf, wording } from './problems.js';
import {
  resolveCertificate,
  resolveCertManager,
  resolveConfig,
  resolveDiscovery,
} from './resolve.js';
import { missedWindows } from './rollout.js';
import { certificateSchema, fileSchema, type Settings, settingsSchema } from './schema.js';

export const MAX_BYTES = 1024 * 1024;
/** Fewer than a kubeconfig may have: every one is checked, and every fault is kept. */
export const MAX_VALUES = 100_000;
/** A file needs at least one of these. */
const JOBS = ['certificates', 'trustBundles', 'csrApprovals', 'discovery', 'certManager'];

export interface Needs {
  /** For a command that only looks at the clusters, and so needs no job. */
  readonly mayLackWork?: boolean;
}

/** Reads and checks a configuration file. Rejects with a `UsageError` that lists all that is wrong. */
export async function loadConfig(file: string, needs?: Needs): Promise<Config> {
  return parseConfig(await readTextFile(file, MAX_BYTES), file, needs);
}

/** As `loadConfig`, for a file that is about to be added to, and so may have no work yet. */
export async function loadUnfinished(
  file: string,
): Promise<{ text: string; config: Config; defaults: Settings }> {
  const text = await readTextFile(file, MAX_BYTES);
  const config = parseConfig(text, file, { mayLackWork: true });
  const defaults = settingsSchema.parse(valueAt(parseYaml(text, file).value, ['defaults']) ?? {});
  return { text, config, defaults };
}

/** As `loadConfig`, for text. `file` names it in errors and anchors its relative paths. */
export function parseConfig(text: string, file: string, { mayLackWork }: Needs = {}): Config {
  const yaml = parseYaml(text, file, { maxValues: MAX_VALUES });
  if (yaml.value === undefined) {
    throw new UsageError(
      `${file}:1:1: the file is empty; list certificates, each with a name, a secret and a service`,
    );
  }
  const parsed = fileSchema.safeParse(yaml.value, { error: wording });
  const { certificates, problems } = checkCertificates(yaml.value, dirname(file));
  problems.push(...checkBundles(yaml.value, certificates), ...checkFinders(yaml.value));
  if (!mayLackWork) problems.push(...lacksWork(yaml.value));
  if (parsed.success && problems.length === 0) {
    const config = resolveConfig(parsed.data, certificates, dirname(file));
    const { rollout, schedule } = config;
    // The default schedule may not be the one in force: a CronJob and Lambda have their own.
    const missed =
      schedule && parsed.data.schedule
        ? [
            ...missedWindows(rollout ?? {}, schedule, Date.now()),
            ...missedRenewals(config, schedule),
          ]
        : [];
    if (missed.length === 0) return config;
    problems.push(...missed);
  }

  const malformed = problemsOf(parsed.error?.issues ?? [], fileSchema);
  throw new UsageError(formatProblems([...malformed, ...problems], yaml, file));
}

/** Takes each certificate by itself, so that a typing error in one hides nothing about the others. */
function checkCertificates(
  root: unknown,
  folder: string,
): {
  certificates: CertificateSpec[];
  problems: Problem[];
} {
  const defaults = settingsSchema.safeParse(valueAt(root, ['defaults']) ?? {}).data;
  const places = new Map<CertificateSpec, KeyPath>();
  const problems: Problem[] = [];

  for (const [index, raw] of listAt(root, 'certificates').entries()) {
    if (typeof raw !== 'object' || raw === null) continue;
    const place = ['certificates', index];
    for (const key of ['secret', 'service']) {
      if (origin(root, place, [key])) continue;
      problems.push({ path: [...place, key], message: `is required; add ${key}: NAMESPACE/NAME` });
    }
    const entry = certificateSchema.safeParse(raw).data;
    const certificate = entry && defaults && resolveCertificate(entry, defaults, folder);
    if (certificate) places.set(certificate, place);
  }

  const claims = createClaims();
  for (const [certificate, place] of places) {
    for (const { keys, message } of [
      ...contradictions(certificate),
      ...claims.collisionsOf(certificate),
    ]) {
      problems.push({ path: origin(root, place, keys) ?? place, message });
    }
    claims.add(certificate);
  }
  return { certificates: [...places.keys()], problems };
}

function checkBundles(root: unknown, certificates: readonly CertificateSpec[]): Problem[] {
  const places = new Map<TrustBundle, KeyPath>();
  for (const [index, raw] of listAt(root, 'trustBundles').entries()) {
    const entry = bundleSchema.safeParse(raw).data;
    if (entry)
      places.set(
        resolveBundle(entry, (path) => path),
        ['trustBundles', index],
      );
  }
  // A certificate with a fault of its own still has its name.
  const names = listAt(root, 'certificates')
    .map((raw) => valueAt(raw, ['name']))
    .filter((name) => typeof name === 'string');
  return bundleCollisions(places, certificates, names);
}

function checkFinders(root: unknown): Problem[] {
  const defaults = settingsSchema.safeParse(valueAt(root, ['defaults']) ?? {}).data;
  const discovery = discoverySchema.safeParse(valueAt(root, ['discovery'])).data;
  const certManager = certManagerSchema.safeParse(valueAt(root, ['certManager'])).data;
  const finders = {
    discovery: resolveDiscovery({ discovery, defaults }, '.'),
    certManager: resolveCertManager({ certManager, defaults }),
  };
  return Object.entries(finders).flatMap(([key, finder]): Problem[] => {
    // Elsewhere a key with nothing under it is as good as none. Here it may as well mean "on".
    if (valueAt(root, [key]) === null)
      return [{ path: [key], message: 'is empty; write {} to switch it on, or remove the key' }];
    return (finder ? contradictions(finder.template) : []).map(({ keys, message }) => ({
      path: origin(root, [key], keys) ?? [key],
      message,
    }));
  });
}

function lacksWork(root: unknown): Problem[] {
  if (typeof root !== 'object' || root === null || Array.isArray(root)) return [];
  if (JOBS.some((key) => (valueAt(root, [key]) ?? undefined) !== undefined)) return [];
  if (listAt(root, 'clusters').some((source) => valueAt(source, ['renew']))) return [];
  return [{ path: ['certificates'], message: `is required; add ${JOBS.join(' or ')}` }];
}

function listAt(root: unknown, key: string): unknown[] {
  const value = valueAt(root, [key]);
  return Array.isArray(value) ? value : [];
}

/** Where the first of these settings is written: in the certificate, else in `defaults`. */
function origin(root: unknown, certificate: KeyPath, keys: readonly string[]): KeyPath | undefined {
  return [certificate, ['defaults']]
    .flatMap((base) => keys.map((key) => [...base, ...key.split('.')]))
    .find((path) => valueAt(root, path) !== undefined);
}

function valueAt(root: unknown, path: KeyPath): unknown {
  return path.reduce<unknown>(
    (value, step) =>
      typeof value === 'object' && value !== null ? Reflect.get(value, step) : undefined,
    root,
  );
}
