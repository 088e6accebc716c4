import { execFile } from 'node:child_process';
import { access, mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { CACHE, cached } from './cache.js';
import type { Machine } from './conda.js';
import { onPath } from './obtain.js';

/** A program from the first of these packages that the machine's apt sources have. */
export async function debianProgram(
  program: string,
  packages: readonly string[],
  machine: Machine = {},
): Promise<string> {
  const downloads = packages.map((name) => ['download', name]);
  const path = join(await unpacked(program, downloads, machine), 'usr/bin', program);
  await access(path);
  return path;
}

/** The folder that holds these packages, and whatever they need that the machine lacks. */
export function debianPackages(packages: readonly string[]): Promise<string> {
  const flags = ['--download-only', '--reinstall', '--no-install-recommends', '--yes'];
  return unpacked(packages.join('_'), [['install', ...flags, ...packages]]);
}

/**
 * What the first of these apt-get commands to succeed has downloaded. It is unpacked and not
 * installed, which needs no root and starts no service.
 */
function unpacked(
  name: string,
  commands: readonly string[][],
  { env = process.env, cache = CACHE }: Machine = {},
): Promise<string> {
  return cached(cache, `debian-${name}`, async (folder) => {
    const apt = onPath(['apt-get'], env);
    const work = join(folder, 'apt');
    await mkdir(join(work, 'lists/partial'), { recursive: true });
    const run = (command: string, ...args: string[]) =>
      promisify(execFile)(command, args, { cwd: work, env, maxBuffer: Infinity });
    // The system's own lists may be missing or stale, and only root can update them.
    const own = [
      `Dir::State::Lists=${join(work, 'lists')}`,
      `Dir::Cache=${work}`,
      `Dir::Cache::Archives=${work}`,
      'Debug::NoLocking=true',
    ].flatMap((option) => ['-o', option]);
    const failures: unknown[] = [];
    const succeeds = (...args: string[]) =>
      run(apt, '-qq', ...own, ...args).catch((error: unknown) => void failures.push(error));

    console.error(`Fetching ${name} with apt-get (once)`);
    // One broken source fails the update, though the others may have the package.
    await succeeds('update');
    let downloaded;
    for (const command of commands) downloaded ??= await succeeds(...command);
    if (!downloaded) throw new Error(failures.join('\n'));
    for (const file of await readdir(work))
      if (file.endsWith('.deb')) await run('dpkg-deb', '-x', file, folder);
    await rm(work, { recursive: true });
  });
}
