import {
  chmod,
  lstat,
  mkdir,
  mkdtemp,
  readdir,
  readFile,
  stat,
  symlink,
  writeFile,
} from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { runCli } from '../../support/cli.js';
import { isWrite } from '../../support/cluster/audit.js';
import type { Access, Json } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { freePort } from '../../support/programs/processes.js';
import { install } from '../../support/webhook/install.js';

const plane = await startControlPlane();
const products = await Promise.all(
  ['old', 'new'].map((namespace) => install(plane, { namespace, layout: 'cert-controller' })),
);
afterAll(async () => {
  await Promise.all(products.map(({ remove }) => remove()));
  await plane.stop();
});

const SOURCES = 'clusters:\n  - kubeconfig: ./fleet\n';
const OURS = `# Our fleet
${SOURCES}defaults: &usual {duration:   365d}

certificates:  # by team
  - <<: *usual
    name: 'ours'
    secret: old/tls
    service: old/webhook # since 2019`;
const REST = '\n\n# Keep this low\nconcurrency: 4';

async function workplace(text: string, contexts: Record<string, Access> = { main: plane.product }) {
  const folder = await mkdtemp(join(plane.folder, 'work-'));
  const file = join(folder, 'certrotor.yaml');
  await writeKubeconfig(join(folder, 'fleet'), contexts);
  await writeFile(file, text);
  return {
    folder,
    file,
    run: (command: string) => runCli(command.split(' '), { folder }),
    read: () => readFile(file, 'utf8'),
  };
}

test.each([
  ['on Linux', (text: string) => text],
  ['on Windows', (text: string) => `\uFEFF${text.replaceAll('\n', '\r\n')}`],
])('a file saved %s gains what it lacks, once, and keeps every byte', async (_, saved) => {
  const { run, read, file } = await workplace(saved(OURS + REST));

  const first = await run('discover --merge');
  expect(first).toMatchObject({ code: 0, stdout: '' });
  expect(first.stderr).toContain('Added new (Secret new/tls, in main) with mode: manage.');
  const merged = await read();
  const added = merged.slice(saved(OURS).length, merged.lastIndexOf('webhook') + 'webhook'.length);
  expect(merged).toBe(saved(OURS + added.replaceAll('\r\n', '\n') + REST));
  expect(added).toContain('# Managed, because');
  expect(parse(added)).toEqual([{ name: 'new', secret: 'new/tls', service: 'new/webhook' }]);

  const { ino, mtimeMs } = await stat(file);
  expect(await run('discover --merge')).toMatchObject({
    code: 0,
    stderr: 'Nothing was added to certrotor.yaml.\n',
  });
  expect(await stat(file)).toMatchObject({ ino, mtimeMs });

  const { results } = JSON.parse((await run('status -o json')).stdout);
  expect(results.map(({ name, state }: Json) => `${name} ${state}`)).toEqual([
    'new Healthy',
    'ours Healthy',
  ]);
  expect((await plane.requests()).filter(isWrite)).toEqual([]);
});

test.each(['', 'certificates: []\n', 'certificates:\n'])(
  'a file with %j after its clusters gains every certificate',
  async (list) => {
    const { run, read } = await workplace(SOURCES + list);
    expect((await run('discover --merge')).code).toBe(0);
    expect(parse(await read()).certificates.map(({ name }: Json) => name)).toEqual(['new', 'old']);
  },
);

test('--dry-run prints what a merge then writes', async () => {
  const { run, read } = await workplace(OURS);
  const { stdout, stderr } = await run('discover --merge --dry-run');
  expect(stderr).toContain('Would add 1 certificate');
  expect(await read()).toBe(OURS);
  await run('discover --merge');
  expect(await read()).toBe(stdout);
});

test('a link stays a link, its file keeps its mode, and nothing is left beside it', async () => {
  const { run, read, folder, file } = await workplace(OURS);
  await chmod(file, 0o640);
  await symlink(file, join(folder, 'link.yaml'));

  expect((await run('discover --merge --config link.yaml')).code).toBe(0);

  expect(await read()).toContain('new/tls');
  expect((await lstat(join(folder, 'link.yaml'))).isSymbolicLink()).toBe(true);
  expect((await stat(file)).mode & 0o777).toBe(0o640);
  expect((await readdir(folder)).sort()).toEqual(['certrotor.yaml', 'fleet', 'link.yaml']);
});

