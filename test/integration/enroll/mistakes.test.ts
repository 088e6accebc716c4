// The wrong file, the wrong hub and another fleet: none may cost a running hub its rights.

import { readdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { runCli } from '../../support/cli.js';
import type { Access } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { kubeconfig } from '../../support/cluster/kubeconfig.js';
import { accountAccess, isAllowed } from '../../support/cluster/rbac.js';
import { administrator, census } from '../../support/enrollment.js';
import { eventually } from '../../support/eventually.js';
import { install } from '../../support/webhook/install.js';

const [hub, member] = await Promise.all([startControlPlane(), startControlPlane()]);
afterAll(() => Promise.all([hub.stop(), member.stop()]));

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const both = { hub: hub.adminAccess, one: member.adminAccess };
const inFolder = { clusters: [{ kubeconfig: './clusters' }] };
const inHub = (namespace: string) => ({ clusters: [{ secrets: { namespace } }] });

for (const namespace of ['a', 'b']) {
  for (const { admin } of [hub, member])
    await admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
  const metadata = { name: 'certrotor' };
  await hub.admin.create(`/api/v1/namespaces/${namespace}/serviceaccounts`, { metadata });
}
const [shop, till] = await Promise.all([install(member), install(member)]);
const work = { certificates: [shop.certificate] };
const otherWork = { certificates: [{ ...till.certificate, name: 'till' }] };
const start = (config: object, contexts: Record<string, Access> = both) =>
  administrator(hub.folder, contexts, { ...work, ...config });
const state = (by?: 'version') => Promise.all([census(hub.admin, by), census(member.admin, by)]);

/** What `enroll` reads of the chart. Gives what upgrades it. */
async function installChart(config: object) {
  const [binding, map] = [`${RBAC}/clusterrolebindings`, '/api/v1/namespaces/a/configmaps'];
  const dataOf = (given: object) => ({ 'certrotor.yaml': JSON.stringify({ ...work, ...given }) });
  await hub.admin.create(binding, {
    metadata: { name: 'chart', labels: { 'certrotor/role': 'hub' } },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'chart' },
    subjects: [{ kind: 'ServiceAccount', namespace: 'a', name: 'certrotor' }],
  });
  await hub.admin.create(map, { metadata: { name: 'certrotor' }, data: dataOf(config) });
  onTestFinished(async () => {
    await hub.admin.delete(`${binding}/chart`);
    await hub.admin.delete(`${map}/certrotor`);
  });
  return (next: object) => hub.admin.merge(`${map}/certrotor`, { data: dataOf(next) });
}

test('the rights that the installed chart needs stay until it is upgraded', async () => {
  const upgrade = await installChart(inHub('a'));
  const cli = await start(inHub('a'));
  expect((await cli.succeed('enroll one')).of('(fleet)').warnings).toBeUndefined();

  const next = { ...inHub('a'), ...otherWork };
  await cli.configure(next);
  const early = await cli.succeed('enroll one');
  expect(early.writes.join()).not.toContain('delete');
  expect(early.of('one').warnings[0]).toContain('after helm upgrade');
  expect(early.of('(fleet)').warnings).toEqual([expect.stringContaining('another configuration')]);
  for (const config of [{ ...inHub('a'), ...work }, next]) {
    await cli.configure(config);
    expect((await cli.succeed('clusters --watch')).of('one').reason).toBe('Ready');
  }

  await upgrade(next);
  expect((await cli.succeed('enroll one')).writes).toContain(
    `one delete Role/${shop.namespace}/certrotor-fleet`,
  );
  await cli.succeed('unenroll one');
});

test("a right is never granted for the chart's configuration alone", async () => {
  await installChart({ ...inHub('a'), ...otherWork });
  const cli = await start(inHub('a'));
  expect((await cli.succeed('enroll one')).writes.join()).not.toContain(till.namespace);
  await cli.succeed('unenroll one');
});

