import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { CACHE, cached } from './cache.js';
import { onPath } from './obtain.js';

export interface Machine {
  readonly env?: NodeJS.ProcessEnv;
  readonly cache?: string;
}

export const WITH_CONDA = 'Install micromamba, and the tests will fetch it from conda-forge.';

/** The `bin` folder of a cached conda-forge environment, such as `['nodejs=24']`. */
export async function condaBin(
  packages: readonly string[],
  { env = process.env, cache = CACHE }: Machine = {},
): Promise<string> {
  const name = packages.join('_').replace(/[^\w.]+/g, '-');
  const prefix = await cached(cache, name, async (folder) => {
    const conda = onPath(['micromamba', 'mamba', 'conda'], env);
    console.error(`Installing ${packages.join(' and ')} from conda-forge (once)`);
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    const create = ['create', '--yes', '--quiet', '--prefix', folder, ...channel, ...packages];
    await promisify(execFile)(conda, create, { env, maxBuffer: Infinity });
  });
  return join(prefix, 'bin');
}
