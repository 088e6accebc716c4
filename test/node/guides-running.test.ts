// The guides' ways to run certrotor without a hub, by their own commands.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { startControlPlane } from '../support/cluster/control-plane.js';
import { census } from '../support/enrollment.js';
import { eventually } from '../support/eventually.js';
import { readerAt } from '../support/guides/reader.js';
import { openTerminal } from '../support/guides/terminal.js';
import { installKnativeCrds } from '../support/knative.js';
import { useNode } from '../support/node/use.js';
import { deployWebhook } from '../support/node/workloads.js';
import { install } from '../support/webhook/install.js';

const [node, member] = await Promise.all([useNode(), startControlPlane()]);
afterAll(() => member.stop());
// The stand-in's own user has a binding of the name that `manifests` prints.
await member.admin.delete('/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/certrotor');
const terminal = await openTerminal(node, { 'prod-1': member });
const { edit, follow } = readerAt(terminal);
const shop = await install(member, { namespace: 'shop', lag: 200 });
const listShop = (folder: string) =>
  edit(`${folder}/certrotor.yaml`, (file) => ({ ...file, certificates: [shop.certificate] }));
const hasRecord = async () => (await member.admin.send('GET', shop.recordPath)).status === 200;

test('Without a hub, a webhook is adopted and its Secret stays as it was', async () => {
  const own = await deployWebhook(node, 'own', { reads: 'reloads' });
  const before = await own.entry('tls.crt');
  const elsewhere = readerAt(await openTerminal(node));
  expect(await elsewhere.follow('docs/adopting.md#without-a-hub')).toMatch(/own +Healthy +Valid/);
  expect(await own.entry('tls.crt')).toBe(before);
  expect(await node.kubectl('get', 'secrets', '--namespace=own')).toContain('tls-certrotor');
});

test('In a cluster that no hub can reach', async () => {
  await follow('docs/hub.md#write-two-files');
  await terminal.run('rm certrotor.yaml');
  expect(await follow('docs/running.md#in-a-cluster-that-no-hub-can-reach')).toMatch(
    /edge-7 +own\/webhook +Healthy/,
  );
  await node.kubectl('delete', 'secret', 'tls-certrotor', '--namespace=own');
  await follow('docs/running.md#have-it-renew-them-too');
  await eventually('it is adopted', () =>
    node.kubectl('get', 'secret', 'tls-certrotor', '--namespace=own'),
  );
  await terminal.run('helm uninstall certrotor -n certrotor --wait; rm certrotor.yaml');
});

test('Outside Kubernetes', async () => {
  expect(await follow('docs/running.md#outside-kubernetes')).toMatch(/prod-1 +shop +Healthy/);
  expect(await hasRecord()).toBe(true);
  await terminal.run('certrotor unenroll prod-1');
});

test('Prepare a cluster by hand', async () => {
  expect(await follow('docs/running.md#prepare-a-cluster-by-hand')).toMatch(/prod-1 +Healthy/);
  const { users } = parse(await readFile(join(terminal.folder, 'clusters/prod-1.yaml'), 'utf8'));
  expect(users).toEqual([{ name: 'certrotor', user: { token: expect.any(String) } }]);
});

test('As a CronJob, without Helm', async () => {
  await shop.setBundles('');
  await shop.untilRefused();
  await listShop('infra/cronjob');
  await follow('docs/running.md#as-a-cronjob-without-helm');
  await terminal.run(`kubectl -n certrotor create job now --from cronjob/certrotor
    kubectl -n certrotor wait job/now --for=condition=Complete --timeout=5m
    kubectl -n certrotor delete cronjob/certrotor secret/certrotor-clusters --cascade=foreground`);
  await shop.untilWorking();
});

test("On Knative, as far as Knative's CRDs go", async () => {
  for (const { admin } of [node, member]) await installKnativeCrds(admin);
  await listShop('infra/knative');
  await follow('docs/running.md#on-knative');

  const secrets = await readFile(join(terminal.folder, 'infra/knative/secrets.env'), 'utf8');
  const token = /TRIGGER_TOKEN=(\w{64})/.exec(secrets)?.[1];
  expect(await node.kubectl('get', 'triggers', '-A', '-o', 'yaml')).toContain(`token=${token}`);
  const sources = await member.admin.get('/apis/sources.knative.dev/v1/apiserversources');
  expect(sources.items[0].spec.sink.uri).toMatch(/\?cluster=prod-1&token=\w{64}$/);
});

test('Leave, if you did not use enroll', async () => {
  expect(await hasRecord()).toBe(true);
  await follow('docs/leaving.md#if-you-did-not-use-enroll');
  expect(await hasRecord()).toBe(false);
  expect((await census(member.admin)).filter((line) => /\/certrotor $/.test(line))).toEqual([
    'NamespaceList /certrotor ',
  ]);
  await shop.untilWorking();
});

test('Give your own chart a certificate', async () => {
  expect(await follow('docs/gitops.md#give-your-own-chart-a-certificate')).toContain('example-tls');
  const creating = ['create', 'configmap', 'trial', '--namespace=example', '--dry-run=server'];
  await eventually('the webhook admits', () => node.kubectl(...creating));
});
