// A product changes under discovery, or says one thing and does another.

import { expect } from 'vitest';
import { encode } from '../../support/cluster/client.js';
import { altered, createEstate, type Estate, isBeyondRoutine } from '../../support/discovery.js';
import { fingerprints, makeCa, makeLeaf, makeSelfSigned, type Pair } from '../../support/pki.js';
import { reconcilePastEveryWait } from '../../support/runs.js';
import { useSharedCluster } from '../../support/scenario.js';
import { LAYOUTS } from '../../support/webhook/layouts.js';
import { startPod } from '../../support/webhook/pod.js';
import { DUE, kyverno, mounted, tlsData } from '../../support/webhook/product-shapes.js';
import { CRDS, crdManifest, targetFor } from '../../support/webhook/targets.js';

const { plane, admin, test } = await useSharedCluster();
const MANAGE = { mode: 'manage' };
const LONG = { days: [-400, 3000] } as const;
const lasting = mounted({ ...LAYOUTS.plain, ca: LONG });
const asking = (secret: string) => ({
  serviceMetadata: { annotations: { 'certrotor/secret': secret } },
});
const unfilled = (more: object) => altered(lasting, () => ({ secrets: {}, caBundle: '', ...more }));

async function pairFor(namespace: string, options = {}) {
  const ca = await makeCa(LONG);
  const leaf = await makeLeaf(ca, { names: [`hook.${namespace}.svc`], ...options });
  return { ca, leaf, data: { ...tlsData(leaf), 'ca.crt': ca.cert } };
}
const addSecret = (namespace: string, name: string, stringData: object) =>
  admin.create(`/api/v1/namespaces/${namespace}/secrets`, { metadata: { name }, stringData });

/** A managed product, and a way to start a pod that mounts another Secret, or none, and serves `pair`. */
async function movable(estate: Estate, shape = {}) {
  const serves = { secret: 'certs', cert: 'tls.crt', key: 'tls.key' };
  const mounts = [{ secretName: 'certs' }];
  const shop = await estate.install(
    'shop',
    altered(lasting, () => ({ serves, mounts, ...shape })),
  );
  await estate.cli.settle();
  async function move({ cert, key }: Pair, secretName?: string) {
    mounts.splice(0, Infinity, ...(secretName ? [{ secretName }] : []));
    Reflect.deleteProperty(Object.assign(serves, { cert, key }), 'secret');
    await shop.pod.restart();
  }
  return { shop, move, ...(await pairFor(shop.namespace)) };
}

test.concurrent(
  'a move to another Secret is seen though the caBundle stays',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const { shop, move, leaf, data } = await movable(estate);
    await addSecret(shop.namespace, 'newer', data);
    await move(leaf, 'newer');
    await shop.untilRefused();
    expect((await estate.cli.run('reconcile')).result?.reason).toBe('CABundleMismatch');
  },
);

test.concurrent(
  'an annotation that the pods have left behind changes nothing',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const { shop, move, ca, leaf, data } = await movable(estate, asking('certs'));
    await addSecret(shop.namespace, 'newer', data);
    await move(leaf, 'newer');
    await shop.setBundle(ca.cert);
    const before = await shop.versions();
    const { result } = await reconcilePastEveryWait(estate.cli);
    expect(result).toMatchObject({
      reason: 'WrongSecret',
      message: expect.stringContaining('newer'),
    });
    expect(await shop.versions()).toEqual(before);
    await shop.untilWorking();
  },
);

test.concurrent(
  'a Secret that was asked for before the webhook came is not taken for its own',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const shop = await estate.install(
      'shop',
      altered(lasting, () => asking('metrics-tls')),
    );
    const { metadata, webhooks } = await admin.get(shop.targetPath);
    await admin.delete(shop.targetPath);
    await estate.cli.succeed('reconcile');
    await admin.create(shop.targetPath.replace(/\/[^/]+$/, ''), {
      metadata: { name: metadata.name },
      webhooks,
    });
    const before = await shop.versions();
    expect((await reconcilePastEveryWait(estate.cli)).result?.reason).toBe('WrongSecret');
    expect(await shop.versions()).toEqual(before);
  },
);

test.concurrent('an unknown CA stays in the caBundle until retire', async ({ onTestFinished }) => {
  const estate = await createEstate(plane, onTestFinished, MANAGE);
  const { shop, move, ca, leaf } = await movable(estate);
  await move(leaf);
  await shop.setBundle((await shop.bundle()) + ca.cert);
  await reconcilePastEveryWait(estate.cli);
  expect(fingerprints(await shop.bundle())).toContain(fingerprints(ca.cert)[0]);
  await shop.untilWorking();
  expect(await estate.writesDuring(() => estate.cli.succeed('reconcile'))).toEqual([]);

  await estate.cli.succeed(`rotate ${shop.name} --ca`);
  await estate.cli.settle();
  expect((await estate.cli.run(`retire ${shop.name}`)).result?.reason).toBe('RetireRefused');
  const { result } = await estate.cli.run(`retire ${shop.name} --force`);
  expect(result?.reason).toBe('BadCertificateServed');
  expect(fingerprints(await shop.bundle())).toHaveLength(1);
});

test.concurrent(
  'a lost Secret is not made again for a server that no longer reads it',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const { shop, move, leaf } = await movable(estate);
    await move(leaf);
    await admin.delete(shop.secretPath('certs'));
    await shop.setBundle('');
    const before = await shop.versions();
    expect((await reconcilePastEveryWait(estate.cli)).result?.reason).toBe('CABundleMissing');
    expect(await shop.versions()).toEqual(before);
  },
);

