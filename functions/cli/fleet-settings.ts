import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { FleetSettings } from '../../lib/clusters/settings.js';
import { SECOND } from '../../lib/util/time.js';
import { DEFAULT_CONFIG, findConfig } from '../find-config.js';
import type { Host } from './command.js';

const DEFAULTS = { concurrency: 32, requestTimeout: 10 * SECOND };

/** For a command that needs no configuration: the kubeconfig, else any file, else kubectl's context. */
export async function findSettings(
  { kubeconfig, config }: { readonly kubeconfig?: string | undefined; readonly config?: string },
  env: Host['env'],
): Promise<FleetSettings> {
  if (kubeconfig) {
    const path = resolve(kubeconfig);
    return { ...DEFAULTS, clusters: [{ type: 'kubeconfig', path, contexts: [], labels: {} }] };
  }
  // With `discover > certrotor.yaml`, the shell has made an empty file before we start.
  const isWritten = statSync(DEFAULT_CONFIG, { throwIfNoEntry: false })?.size;
  return config || env.CERTROTOR_CONFIG || isWritten
    ? findConfig(env, config, { mayLackWork: true })
    : DEFAULTS;
}