test.each([
  ['a mistyped key', OURS.replace('certificates', 'certficates'), /yaml:6:1: .*"certificates"/],
  ['a mistyped value', OURS.replace('old/tls', 'tls'), /yaml:9:5: .*NAMESPACE\/NAME/],
  ['a tab', OURS.replace('    secret', '\tsecret'), /yaml:9:1: .*tab/i],
  ['nothing', '', /is empty.*"> certrotor.yaml" empties it/],
])('a file with %s is refused untouched', async (_, text, cause) => {
  const { run, read } = await workplace(text);
  expect(await run('discover --merge')).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(cause),
  });
  expect(await read()).toBe(text);
});

/** A folder of kubeconfigs, and no configuration. */
async function newcomer() {
  const folder = await mkdtemp(join(plane.folder, 'new-'));
  await mkdir(join(folder, 'clusters'));
  const add = (name: string) =>
    writeKubeconfig(join(folder, 'clusters', `${name}.yaml`), { [name]: plane.product });
  await Promise.all(['a', 'b'].map(add));
  const KUBECONFIG = await writeKubeconfig(join(folder, 'own'), {
    current: plane.product,
    spare: plane.product,
  });
  return {
    folder,
    run: (command: string) => runCli(command.split(' '), { folder, env: { KUBECONFIG } }),
    read: (name = 'certrotor.yaml') => readFile(join(folder, name), 'utf8'),
  };
}

test.each([
  ['', undefined],
  [' --context spare', [{ kubeconfig: './own', contexts: ['spare'] }]],
  [' --kubeconfig clusters', [{ kubeconfig: './clusters' }]],
  [' --kubeconfig clusters --context b', [{ kubeconfig: './clusters/b.yaml', contexts: ['b'] }]],
])('--merge%s creates the file, and run again loses nothing', async (flags, clusters) => {
  const { folder, run, read } = await newcomer();
  const created = {
    code: 0,
    stdout: '',
    stderr: expect.stringContaining('Created certrotor.yaml'),
  };
  expect(await run(`discover --merge${flags}`)).toEqual(created);
  const first = parse(await read());
  expect(first.clusters).toEqual(clusters);

  const [lost, kept] = first.certificates;
  const edited = { ...first, concurrency: 4, certificates: [{ ...kept, duration: '30d' }] };
  await writeFile(join(folder, 'certrotor.yaml'), JSON.stringify(edited));
  expect(await run(`discover --merge${flags}`)).toMatchObject({ code: 0, stdout: '' });
  expect(parse(await read())).toEqual({ ...edited, certificates: [...edited.certificates, lost] });
});

test('a new file goes where --config says, with paths from there, and --dry-run makes none', async () => {
  const { folder, run, read } = await newcomer();
  const command = 'discover --merge --kubeconfig clusters --config etc/fleet.yaml';
  const stderr = expect.stringContaining('cannot create etc/fleet.yaml (ENOENT)');
  expect(await run(command)).toMatchObject({ code: 2, stderr });
  await mkdir(join(folder, 'etc'));
  const { stdout } = await run(`${command} --dry-run`);
  expect(await readdir(join(folder, 'etc'))).toEqual([]);
  await run(command);
  expect(await read('etc/fleet.yaml')).toBe(stdout);
  expect((await run('clusters --config etc/fleet.yaml')).stdout).toContain('2 clusters');
});

test('contexts of --kubeconfig that the file does not list are named, and fail the run', async () => {
  const { run, read } = await newcomer();
  await run('discover --merge --kubeconfig clusters --context a');
  const before = await read();
  const stderr = expect.stringContaining('--kubeconfig has b, which certrotor.yaml does not list');
  expect(await run('discover --merge --kubeconfig clusters')).toMatchObject({ code: 1, stderr });
  expect(await read()).toBe(before);
});

const down = { ...plane.product, server: `https://127.0.0.1:${await freePort()}` };

test('a new entry is kept by label from a cluster that is not selected, or does not answer', async () => {
  const text = `clusters:
  - {kubeconfig: ./fleet, contexts: [main], labels: {env: prod}}
  - {kubeconfig: ./fleet, contexts: [down], labels: {env: dev}}
`;
  for (const [flags, code] of [
    [' --selector env=prod', 0],
    ['', 1],
  ] as const) {
    const { run, read } = await workplace(text, { main: plane.product, down });
    expect((await run(`discover --merge${flags}`)).code).toBe(code);
    expect(parse(await read()).certificates).toMatchObject([
      { name: 'new', clusterSelector: 'env in (prod)' },
      { name: 'old', clusterSelector: 'env in (prod)' },
    ]);
  }
});

test('an entry that no label could keep from such a cluster is left out, with the cause', async () => {
  const { run, read } = await workplace(OURS, { main: plane.product, down });
  const { code, stderr } = await run('discover --merge');
  expect(code).toBe(1);
  expect(stderr).toMatch(/^error: down: .*\nLeft out new .*no label tells its clusters/);
  expect(await read()).toBe(OURS);
});
