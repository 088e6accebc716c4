import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { afterAll, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { runCli } from '../../support/cli.js';
import type { Access } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import type { ReportedResult } from '../../support/operator.js';
import { freePort } from '../../support/programs/processes.js';
import { install, type InstallOptions } from '../../support/webhook/install.js';

const plane = await startControlPlane();
const PRODUCTS: Record<string, InstallOptions> = {
  fine: {},
  sound: { layout: 'cert-controller' },
  ageing: { leaf: { days: [-80, 10] } },
  expired: { leaf: { days: [-10, -1] } },
};
const installed = await Promise.all(
  Object.entries(PRODUCTS).map(([namespace, options]) => install(plane, { namespace, ...options })),
);
// Each pod starts after its Secret was written, so none need answer 195 clusters at once.
await setTimeout(1100);
await Promise.all(installed.map(({ pod }) => pod.restart()));
afterAll(async () => {
  await Promise.all(installed.map(({ remove }) => remove()));
  await plane.stop();
});

// 200 clusters: one API server under 195 names, and five that do not answer.
const down = { ...plane.product, server: `https://127.0.0.1:${await freePort()}` };
const named = (prefix: string, count: number, access: Access): [string, Access][] =>
  Array.from({ length: count }, (_, n) => [`${prefix}-${n}`, access]);
const folder = await mkdtemp(join(plane.folder, 'work-'));
await writeKubeconfig(
  join(folder, 'fleet'),
  Object.fromEntries([
    ...named('prod', 190, plane.product),
    ...named('dev', 4, plane.product),
    ...named('=lab', 1, plane.product),
    ...named('edge', 5, down),
  ]),
);
await writeFile(
  join(folder, 'certrotor.yaml'),
  stringify({
    clusters: ['prod', 'dev', 'lab', 'edge'].map((env) => ({
      kubeconfig: './fleet',
      contexts: [`*${env}-*`],
      labels: { env },
    })),
    requestTimeout: '60s',
    live: false,
    certificates: [...Object.keys(PRODUCTS), 'absent', 'gone'].map((name) => ({
      name,
      secret: `${name}/tls`,
      service: `${name}/webhook`,
    })),
  }),
);

const run = (command: string) => runCli(command.split(' '), { folder });
const rows = (table: string): string[] =>
  (table.split('\n\n')[0]?.match(/^\S.*/gm) ?? [])
    .slice(1)
    .map((row) => row.split(/ {2,}/).slice(0, 3).join(' | '));
const results = async (command: string): Promise<ReportedResult[]> =>
  JSON.parse((await run(`${command} -o json`)).stdout).results;

test('200 clusters fit on a screen, which names each one that does not answer', async () => {
  const { code, stdout } = await run('status');
  expect(code).toBe(1);
  expect(rows(stdout)).toEqual([
    '195 clusters | expired | Broken',
    '5 clusters | 6 certificates | Unreachable',
    '195 clusters | ageing | Due',
    '195 clusters | fine | Healthy',
    '195 clusters | sound | Healthy',
  ]);
  expect(stdout).toContain('In edge-0, edge-1, edge-2, edge-3, edge-4.');
  expect(stdout).toContain('Not shown: 390 Skipped results');
  expect(stdout.split('\n').length).toBeLessThan(25);
});

test('--verbose and JSON have every result', async () => {
  const part = 'status --cluster dev-* --cluster edge-*';
  expect(rows((await run(`${part} --verbose`)).stdout)).toHaveLength(9 * 6);
  expect(await results(part)).toHaveLength(9 * 6);
});

test('a name narrows the results and the exit code, and shows a Skipped row', async () => {
  const { code, stdout } = await run('status absent --selector env=dev');
  expect(code).toBe(0);
  expect(rows(stdout)).toEqual(['4 clusters | absent | Skipped']);
});

test('--state narrows the results, and a failure that it hides still fails the run', async () => {
  const command = 'status --state due --selector env=lab';
  const { code, stdout, stderr } = await run(command);
  expect(rows(stdout)).toEqual(['=lab-0 | ageing | Due']);
  expect(code).toBe(1);
  expect(stderr).toBe('note: --state hides 1 Broken or Unreachable result\n');
  expect(await results(command)).toMatchObject([{ name: 'ageing', state: 'Due' }]);
});

test.each(['status fine', 'plan', 'clusters', 'wait fine'])(
  '%s visits only the clusters that pass every --selector and --cluster',
  async (command) => {
    const all = await results(`${command} -l env!=prod -l env!=edge --cluster *-0`);
    expect(new Set(all.map(({ cluster }) => cluster))).toEqual(new Set(['=lab-0', 'dev-0']));
  },
);

test('CSV has a record for each result, Skipped too, and no cell that is a formula', async () => {
  const { stdout } = await run('status --selector env=lab -o csv');
  const records = stdout.trimEnd().split('\r\n');
  expect(records.map((record) => record.split(',').slice(0, 4).join())).toEqual([
    'cluster,kind,name,state',
    "'=lab-0,Certificate,expired,Broken",
    "'=lab-0,Certificate,ageing,Due",
    "'=lab-0,Certificate,absent,Skipped",
    "'=lab-0,Certificate,gone,Skipped",
    "'=lab-0,Certificate,fine,Healthy",
    "'=lab-0,Certificate,sound,Healthy",
  ]);
});

test('plan groups equal writes, and lists bookkeeping only when asked', async () => {
  const { stdout } = await run('plan --selector env=dev');
  // What no cluster has keeps its row.
  expect(rows(stdout)).toEqual([
    '4 clusters | expired | Broken',
    '4 clusters | ageing | Due',
    '4 clusters | absent | Skipped',
    '4 clusters | gone | Skipped',
    '4 clusters | fine | Healthy',
    '4 clusters | sound | Healthy',
  ]);
  expect(stdout).toMatch(/Not shown: .*bookkeeping writes/);
  expect(stdout).not.toContain('Secret/fine/tls-certrotor');
  const verbose = await run('plan --selector env=dev --verbose');
  expect(verbose.stdout.match(/would create Secret\/fine\/tls-certrotor/g)).toHaveLength(4);
});
