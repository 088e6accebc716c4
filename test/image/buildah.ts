import { execFile } from 'node:child_process';
import { cp, mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { ROOT } from '../support/programs/cache.js';
import { condaBin } from '../support/programs/conda.js';

const run = promisify(execFile);
const DOCKERFILE = join(ROOT, 'infra/Dockerfile');
const TOOLS = ['/bin/sh', '/usr/bin/env'];

export type Image = Awaited<ReturnType<typeof buildImage>>;

/** Builds infra/Dockerfile in a store of its own under `folder`. Nothing is pulled. */
export async function buildImage(folder: string) {
  const store = ['--root', join(folder, 'store'), '--runroot', join(folder, 'run')];
  async function buildah(...args: string[]): Promise<string> {
    const options = { env: { PATH: process.env.PATH, HOME: folder, BUILDAH_ISOLATION: 'chroot' } };
    const { stdout } = await run('buildah', [...store, '--storage-driver=vfs', ...args], options);
    return stdout.trim();
  }

  const [, base, major] = /^FROM (node:(\d+)\S*)$/m.exec(await readFile(DOCKERFILE, 'utf8')) ?? [];
  if (!base || !major) throw new Error('The Dockerfile does not end on an image of Node');
  const standIn = await buildah('from', 'scratch');
  await fillWithNode(await buildah('mount', standIn), major);
  await buildah('config', '--env', 'PATH=/usr/local/bin:/usr/bin:/bin', standIn);
  await buildah('commit', '--quiet', '--rm', standIn, `docker.io/library/${base}`);

  const volumes = await offlineNpm(folder);
  await buildah('build', '--pull-never', ...volumes, '-f', DOCKERFILE, '-t', 'certrotor', ROOT);
  const container = await buildah('from', '--pull-never', 'certrotor');
  const { Entrypoint } = JSON.parse(await buildah('inspect', container)).OCIv1.config;

  /** As the image's user, in its environment. `flags` are those of `buildah run`. */
  const exec = (command: readonly string[], flags: readonly string[] = []): Promise<string> =>
    buildah('run', ...flags, container, '--', ...command);
  const cli = (args: readonly string[], flags?: readonly string[]): Promise<string> =>
    exec([...Entrypoint, ...args], flags);
  return { exec, cli };
}

/**
 * conda-forge's Node, with this machine's shell and C library. Only root can write anywhere, /tmp
 * included, which to the image's user is what a read-only root is.
 */
async function fillWithNode(root: string, major: string): Promise<void> {
  const prefix = dirname(await condaBin([`nodejs=${major}`]));
  for (const name of ['bin', 'lib'])
    await cp(join(prefix, name), join(root, 'usr/local', name), {
      recursive: true,
      verbatimSymlinks: true,
    });
  const { stdout } = await run('ldd', [join(prefix, 'bin/node'), ...TOOLS]);
  const libraries = stdout.match(/\/\S+(?= \(0x)/g) ?? [];
  for (const path of new Set([...TOOLS, ...libraries]))
    if (!path.startsWith(prefix)) await cp(path, join(root, path), { dereference: true });
  for (const name of ['etc', 'root', 'tmp']) await mkdir(join(root, name), { mode: 0o755 });
  const users = ['root:x:0:0::/root:/bin/sh', 'node:x:1000:1000::/home/node:/bin/sh'];
  await writeFile(join(root, 'etc/passwd'), `${users.join('\n')}\n`);
}

/** The stand-in has no way to a registry, so this machine's npm fills a cache for the build's. */
async function offlineNpm(folder: string): Promise<string[]> {
  const [cwd, cache, npmrc] = [join(folder, 'project'), join(folder, 'npm'), join(folder, 'npmrc')];
  for (const name of ['package.json', 'package-lock.json'])
    await cp(join(ROOT, name), join(cwd, name));
  await run('npm', ['ci', '--prefix', cwd, '--ignore-scripts', '--no-audit', '--cache', cache], {
    cwd,
  });
  const { stdout: registry } = await run('npm', ['config', 'get', 'registry']);
  await writeFile(npmrc, `offline=true\nregistry=${registry}`);
  return [`--volume=${npmrc}:/root/.npmrc:ro`, `--volume=${cache}:/root/.npm`];
}
