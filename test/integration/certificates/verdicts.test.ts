import { expect } from 'vitest';
import { encode } from '../../support/cluster/client.js';
import { eventually } from '../../support/eventually.js';
import { createOperator, type Operator } from '../../support/operator.js';
import { trusts } from '../../support/pki.js';
import { reconcilePastEveryWait, verdictOf, warningsOf } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { admissionChecks } from '../../support/webhook/callers.js';
import type { Install } from '../../support/webhook/install.js';
import { crdGroup, crdManifest, CRDS } from '../../support/webhook/targets.js';

const { plane, admin, test } = await useCluster();
const { admission, expectOldAndNewPodAdmitted } = admissionChecks(admin);

const GATEKEEPER = 'externaldata.gatekeeper.sh';
const PROVIDERS = `/apis/${GATEKEEPER}/v1beta1/providers`;
await admin.create(CRDS, crdManifest(GATEKEEPER, 'Provider', ['v1beta1']));
await eventually('Providers are served', () => admin.get(PROVIDERS));

const pause = ({ secretPath }: Install) =>
  admin.merge(secretPath, { metadata: { annotations: { 'certrotor/paused': 'true' } } });

async function remove(...paths: string[]): Promise<void> {
  for (const path of paths) await admin.delete(path);
}

test.concurrent.for([
  ['a wiped caBundle', { days: [-1, 365], wiped: true }, 'Broken'],
  ['an expired leaf', { days: [-10, -1], wiped: false }, 'Broken'],
  ['a leaf near its end', { days: [-300, 10], wiped: false }, 'Due'],
] as const)(
  'pausing stops the writes but not the verdict on %s',
  async ([, { days, wiped }, state], { scenario }) => {
    const { shop, cli, observe } = await scenario({ leaf: { days } });
    await pause(shop);
    if (wiped) await shop.setBundles('');

    const { outcome, written } = await observe(() => cli.run('reconcile'));

    expect((await admission(shop)) === 'admitted').toBe(state === 'Due');
    expect(written).toEqual([]);
    expect(outcome).toMatchObject({
      code: state === 'Broken' ? 1 : 0,
      result: { state, message: expect.stringMatching(/paused/i) },
    });
  },
);

test.concurrent('a paused certificate that works is Skipped', async ({ scenario }) => {
  const { shop, cli, observe } = await scenario();
  await pause(shop);

  expect(await observe(() => cli.run('reconcile'))).toMatchObject({
    outcome: { code: 0, result: { state: 'Skipped', reason: 'Paused' } },
    written: [],
  });
});

test.concurrent.for([
  ['nothing', undefined, 0, 'Skipped', 'NotInstalled'],
  ['a CRD whose objects cannot be listed', 'crd', 0, 'Unknown', 'Forbidden'],
  ['an admission webhook', 'validating', 1, 'Broken', 'ServiceMissing'],
] as const)(
  'the Secret stays gone after an uninstall that leaves %s behind',
  async ([, leftover, code, state, reason], { scenario }) => {
    const targets = ['validating', 'crd'] as const;
    const { shop, cli } = await scenario({ targets });
    await cli.succeed('reconcile');
    const removed = targets.filter((kind) => kind !== leftover).map(shop.target);
    await remove(...removed.map(({ path }) => path), shop.servicePath, shop.secretPath);
    for (const { path } of removed)
      await eventually('it is gone', async () => (await admin.send('GET', path)).status === 404);

    const outcome = await reconcilePastEveryWait(cli);

    expect((await admin.send('GET', shop.secretPath)).status).toBe(404);
    expect(outcome).toMatchObject({ code, result: { state, reason } });
  },
);

test.concurrent(
  'a CRD without its Service is a leftover once it is empty',
  async ({ scenario }) => {
    const { shop } = await scenario({ targets: ['crd'] });
    const settings = { certificates: [shop.certificate] };
    const cli = await createOperator(plane.folder, { main: plane.product }, settings);
    await cli.succeed('reconcile');
    await remove(shop.servicePath, shop.secretPath);
    expect(verdictOf(await cli.run('reconcile'))).toBe('Broken ServiceMissing');

    await remove(`/apis/${crdGroup(shop.namespace)}/v1/widgets/one`);

    expect(verdictOf(await reconcilePastEveryWait(cli))).toBe('Skipped NotInstalled');
    expect((await admin.send('GET', shop.secretPath)).status).toBe(404);
  },
);

