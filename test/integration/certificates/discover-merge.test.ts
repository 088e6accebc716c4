import {
  chmod,
  lstat,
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
  const added = merged.slice(saved(OURS).length, merged.lastIndexOf('true') + 'true'.length);
  expect(merged).toBe(saved(OURS + added.replaceAll('\r\n', '\n') + REST));
  expect(added).toContain('# Managed, because');
  expect(parse(added)).toEqual([
    { name: 'new', secret: 'new/tls', service: 'new/webhook', awaitInstall: true },
  ]);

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
  ['nothing', '', /missing or empty.*"> certrotor.yaml" empties it/],
])('a file with %s is refused untouched', async (_, text, cause) => {
  const { run, read } = await workplace(text);
  expect(await run('discover --merge')).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(cause),
  });
  expect(await read()).toBe(text);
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
