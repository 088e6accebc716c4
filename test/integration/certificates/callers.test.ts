import { expect } from 'vitest';
import { decode, encode, type Json } from '../../support/cluster/client.js';
import { createOperator, type Operator } from '../../support/operator.js';
import { certificatesIn, fingerprints, makeCa, makeLeaf, trusts } from '../../support/pki.js';
import { holdInHub, HUB, reconcilePastEveryWait, verdictOf } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import {
  addService,
  admissionChecks,
  byService,
  byUrl,
  extraWebhook,
  VALIDATING,
} from '../../support/webhook/callers.js';
import type { Install } from '../../support/webhook/install.js';

const { plane, admin, test } = await useCluster();
const { expectAdmitted, expectOldAndNewPodAdmitted } = admissionChecks(admin);

const listed = ({ namespace }: Install) => [`validatingwebhookconfiguration/${namespace}`];

/** Gives the shop a running leaf, from its original CA, that covers one more host. */
async function alsoCover(shop: Install, host: string): Promise<string> {
  const { ca } = shop.original;
  const leaf = await makeLeaf(ca, { names: [shop.dnsName, host] });
  await shop.writePair({ ca, leaf });
  await shop.pod.restart();
  return leaf.cert;
}

async function addWebhooks(shop: Install, ...webhooks: object[]): Promise<void> {
  const operations = webhooks.map((value) => ({ op: 'add', path: '/webhooks/-', value }));
  await admin.patch(shop.target('validating').path, operations);
}

/** A webhook configuration beside the shop's own. Gives its name. */
async function addConfiguration(shop: Install, ...webhooks: object[]): Promise<string> {
  const name = `${shop.namespace}-extra`;
  await admin.create(VALIDATING, { metadata: { name }, webhooks });
  return name;
}

/** The scenario's own user may not read the hub. */
function withHub(shop: Install, settings: object): Promise<Operator> {
  const certificates = [{ ...shop.certificate, ...settings }];
  return createOperator(plane.folder, { main: plane.product }, { hub: HUB, certificates });
}

/** The write is held however long we wait, no admission fails, and `plan` says the same. */
async function expectHeld(shop: Install, cli: Operator, reason: RegExp, named: string) {
  const { cert } = await shop.stored();
  const { code, result } = await reconcilePastEveryWait(cli);

  await expectOldAndNewPodAdmitted(shop);
  expect(result).toMatchObject({ state: 'Broken', reason: expect.stringMatching(reason) });
  expect(result?.message).toContain(named);
  expect([code, (await shop.stored()).cert]).toEqual([1, cert]);
  expect((await cli.run('plan')).result?.reason).toBe(result?.reason);
}

test.concurrent.for(['an unlisted caller', 'every caller listed'])(
  'a renewal under an intermediate serves the chain to the root, with %s',
  async (callers, { scenario }) => {
    const { shop, cli, configure } = await scenario();
    const ca = await makeCa({ subject: 'CN=intermediate' }, shop.original.ca);
    const leaf = await makeLeaf(ca, { names: [shop.dnsName], days: [-300, 10] });
    await shop.replaceData({
      'tls.crt': leaf.cert + ca.cert,
      'tls.key': leaf.key,
      'ca.crt': ca.cert,
      'ca.key': ca.key,
    });
    await shop.pod.restart();
    if (callers === 'an unlisted caller') await configure({ targets: listed(shop) });
    await expectAdmitted(shop);

    await reconcilePastEveryWait(cli);

    await expectOldAndNewPodAdmitted(shop);
    const [renewed, ...chain] = fingerprints((await shop.stored()).cert);
    expect(renewed).not.toBe(fingerprints(leaf.cert)[0]);
    expect(chain).toEqual(fingerprints(ca.cert));
    expect(verdictOf(await cli.run('status'))).toBe('Healthy Valid');
  },
);

