import { X509Certificate } from 'node:crypto';
import { expect } from 'vitest';
import { createTeam, installCrds, type Team } from '../../support/cert-manager.js';
import { decode } from '../../support/cluster/client.js';
import { eventually } from '../../support/eventually.js';
import { isSettled } from '../../support/operator.js';
import { DAY, fingerprints, trusts } from '../../support/pki.js';
import { createHelm } from '../../support/programs/helm.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { VALIDATING } from '../../support/webhook/callers.js';
import type { Pod } from '../../support/webhook/pod.js';
import { underTraffic } from '../../support/webhook/traffic.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);
const SETTINGS = { schedule: '0 0 29 2 *', defaults: { propagationDelay: '4s' } };
const LAG = 300;

const helmIn = async ({ namespace }: Team) => {
  const helm = await createHelm(plane);
  return async (command: string, values?: object, timeout = '90s') => {
    await helm.run(`${command} --namespace ${namespace} --wait --timeout ${timeout}`, values);
    await plane.network.sync(namespace);
  };
};
const untilReloaded = (team: Team, pod: Pod, secret: string) =>
  eventually(
    'the pod has reloaded',
    async () => pod.serving() === (await team.stored(secret)).cert,
  );
const bundlesOf = async ({ namespace }: Team): Promise<string[]> =>
  (await admin.get(`${VALIDATING}/${namespace}`)).webhooks.map(
    ({ clientConfig }: { clientConfig: { caBundle: string } }) => decode(clientConfig.caBundle),
  );

test("a chart in kubebuilder's shape lives its whole life", async ({ onTestFinished }) => {
  const team = await createTeam(plane, onTestFinished, {}, SETTINGS);
  const { namespace, cli } = team;
  const [helm, secret] = [await helmIn(team), 'webhook-server-cert'];
  const pod = await team.pod(secret, LAG, 'operator');
  const values = { port: pod.port };
  await expect(helm('install shop ./kubebuilder', values, '3s')).rejects.toThrow(/not ready/);
  await helm('uninstall shop');

  const serve = await startServe(['--watch'], cli);
  onTestFinished(serve.kill);
  await helm('install shop ./kubebuilder', values);
  expect(await team.ready('serving-cert')).toBe('True');
  expect(await team.ready('selfsigned-issuer', 'issuers')).toBe('True');
  const widgets = (version: string) => `/apis/${namespace}.example.com/${version}/widgets`;
  await admin.create(widgets('v1'), {
    apiVersion: `${namespace}.example.com/v1`,
    kind: 'Widget',
    metadata: { name: 'one' },
  });
  const calls = [() => team.admit(pod), () => admin.get(`${widgets('v2')}/one`)];
  await eventually('it admits and converts', () => Promise.all(calls.map((call) => call())));

  const first = await bundlesOf(team);
  const { failures } = await underTraffic(calls, async () => {
    await helm('upgrade shop ./kubebuilder', { ...values, extraNames: ['shop.example.com'] });
    expect(new X509Certificate((await team.stored(secret)).cert).subjectAltName).toContain(
      'shop.example.com',
    );
    await helm('rollback shop');
    await cli.succeed(`rotate ${namespace}/serving-cert`);
    await untilReloaded(team, pod, secret);
    expect(await bundlesOf(team)).toEqual(first);

    await cli.succeed(`rotate ${namespace}/serving-cert --ca --wait`);
    await untilReloaded(team, pod, secret);
    await helm('upgrade shop ./kubebuilder', values);
  });
  expect(failures).toEqual([]);
  expect(trusts(first[0]!, pod.serving()!)).toBe(false);
  expect(await team.status('serving-cert')).toMatchObject({ revision: 5 });

  const last = await team.stored(secret);
  await admin.delete(`${widgets('v1')}/one`);
  await helm('uninstall shop');
  // The rights of `manifests` do not show whether the CRD that is left holds objects.
  expect(team.verdicts(await cli.succeed('status'))).toEqual({
    [`crd/widgets.team.example.com`]: 'Unknown Forbidden',
  });
  expect(await team.stored(secret)).toEqual(last);
  await helm('install shop ./kubebuilder', values);
  await eventually('it admits again', () => team.admit(pod));
  expect(await team.stored(secret)).toEqual(last);
  await helm('uninstall shop');
  expect(await serve.stop()).toBe(0);
}, 400_000);