test.concurrent(
  'neither an old record nor an annotation switches an owner off',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const shop = await estate.install('shop', lasting);
    await estate.cli.settle();
    const { ca, data } = await pairFor(shop.namespace, DUE);
    await admin.delete(shop.secretPath('certs'));
    await addSecret(shop.namespace, 'certs', data);
    await addSecret(shop.namespace, 'operator-ca', tlsData(ca));
    await shop.setBundle(ca.cert);
    await shop.pod.restart();
    const owned = await estate.install(
      'owned',
      altered(kyverno({ labelled: false }), () => asking('kyverno-tls-pair')),
    );

    const before = [await shop.versions(), await owned.versions()];
    expect(estate.verdicts(await reconcilePastEveryWait(estate.cli))).toEqual({
      'shop/hook': 'Due RenewalDue',
      'owned/hook': 'Due RenewalDue',
    });
    expect([await shop.versions(), await owned.versions()]).toEqual(before);
  },
);

test.concurrent(
  'a missing Secret is made only where its name and keys are no guess',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const items = ['tls.crt', 'tls.key'].map((key) => ({ key, path: key }));
    const named = await estate.install(
      'named',
      unfilled({ mounts: [{ secretName: 'certs', items }] }),
      0,
    );
    const others = [
      await estate.install('job', unfilled({})),
      await estate.install('typo', unfilled(asking('cert'))),
    ];
    const before = await Promise.all(others.map((each) => each.versions()));
    await estate.cli.run('reconcile');
    await named.untilWorking();
    const outcome = await reconcilePastEveryWait(estate.cli);
    expect(estate.verdicts(outcome)).toEqual({
      'named/hook': 'Healthy Valid',
      'job/hook': 'Broken CABundleMissing',
      'typo/hook': 'Broken WrongSecret',
    });
    expect(outcome.stdout).toContain(`${estate.id}-job/certs, which holds no certificate`);
    expect(await Promise.all(others.map((each) => each.versions()))).toEqual(before);
  },
);

test.concurrent(
  'a Service that asks again after an uninstall gets its Secret again',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const shop = await estate.install('shop', unfilled(asking('certs')));
    await estate.cli.settle();
    await admin.delete(shop.targetPath);
    await admin.delete(shop.secretPath('certs'));
    await reconcilePastEveryWait(estate.cli);
    expect(await shop.entry('certs', 'tls.crt')).toContain('BEGIN CERTIFICATE');
  },
);

test.concurrent(
  'a second port with a certificate of its own is left alone',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const shop = await estate.install('shop', lasting);
    const { ca, leaf } = await pairFor(shop.namespace);
    const second = await startPod(async () => leaf, 'never');
    const target = targetFor(
      'mutating',
      { namespace: shop.namespace, name: 'hook', port: second.port },
      encode(ca.cert),
    );
    const { metadata } = await admin.create(target.collection, target.manifest);
    onTestFinished(() => admin.delete(target.path).then(second.stop));
    const { result } = await reconcilePastEveryWait(estate.cli);
    expect(result?.message).toContain(`port ${second.port} seems to have a certificate of its own`);
    expect((await admin.get(target.path)).metadata.resourceVersion).toBe(metadata.resourceVersion);
  },
);

test.concurrent(
  'a required Secret whose certificate is of no use is Broken',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const holding = (pair: Pair, caBundle: string) =>
      altered(lasting, () => ({ secrets: { certs: { data: tlsData(pair) } }, caBundle }));
    const nameless = await makeSelfSigned(
      { subject: `CN=hook.${estate.id}-nameless.svc` },
      { isCa: true },
    );
    await estate.install('nameless', holding(nameless, nameless.cert));
    const { ca, leaf } = await pairFor(`${estate.id}-keyless`);
    await estate.install('keyless', holding({ ...leaf, key: '' }, ca.cert));
    expect(estate.verdicts(await estate.cli.run('status'))).toEqual({
      'nameless/hook': 'Broken NoSubjectAltName',
      'keyless/hook': 'Broken KeyMismatch',
    });
  },
);

test("a found product's CRDs are not downloaded again beside a listed one", async ({
  onTestFinished,
}) => {
  const estate = await createEstate(plane, onTestFinished, MANAGE);
  const [listed, shop] = [
    await estate.install('a', lasting),
    await estate.install('shop', lasting),
  ];
  const certificates = [{ name: 'a', secret: `${listed.namespace}/certs`, service: listed.name }];
  await estate.configure(MANAGE, { certificates });
  const service = { namespace: shop.namespace, name: 'hook', port: shop.pod.port };
  const webhook = {
    conversionReviewVersions: ['v1'],
    clientConfig: { service, caBundle: encode(await shop.bundle()) },
  };
  for (const kind of ['Apple', 'Pear', 'Plum', 'Fig'])
    await admin.create(
      CRDS,
      crdManifest(`${shop.namespace}.example.com`, kind, ['v1', 'v2'], {
        strategy: 'Webhook',
        webhook,
      }),
    );
  await reconcilePastEveryWait(estate.cli);
  const requests = await estate.requestsDuring(() => estate.cli.succeed('reconcile'));
  expect(requests.filter(isBeyondRoutine)).toEqual([]);
});
