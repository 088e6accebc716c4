import { execFile } from 'node:child_process';
import { cp, mkdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { ROOT } from '../programs/cache.js';
import { condaBin } from '../programs/conda.js';
import { nodePrograms } from './programs.js';
import { type Sandbox, startSandbox } from './sandbox.js';

const run = promisify(execFile);
const readJson = async (path: string) => JSON.parse(await readFile(join(ROOT, path), 'utf8'));

const DOCKERFILE = join(ROOT, 'infra/Dockerfile');
const TOOLS = ['/bin/sh', '/bin/sleep', '/usr/bin/env'];

/** The names that infra/helm/example uses. */
export const REPOSITORY = 'registry.example.com/certrotor';
export const IMAGES = {
  certrotor: `${REPOSITORY}:${(await readJson('package.json')).version}`,
  webhook: 'registry.example.com/webhook:1.0.0',
  pause: 'registry.example.com/pause:1',
};

/** Builds infra/Dockerfile and the tests' own images into one archive. Nothing is pulled. */
export async function buildImages(archive: string): Promise<void> {
  const sandbox = await startSandbox((await nodePrograms()).env);
  try {
    await run('tar', ['-cf', archive, '-C', await buildIn(sandbox), '.']);
  } finally {
    await sandbox.stop();
  }
}

/** Gives the folder of an OCI layout. */
async function buildIn({ folder, run }: Sandbox): Promise<string> {
  const [, base, major] = /^FROM (node:(\d+)\S*)$/m.exec(await readFile(DOCKERFILE, 'utf8')) ?? [];
  if (!base || !major) throw new Error('The Dockerfile does not end on an image of Node');
  const [root, layout] = [join(folder, 'base'), join(folder, 'layout')];
  const [volumes] = await Promise.all([offlineNpm(folder), fillWithNode(root, major)]);
  async function file(name: string, ...lines: string[]): Promise<string> {
    await writeFile(join(folder, name), lines.join('\n'));
    return join(folder, name);
  }

  const policy = await file('policy.json', '{"default": [{"type": "insecureAcceptAnything"}]}');
  // buildah looks for its network helper even when, as here, it will not call it.
  await symlink('/bin/false', join(folder, 'netavark'));
  const settings = await file(
    'containers.conf',
    `engine.helper_binaries_dir = ["${folder}"]`,
    // Its own choice is higher than root may be allowed.
    'containers.default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]',
  );
  const buildah = (command: string, ...args: string[]) =>
    run(
      ...['env', `CONTAINERS_CONF=${settings}`, 'BUILDAH_ISOLATION=chroot', 'buildah', command],
      ...['--storage-driver=overlay', `--signature-policy=${policy}`, '--quiet', ...args],
    );
  const build = async (image: string, context: string, ...lines: string[]) =>
    buildah(
      'build',
      '--pull=never',
      '-f',
      await file('Dockerfile', ...lines),
      '-t',
      image,
      context,
    );

  const [from, webhook] = [`FROM ${base}`, join(ROOT, 'test/fixtures/webhook')];
  const path = 'ENV PATH=/usr/local/bin:/usr/bin:/bin';
  await build(`docker.io/library/${base}`, root, 'FROM scratch', 'COPY . /', path);
  await build(IMAGES.pause, webhook, from, 'ENTRYPOINT ["sleep", "infinity"]');
  await build(IMAGES.webhook, webhook, from, 'COPY server.js /s.mjs', 'CMD ["node", "/s.mjs"]');
  await buildah(
    'build',
    '--pull=never',
    ...volumes,
    '-f',
    DOCKERFILE,
    '-t',
    IMAGES.certrotor,
    ROOT,
  );
  for (const image of Object.values(IMAGES))
    await buildah('push', '--disable-compression', image, `oci:${layout}:${image}`);
  return layout;
}

/** Stands in for the Dockerfile's base: conda-forge's Node, with this machine's shell and C library. */
async function fillWithNode(root: string, major: string): Promise<void> {
  const prefix = dirname(await condaBin([`nodejs=${major}`]));
  const inImage = (path: string) => join(root, path.replace(prefix, '/usr/local'));
  const programs = [join(prefix, 'bin/node'), ...TOOLS];
  const libraries = (await run('ldd', programs)).stdout.match(/\/\S+(?= \(0x)/g) ?? [];
  for (const path of new Set([...programs, ...libraries]))
    await cp(path, inImage(path), { dereference: true });
  for (const path of ['bin/npm', 'bin/npx', 'lib/node_modules'].map((each) => join(prefix, each)))
    await cp(path, inImage(path), { recursive: true, verbatimSymlinks: true });
  for (const name of ['etc', 'root', 'tmp']) await mkdir(join(root, name), { mode: 0o755 });
  const users = ['root:x:0:0::/root:/bin/sh', 'node:x:1000:1000::/home/node:/bin/sh'];
  await writeFile(join(root, 'etc/passwd'), `${users.join('\n')}\n`);
}

/** The build has no way to a registry, so its npm reads this machine's cache, which is filled first. */
async function offlineNpm(folder: string): Promise<string[]> {
  const npm = async (...args: string[]) => (await run('npm', args, { cwd: ROOT })).stdout.trim();
  const { packages } = await readJson('node_modules/.package-lock.json');
  const installed = Object.entries<{ name?: string; version: string }>(packages).map(
    ([path, { name, version }]) => `${name ?? path.split('node_modules/').at(-1)}@${version}`,
  );
  await npm('cache', 'add', '--prefer-offline', ...new Set(installed));
  const npmrc = join(folder, 'npmrc');
  await writeFile(npmrc, `offline=true\nregistry=${await npm('config', 'get', 'registry')}`);
  const cache = await npm('config', 'get', 'cache');
  return [`--volume=${npmrc}:/root/.npmrc:ro`, `--volume=${cache}:/root/.npm:O`];
}
