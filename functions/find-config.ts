import type { Config } from '../lib/config/config.js';
import { loadConfig, type Needs } from '../lib/config/load.js';
import { systemCode, UsageError } from '../lib/util/errors.js';

export const DEFAULT_CONFIG = 'certrotor.yaml';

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
        `to make a configuration of what is installed, run: certrotor discover > ${DEFAULT_CONFIG}`,
      ].join('\n'),
    );
  }
}
