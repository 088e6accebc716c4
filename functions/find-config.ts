import type { Selection } from '../lib/clusters/selection.js';
import type { ClusterSource } from '../lib/clusters/settings.js';
import { type KubectlFlags, withKubectlFlags } from '../lib/clusters/sources/current-context.js';
import { sourceProvider } from '../lib/clusters/sources/index.js';
import type { Config } from '../lib/config/config.js';
import { loadConfig, type Needs } from '../lib/config/load.js';
import { withTypedFlags } from '../lib/job/remedy.js';
import { systemCode, UsageError } from '../lib/util/errors.js';
import { globMatcher } from '../lib/util/glob.js';
import { sanitised } from '../lib/util/words.js';

export const DEFAULT_CONFIG = 'certrotor.yaml';

export function configPath(env: NodeJS.ProcessEnv, path = env.CERTROTOR_CONFIG): string {
  return path || DEFAULT_CONFIG;
}

export async function findConfig(
  env: NodeJS.ProcessEnv,
  path = env.CERTROTOR_CONFIG,
  needs?: Needs,
): Promise<Config> {
  if (path) return loadConfig(path, needs);
  try {
    return await loadConfig(DEFAULT_CONFIG, needs);
  } catch (error) {
    if (!(error instanceof UsageError) || systemCode(error.cause) !== 'ENOENT') throw error;
    throw new UsageError(
      [
        `there is no ${DEFAULT_CONFIG} in this folder; name another file with --config or CERTROTOR_CONFIG`,
        'to check every webhook without a configuration, run: certrotor scan',
        'to make a configuration of what is installed, run: certrotor discover --merge',
      ].join('\n'),
    );
  }
}

export interface ScopeFlags extends KubectlFlags {
  readonly config?: string | undefined;
  readonly selection?: Selection;
}

/** What a command works on. Its `env` and `selection` replace the process's and the flags'. */
export interface Scope<Settings = Config> {
  readonly config: Settings;
  readonly env: NodeJS.ProcessEnv;
  readonly selection: Selection;
}

/** The configuration, with `--kubeconfig` and `--context` applied. */
export async function findScope(
  env: NodeJS.ProcessEnv,
  flags: ScopeFlags,
  needs?: Needs,
): Promise<Scope> {
  const config = await findConfig(env, flags.config, needs);
  return scopeFor(config, env, flags, usesDefault(config));
}

/**
 * Whether kubectl's context is what finds the clusters, as the sole one or as the hub that lists
 * them all. Only then do the flags stand for it. Anywhere else `--context` is taken to mean one
 * cluster, and must neither widen a command to the fleet nor change where its CAs come from.
 */
export function usesDefault({ clusters, hub }: Config): boolean {
  const isInHub = (source: ClusterSource): boolean =>
    sourceProvider(source.type).hubRights(source).length > 0;
  return !clusters || (!hub && clusters.every(isInHub));
}

/** As `findScope`, for settings that are at hand. */
export function scopeFor<Settings>(
  config: Settings,
  given: NodeJS.ProcessEnv,
  { kubeconfig, context, selection = {}, config: file }: ScopeFlags,
  standIn: boolean,
): Scope<Settings> {
  const env = withTypedFlags(given, { config: file, ...(standIn && { kubeconfig, context }) });
  if (standIn && (kubeconfig ?? context))
    return { config, selection, env: withKubectlFlags(env, { kubeconfig, context }) };
  if (kubeconfig)
    throw new UsageError(
      '--kubeconfig has nothing to stand for: the configuration says where its clusters are. Choose among them with --context, --cluster or --selector, or add the file to "clusters"',
    );
  return { config, env, selection: context ? narrowedTo(context, selection) : selection };
}

function narrowedTo(name: string, selection: Selection): Selection {
  if (/[*?]/.test(name))
    throw new UsageError('--context takes the exact name of one cluster; give a glob to --cluster');
  const other = selection.globs?.find((glob) => !globMatcher([glob])(name));
  if (other === undefined) return { ...selection, globs: [name] };
  throw new UsageError(
    sanitised(`--cluster "${other}" does not match --context "${name}"; give one of them`),
  );
}
