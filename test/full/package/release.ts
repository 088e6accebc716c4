import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cp, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { ROOT } from '../../support/programs/cache.js';
import { systemProgram } from '../../support/programs/tools.js';

export const run = promisify(execFile);

/** The working tree, uncommitted changes included, as a new repository and a tarball in `folder`. */
export async function release(folder: string) {
  const git = await systemProgram('git');
  const cwd = join(folder, 'repository');
  const listing = ['ls-files', '-z', '--cached', '--others', '--exclude-standard'];
  const { stdout: paths } = await run(git, listing, { cwd: ROOT });
  for (const path of paths.split('\0'))
    if (path && existsSync(join(ROOT, path))) await cp(join(ROOT, path), join(cwd, path));

  const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com'];
  await run(git, ['init'], { cwd });
  await run(git, ['add', '.'], { cwd });
  await run(git, [...identity, 'commit', '--quiet', '--no-gpg-sign', '-m', 'Release'], { cwd });

  await symlink(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));
  const { stdout: name } = await run('npm', ['pack', '--silent'], { cwd });
  return { tarball: join(cwd, name.trim()), git: `git+${pathToFileURL(cwd)}` };
}
