import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, realpath, rm, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
export const CACHE = join(ROOT, '.cache');

/**
 * The folder `name` in the cache, made by `fill` the first time.
 *
 * Each caller fills a folder of its own and the first to finish publishes it with a symlink, so
 * there is no lock to go stale and nobody sees half a download. A rename would not do: a conda
 * environment has its own path compiled in.
 */
export async function cached(
  cache: string,
  name: string,
  fill: (folder: string) => Promise<void>,
): Promise<string> {
  const link = join(cache, name);
  if (!existsSync(link)) {
    const own = `${name}.${randomBytes(4).toString('hex')}`;
    await mkdir(cache, { recursive: true });
    try {
      await fill(join(cache, own));
      await symlink(own, link);
    } catch (error) {
      await rm(join(cache, own), { recursive: true, force: true });
      if (!existsSync(link)) throw error;
    }
  }
  return realpath(link);
}