test('a chart with a chain of CAs does, and its root is replaced', async ({ onTestFinished }) => {
  const team = await createTeam(plane, onTestFinished, {}, SETTINGS);
  const { namespace, cli } = team;
  const helm = await helmIn(team);
  const [hook, api] = [
    await team.pod('hook-tls', LAG, 'hook'),
    await team.pod('api-tls', LAG, 'api'),
  ];
  const values = { ports: { hook: hook.port, api: api.port } };
  const serve = await startServe(['--watch'], cli);
  onTestFinished(serve.kill);
  await helm('install shop ./ca-chain', values);
  const calls = [
    () => team.admit(hook, api),
    () => admin.get(`/apis/api.${namespace}.example.com/v1/prices`),
  ];
  await eventually('it admits and aggregates', () => Promise.all(calls.map((call) => call())));

  const root = (await team.stored('root-ca')).cert;
  expect(await bundlesOf(team)).toEqual([root, root]);
  const reloaded = () =>
    Promise.all([untilReloaded(team, hook, 'hook-tls'), untilReloaded(team, api, 'api-tls')]);
  const { failures } = await underTraffic(calls, async () => {
    await helm('upgrade shop ./ca-chain', { ...values, duration: '240h' });
    const { validTo } = new X509Certificate((await team.stored('hook-tls')).cert);
    expect(Math.round((Date.parse(validTo) - Date.now()) / DAY)).toBe(10);
    await cli.succeed(`rotate ${namespace}/hook`);
    await reloaded();

    const { results } = await cli.succeed(`rotate ${namespace}/root --wait`);
    expect(results.map(isSettled)).toEqual([true, true, true]);
    await reloaded();
    expect(team.verdicts(await cli.succeed('status'))).toEqual({
      'team/root': 'Healthy NoTargets',
      'team/hook': 'Healthy Valid',
      'team/api': 'Healthy Valid',
    });
    await cli.succeed(`retire ${namespace}/root --force`);
  });
  expect(failures).toEqual([]);
  const next = await team.stored('root-ca');
  expect(next.cert).not.toBe(root);
  expect([next.ca, ...(await bundlesOf(team))].map(fingerprints)).toEqual(
    Array(3).fill(fingerprints(next.cert)),
  );

  expect(await serve.stop()).toBe(0);
  await cli.succeed('reconcile');
  expect(await team.writesDuring(() => cli.succeed('reconcile'))).toEqual([]);
  await helm('uninstall shop');
  expect((await cli.succeed('status')).results).toEqual([]);
  expect((await team.stored('root-ca')).cert).toBe(next.cert);
}, 400_000);

test.for([
  ['kubebuilder', { operator: 'webhook-server-cert' }],
  ['ca-chain', { hook: 'hook-tls', api: 'api-tls' }],
] as const)(
  'the install of a chart in the shape %s logs no error',
  async ([chart, apps], { onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    const discovery = { mode: 'manage', namespaceSelector: `estate=${team.id}` };
    await team.configure({}, { ...SETTINGS, discovery });
    const helm = await helmIn(team);
    const ports: Record<string, number> = {};
    for (const [app, secret] of Object.entries(apps))
      ports[app] = (await team.pod(secret, LAG, app)).port;
    const serve = await startServe(['--watch'], team.cli);
    onTestFinished(serve.kill);
    await serve.logged(/^swept/, 2);

    await helm(`install shop ./${chart}`, { port: ports.operator, ports });
    await eventually('it admits', () => team.admit());

    await serve.stop();
    await helm('uninstall shop');
    expect(serve.logs.filter(({ level }) => level === 'error')).toEqual([]);
  },
);

test('under --watch, a deleted Secret comes back', async ({ onTestFinished }) => {
  const team = await createTeam(plane, onTestFinished, {}, SETTINGS);
  await team.issuer('self');
  await team.certificate('web');
  await team.cli.succeed('reconcile');
  const serve = await startServe(['--watch'], team.cli);
  onTestFinished(serve.kill);
  await serve.logged(/^watching/);
  await serve.logged(/^swept/, 2);
  const before = await team.stored('web-tls');
  await admin.delete(team.secretPath('web-tls'));
  await eventually('it is issued again', async () => (await team.stored('web-tls')).cert);
  expect((await team.stored('web-tls')).ca).toContain(before.ca);
});
