import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { CACHE, cached } from './cache.js';

export interface Machine {
  readonly env?: NodeJS.ProcessEnv;
  readonly cache?: string;
}

function findConda(env: NodeJS.ProcessEnv): string | undefined {
  const folders = (env.PATH ?? '').split(delimiter).filter(Boolean);
  return ['micromamba', 'mamba', 'conda']
    .flatMap((program) => folders.map((folder) => join(folder, program)))
    .find((path) => existsSync(path));
}

/** The `bin` folder of a cached conda-forge environment, such as `['nodejs=24']`. */
export async function condaBin(
  packages: readonly string[],
  { env = process.env, cache = CACHE }: Machine = {},
): Promise<string> {
  const name = packages.join('_').replace(/[^\w.]+/g, '-');
  const prefix = await cached(cache, name, async (folder) => {
    const conda = findConda(env);
    if (!conda) throw new Error('micromamba, mamba and conda are not on PATH');
    console.error(`Installing ${packages.join(' and ')} from conda-forge (once)`);
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    const create = ['create', '--yes', '--quiet', '--prefix', folder, ...channel, ...packages];
    await promisify(execFile)(conda, create, { env, maxBuffer: Infinity });
  });
  return join(prefix, 'bin');
}