test.for([
  ['another namespace', inHub('a'), inHub('b'), 'reads no clusters in the namespace b'],
  ['a fault', { ...inHub('a'), servcie: 1 }, inHub('a'), "the chart's ConfigMap a/certrotor"],
] as const)('a chart that has %s is refused', async ([, installed, given, message]) => {
  await installChart(installed);
  const cli = await start(given);
  const versions = await state('version');
  for (const command of ['enroll one', 'unenroll one'])
    expect(await cli.run(command)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
  expect(await state('version')).toEqual(versions);
});

test('two fleets share a cluster and a hub under two names, and never under one', async () => {
  const before = await state();
  const [a, b] = await Promise.all([start(inHub('a')), start({ ...inHub('b'), ...otherWork })]);
  const [asA, asB] = ['--hub-account a/certrotor', '--hub-account b/certrotor'];
  await a.succeed(`enroll one ${asA}`);

  const versions = await state('version');
  const inItsFolder = await start(inFolder);
  for (const refused of [
    await b.run(`enroll one ${asB}`),
    await b.run(`unenroll one ${asB}`),
    await inItsFolder.run('enroll one'),
    await inItsFolder.run('unenroll one'),
  ])
    expect([refused.code, refused.of('one').message]).toEqual([
      1,
      expect.stringContaining("another fleet's"),
    ]);
  expect(await state('version')).toEqual(versions);

  await b.succeed(`enroll one --name b ${asB}`);
  expect((await b.succeed(`enroll one ${asB}`)).writes).toEqual([]);
  await b.succeed(`unenroll one ${asB}`);
  const toList = { verb: 'list', group: '', resource: 'secrets', namespace: 'a' };
  expect(await isAllowed(hub.admin, 'system:serviceaccount:a:certrotor', toList)).toBe(true);
  await a.succeed('clusters --watch');

  const plan = await b.succeed(`enroll one --force --dry-run ${asB}`);
  expect((await b.succeed(`enroll one --force ${asB}`)).writes).toEqual(plan.writes);
  await b.succeed('clusters --watch');
  await eventually('the first is signed out', async () => (await a.run('clusters')).code === 1);
  await b.succeed(`unenroll one ${asB}`);
  await a.succeed(`unenroll one ${asA}`);
  expect(await state()).toEqual(before);
});

test('a member is not taken for the hub, though it is the current context and has the namespace', async () => {
  const cli = await start(inHub('a'));
  await cli.succeed('enroll one --context hub');
  await cli.useContexts({ one: member.adminAccess, hub: hub.adminAccess });

  const versions = await state('version');
  for (const command of ['enroll --all', 'unenroll one'])
    expect(await cli.run(command)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('cannot use "one" as the hub'),
    });
  expect(await state('version')).toEqual(versions);
  await cli.succeed('unenroll one --context hub');
});

test('a source that fails is not taken for an empty one', async () => {
  const metadata = { name: 'own' };
  await member.admin.create('/api/v1/namespaces/default/serviceaccounts', { metadata });
  const cli = await start({});
  const file = join(cli.folder, 'inventory');
  const clusters = [{ exec: { command: 'cat', args: [file] } }, ...inFolder.clusters];
  await cli.configure({ ...work, clusters });
  const listed = kubeconfig({ one: await accountAccess(member, 'default', 'own') });
  await writeFile(file, listed);
  await cli.succeed('enroll one');

  await rm(file);
  const versions = await state('version');
  expect(await cli.run('enroll one')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('the clusters of exec:cat are unknown'),
  });
  expect(await state('version')).toEqual(versions);
  await writeFile(file, listed);
  await cli.succeed('unenroll one');
});

test('a run that lost its credential is finished, and a second unenroll has nothing to do', async () => {
  const before = await state();
  const cli = await start(inFolder);
  await cli.succeed('enroll one');
  await rm(join(cli.folder, 'clusters/one.yaml'));
  expect((await cli.succeed('enroll one')).writes).toEqual([expect.stringContaining('one.yaml')]);

  await cli.succeed('unenroll one');
  expect((await cli.succeed('unenroll one')).of('one').message).toBe('It is not enrolled.');
  expect(await state()).toEqual(before);
});

test('an unenroll that is stopped puts the rights back', async () => {
  const cli = await start(inFolder);
  await cli.succeed('enroll one');
  const kill = new AbortController();
  const env = { KUBECONFIG: join(cli.folder, 'admin') };
  const stopped = runCli(['unenroll', 'one'], { folder: cli.folder, env, kill: kill.signal });
  const bindings = `${RBAC}/clusterrolebindings?labelSelector=certrotor/enrollment`;
  while ((await member.admin.get(bindings)).items.length > 0);
  kill.abort('SIGTERM');

  expect((await stopped).stdout).toContain('It was stopped. Run this again.');
  await eventually('it has its rights', () => cli.succeed('clusters --watch'));
  await cli.succeed('unenroll one');
});

test('--force does not forget a cluster that answers, and refuses the context', async () => {
  const cli = await start(inFolder);
  await cli.succeed('enroll one');
  await cli.useContexts({ one: await member.limitedUser('reader', []) });
  expect((await cli.run('unenroll one --force')).of('one').reason).toBe('Forbidden');
  expect(await readdir(join(cli.folder, 'clusters'))).toEqual(['one.yaml']);
  await cli.useContexts(both);
  await cli.succeed('unenroll one');
});
