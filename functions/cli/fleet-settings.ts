import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { FleetSettings } from '../../lib/clusters/settings.js';
import type { Config } from '../../lib/config/config.js';
import { withTypedFlags } from '../../lib/job/remedy.js';
import { SECOND } from '../../lib/util/time.js';
import {
  DEFAULT_CONFIG,
  findScope,
  type Scope,
  type ScopeFlags,
  scopeFor,
} from '../find-config.js';
import type { Host } from './command.js';

const DEFAULTS = { concurrency: 32, requestTimeout: 10 * SECOND };

type Settings = FleetSettings & Partial<Pick<Config, 'certificates'>>;

/** For a command that needs no configuration: the kubeconfig, else any file, else kubectl's context. */
export async function findSettings(flags: ScopeFlags, env: Host['env']): Promise<Scope<Settings>> {
  // With its output redirected to that file, the shell has emptied it before we start.
  const isWritten = statSync(DEFAULT_CONFIG, { throwIfNoEntry: false })?.size;
  return !flags.kubeconfig && (flags.config || env.CERTROTOR_CONFIG || isWritten)
    ? findScope(env, flags, { mayLackWork: true })
    : withoutConfig(flags, env);
}

/** Every context of `--kubeconfig`, of which `--context` picks one, or else kubectl's context. */
export function withoutConfig(
  { kubeconfig, ...narrowing }: ScopeFlags,
  env: Host['env'],
): Scope<FleetSettings> {
  if (!kubeconfig) return scopeFor(DEFAULTS, env, narrowing, true);
  const path = resolve(kubeconfig);
  const clusters = [{ type: 'kubeconfig', path, contexts: [], labels: {} }] as const;
  const scope = scopeFor({ ...DEFAULTS, clusters }, env, narrowing, false);
  return { ...scope, env: withTypedFlags(env, { kubeconfig }) };
}