test.concurrent(
  'a Service that is added to a certificate keeps its CA while its pods have not reloaded',
  async ({ scenario }) => {
    const [{ shop, cli, configure }, { shop: second }] = await Promise.all([
      scenario({ secret: 'empty' }),
      scenario(),
    ]);
    await cli.succeed('reconcile');
    await shop.pod.restart();

    await configure({ service: [shop.certificate.service, second.certificate.service] });
    const lagging = await reconcilePastEveryWait(cli);

    await expectAdmitted(second);
    await second.serve(await shop.stored());
    await expectAdmitted(second, 'a new pod');
    await expectOldAndNewPodAdmitted(shop);
    expect(verdictOf(lagging)).toBe('Due StaleCertificateServed');
    expect(verdictOf(await cli.run('status'))).toBe('Healthy Valid');
  },
);

async function addUnconfiguredService(shop: Install): Promise<string> {
  await addService(plane, shop, 'metrics');
  await alsoCover(shop, `metrics.${shop.namespace}.svc`);
  return addConfiguration(shop, extraWebhook(shop, 'metrics', byService(shop, 'metrics')));
}

test.concurrent(
  'a caller of another Service that the leaf covers holds a CA switch',
  async ({ scenario }) => {
    const { shop, cli } = await scenario();
    const caller = await addUnconfiguredService(shop);

    await cli.run('rotate shop --ca');

    await expectHeld(shop, cli, /^UnlistedTarget$/, caller);
  },
);

test.concurrent(
  "a leaf from the same CA is held if it would lose another Service's name",
  async ({ scenario }) => {
    const { shop } = await scenario();
    const caller = await addUnconfiguredService(shop);
    const cli = await withHub(shop, { issuer: await holdInHub(admin, shop.original.ca) });

    await expectHeld(shop, cli, /^CallerWouldFail$/, caller);
  },
);

test.concurrent('an unlisted caller that fails is Broken, and is named', async ({ scenario }) => {
  const { shop, cli, configure } = await scenario();
  await configure({ targets: listed(shop) });
  await shop.setBundles('', ['mutating']);
  await shop.untilRefused();

  const { code, result } = await cli.run('reconcile');

  expect(result).toMatchObject({ state: 'Broken', reason: 'UnlistedTarget' });
  expect(result?.message).toContain(`MutatingWebhookConfiguration/${shop.namespace}`);
  expect([code, await shop.bundle('mutating')]).toEqual([1, '']);
});

test.concurrent(
  'public roots stay in the caBundle that has them, go nowhere else, and never block a repair',
  async ({ scenario }) => {
    const { shop, cli } = await scenario();
    // The names bring each to the size of a real root.
    const names = Array.from({ length: 12 }, (_, index) => `${'x'.repeat(50)}${index}.example`);
    const roots = await Promise.all(
      Array.from({ length: 145 }, (_, index) => makeCa({ subject: `CN=Root ${index}`, names })),
    );
    const publicRoots = roots.map(({ cert }) => cert).join('');
    const rootsIn = (pem: string) =>
      certificatesIn(pem).filter(({ subject }) => subject.startsWith('CN=Root')).length;
    await shop.setBundles(publicRoots + shop.original.ca.cert, ['mutating']);
    const nine = Array.from({ length: 9 }, (_, index) => `extra-${index}`);
    await addWebhooks(shop, ...nine.map((name) => extraWebhook(shop, name, byService(shop))));
    const { path } = shop.target('validating');
    await cli.run('reconcile');

    const { webhooks } = await admin.get(path);
    for (const { clientConfig } of webhooks) delete clientConfig.caBundle;
    await admin.merge(path, { webhooks });
    await cli.run('reconcile');
    await expectAdmitted(shop);
    await cli.succeed('rotate shop --ca');
    await cli.settle();

    await expectOldAndNewPodAdmitted(shop);
    const elsewhere = (await admin.get(path)).webhooks.map(({ clientConfig }: Json) =>
      decode(clientConfig.caBundle),
    );
    expect(rootsIn([...elsewhere, (await shop.stored()).ca].join(''))).toBe(0);
    expect(rootsIn(await shop.bundle('mutating'))).toBe(145);
  },
);

