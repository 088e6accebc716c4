import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { FleetSettings } from '../../lib/clusters/settings.js';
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

/** For a command that needs no configuration: the kubeconfig, else any file, else kubectl's context. */
export async function findSettings(
  flags: ScopeFlags,
  env: Host['env'],
): Promise<Scope<FleetSettings>> {
  const { kubeconfig, config, ...narrowing } = flags;
  if (kubeconfig) {
    const path = resolve(kubeconfig);
    const clusters = [{ type: 'kubeconfig', path, contexts: [], labels: {} }] as const;
    return scopeFor({ ...DEFAULTS, clusters }, env, narrowing, false);
  }
  // With `discover > certrotor.yaml`, the shell has made an empty file before we start.
  const isWritten = statSync(DEFAULT_CONFIG, { throwIfNoEntry: false })?.size;
  return config || env.CERTROTOR_CONFIG || isWritten
    ? findScope(env, flags, { mayLackWork: true })
    : scopeFor(DEFAULTS, env, flags, true);
}
