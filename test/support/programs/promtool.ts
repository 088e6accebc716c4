import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { ROOT } from './cache.js';
import { debianProgram } from './debian.js';

export function onPath(programs: readonly string[], env = process.env): string | undefined {
  const folders = (env.PATH ?? '').split(delimiter).filter(Boolean);
  return programs
    .flatMap((program) => folders.map((folder) => join(folder, program)))
    .find((path) => existsSync(path));
}

/**
 * promtool from PATH, else from apt: conda-forge's `prometheus` leaves it out, and newer Debian
 * releases give it a package of its own. It runs in the root of the repository.
 */
export async function findPromtool() {
  const program =
    onPath(['promtool']) ??
    (await debianProgram('promtool', ['promtool', 'prometheus']).catch((cause: unknown) => {
      throw new Error('Cannot get promtool with apt-get. Put it on PATH.', { cause });
    }));
  return (args: readonly string[], input = '') => {
    const run = spawnSync(program, args, { cwd: ROOT, input, encoding: 'utf8' });
    if (run.error) throw run.error;
    return { code: run.status, output: run.stdout + run.stderr };
  };
}