// A URL webhook is a caller of every leaf that covers its host, so these run one at a time.

test.for(['127.0.0.1', 'localhost'])(
  'a listed webhook at %s, which only the adopted leaf names, works throughout a CA rotation',
  async (host, { scenario }) => {
    const { shop, cli, configure } = await scenario({ targets: ['validating'] });
    await alsoCover(shop, host);
    await addWebhooks(shop, extraWebhook(shop, 'url', byUrl(shop, host)));
    await configure({ targets: listed(shop) });

    await cli.succeed('rotate shop --ca');
    await expectOldAndNewPodAdmitted(shop);
    await cli.settle();

    await expectOldAndNewPodAdmitted(shop);
    expect(trusts(shop.original.ca.cert, (await shop.stored()).cert)).toBe(false);
  },
);

test('an unlisted URL webhook holds a CA switch until it has the new CA', async ({
  scenario,
  onTestFinished,
}) => {
  const { shop, cli } = await scenario();
  await alsoCover(shop, '127.0.0.1');
  const caller = await addConfiguration(shop, extraWebhook(shop, 'url', byUrl(shop)));
  onTestFinished(() => admin.delete(`${VALIDATING}/${caller}`));

  await cli.run('rotate shop --ca');
  await expectHeld(shop, cli, /^UnlistedTarget$/, caller);

  const value = encode((await shop.stored()).ca);
  await admin.patch(`${VALIDATING}/${caller}`, [
    { op: 'add', path: shop.target('validating').pointer, value },
  ]);
  await cli.settle();
  await expectOldAndNewPodAdmitted(shop);
  expect(trusts(shop.original.ca.cert, (await shop.stored()).cert)).toBe(false);
});

test("a first install is Broken until the names cover a URL target's host", async ({
  scenario,
}) => {
  const { shop, cli, configure } = await scenario({ secret: 'empty', targets: ['validating'] });
  const url = `https://127.0.0.1:${shop.pod.port}/validating`;
  await admin.patch(shop.target('validating').path, [
    { op: 'add', path: '/webhooks/0/clientConfig', value: { url } },
  ]);
  await configure({ targets: listed(shop) });

  const outcomes = [await cli.run('plan'), await cli.run('reconcile')];

  for (const { result } of outcomes) {
    expect(result).toMatchObject({ state: 'Broken', reason: 'HostNotCovered' });
    expect(result?.message).toContain('127.0.0.1');
  }
  await configure({ targets: listed(shop), ipAddresses: ['127.0.0.1'] });
  await cli.settle();
  await shop.pod.restart();
  await expectAdmitted(shop);
});

test.for(['issuer', 'nameConstraints'])(
  "a leaf that %s would leave without a URL target's host is held until that is configured",
  async (cause, { scenario }) => {
    const { shop } = await scenario({ targets: ['validating'] });
    const adopted = await alsoCover(shop, 'localhost');
    await addWebhooks(shop, extraWebhook(shop, 'url', byUrl(shop, 'localhost')));
    const settings = {
      targets: ['validating', 'url'].map((name) => `${listed(shop)}/${name}.example.com`),
      ...(cause === 'issuer'
        ? { issuer: await holdInHub(admin, await makeCa()) }
        : { ca: { nameConstraints: true } }),
    };
    const cli = await withHub(shop, settings);

    await expectHeld(shop, cli, /^(CallerWouldFail|HostNotCovered)$/, 'localhost');

    const certificates = [{ ...shop.certificate, ...settings, dnsNames: ['localhost'] }];
    await cli.configure({ hub: HUB, certificates });
    await cli.settle();
    await expectOldAndNewPodAdmitted(shop);
    expect((await shop.stored()).cert).not.toBe(adopted);
  },
);