test.concurrent('a Service that nothing calls is not Healthy', async ({ scenario }) => {
  const { cli } = await scenario({ targets: [] });

  expect(await cli.run('reconcile')).toMatchObject({
    code: 0,
    result: { state: 'Skipped', reason: 'NoTargets' },
  });
});

test.concurrent('an install hook gets a Secret ahead of its Service', async ({ scenario }) => {
  const settings = { awaitInstall: false };
  const { shop, cli } = await scenario({ secret: 'absent', targets: [], settings });
  await remove(shop.servicePath);

  const { result } = await cli.succeed('reconcile');

  const { ca, cert } = await shop.stored();
  expect(trusts(ca, cert)).toBe(true);
  expect(result).toMatchObject({ state: 'Healthy', reason: 'NoTargets' });
});

test.concurrent('nothing is written ahead of the Service', async ({ scenario }) => {
  const { shop, cli, observe } = await scenario({ secret: 'absent', targets: [] });
  await remove(shop.servicePath);

  expect(await observe(() => cli.run('reconcile'))).toMatchObject({
    outcome: { code: 0, result: { state: 'Skipped', reason: 'NotInstalled' } },
    written: [],
  });
});

test.concurrent(
  'an unlisted Provider that calls the Service holds a CA switch',
  async ({ scenario }) => {
    const { shop, cli } = await scenario();
    await admin.create(PROVIDERS, {
      apiVersion: `${GATEKEEPER}/v1beta1`,
      kind: 'Provider',
      metadata: { name: 'scanner' },
      spec: {
        url: `https://${shop.dnsName}:${shop.pod.port}/scan`,
        caBundle: encode(shop.original.ca.cert),
      },
    });

    await cli.run('rotate shop --ca');
    const { code, result } = await reconcilePastEveryWait(cli);

    expect(result).toMatchObject({ state: 'Broken', reason: 'UnlistedTarget' });
    expect(result?.message).toContain('Provider/scanner');
    expect([code, (await shop.stored()).cert]).toEqual([1, shop.original.leaf.cert]);
    await expectOldAndNewPodAdmitted(shop);
  },
);

/** Someone who may do all that a certificate needs, to every resource but this one. */
async function withoutRightTo(resource: string, shop: Install): Promise<Operator> {
  const resources = [
    ...['validatingwebhookconfigurations', 'mutatingwebhookconfigurations', 'apiservices'],
    ...['customresourcedefinitions', 'providers', 'namespaces', 'secrets', 'events', 'services'],
    ...['endpointslices', 'pods', 'pods/portforward', 'pods/proxy'],
    ...['deployments', 'statefulsets', 'daemonsets'],
  ].filter((each) => each !== resource);
  const main = await plane.limitedUser(`limited-${shop.namespace}`, [
    { apiGroups: ['*'], resources, verbs: ['get', 'list', 'create', 'patch'] },
  ]);
  return createOperator(plane.folder, { main }, { certificates: [shop.certificate] });
}

test.concurrent(
  'without the right to list Providers the verdict is Unknown, and a CA switch is held',
  async ({ scenario }) => {
    const { shop } = await scenario({ secret: 'empty' });
    const cli = await withoutRightTo('providers', shop);
    await cli.succeed('reconcile');
    await shop.pod.restart();
    const first = await shop.stored();
    const message = expect.stringMatching(/list\b.*providers/);
    expect((await cli.succeed('status')).result).toMatchObject({ state: 'Unknown', message });

    await cli.run('rotate shop --ca');
    const held = await reconcilePastEveryWait(cli);

    await expectOldAndNewPodAdmitted(shop);
    expect(held).toMatchObject({
      code: 1,
      result: { state: 'Broken', reason: 'DiscoveryIncomplete', message },
    });
    expect((await shop.stored()).cert).toBe(first.cert);
  },
);

test.concurrent(
  'without the right to get Services, the check for an uninstall names that right',
  async ({ scenario }) => {
    const { shop } = await scenario({ targets: ['validating'] });
    const cli = await withoutRightTo('services', shop);
    await cli.succeed('reconcile');
    await remove(shop.target('validating').path, shop.servicePath, shop.secretPath);

    expect(warningsOf(await cli.succeed('reconcile'))).toMatch(/get\b.*services/i);
  },
);
