import { execFile } from 'node:child_process';
import { access, mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { CACHE, cached } from './cache.js';
import type { Machine } from './conda.js';
import { onPath } from './obtain.js';

/**
 * A program from the first of these packages that the machine's apt sources have. The package is
 * unpacked and not installed, which needs no root and starts no service.
 */
export async function debianProgram(
  program: string,
  packages: readonly string[],
  { env = process.env, cache = CACHE }: Machine = {},
): Promise<string> {
  const path = join('usr/bin', program);
  const root = await cached(cache, `debian-${program}`, async (folder) => {
    const apt = onPath(['apt-get'], env);
    const work = join(folder, 'apt');
    await mkdir(join(work, 'lists/partial'), { recursive: true });
    const run = (command: string, ...args: string[]) =>
      promisify(execFile)(command, args, { cwd: work, env, maxBuffer: Infinity });
    // The system's own lists may be missing or stale, and only root can update them.
    const own = ['-o', `Dir::State::Lists=${join(work, 'lists')}`, '-o', `Dir::Cache=${work}`];
    const failures: unknown[] = [];
    const succeeds = (...args: string[]) =>
      run(apt, '-qq', ...own, ...args).catch((error: unknown) => void failures.push(error));

    console.error(`Fetching ${program} with apt-get (once)`);
    // One broken source fails the update, though the others may have the package.
    await succeeds('update');
    for (const name of packages) if (await succeeds('download', name)) break;
    const archive = (await readdir(work)).find((name) => name.endsWith('.deb'));
    if (!archive) throw new Error(failures.join('\n'));
    await run('dpkg-deb', '-x', archive, folder);
    await access(join(folder, path));
    await rm(work, { recursive: true });
  });
  return join(root, path);
}
