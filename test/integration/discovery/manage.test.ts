import { X509Certificate } from 'node:crypto';
import { expect } from 'vitest';
import { MADE_BY_US } from '../../../lib/kube/resources/secrets.js';
import { encode } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { altered, createEstate, isBeyondRoutine } from '../../support/discovery.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { DAY, fingerprints, makeCa, makeLeaf, trusts } from '../../support/pki.js';
import { holdInHub, reconcilePastEveryWait } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { LAYOUTS } from '../../support/webhook/layouts.js';
import { startPodIn } from '../../support/webhook/pod.js';
import { installProduct } from '../../support/webhook/product.js';
import * as shapes from '../../support/webhook/product-shapes.js';
import { CRDS, crdManifest } from '../../support/webhook/targets.js';
import { underTraffic } from '../../support/webhook/traffic.js';

const { plane, admin, test } = await useCluster();
const MANAGE = { mode: 'manage' };
const lasting = shapes.mounted({ ...LAYOUTS.plain, ca: { days: [-400, 3000] } });
const due = shapes.mounted({ ...LAYOUTS.plain, ca: { days: [-400, 3000] }, leaf: shapes.DUE });

test('what is proven safe is renewed under traffic, and all else is untouched', async ({
  onTestFinished,
}) => {
  const estate = await createEstate(plane, onTestFinished, MANAGE);
  const safe = await estate.install('safe', due, 100);
  const marked = { annotations: { 'cert-manager.io/inject-ca-from': 'a/b' } };
  const others = [
    await estate.install('kyverno', shapes.kyverno()),
    await estate.install('mesh', shapes.istio()),
    await estate.install('pinned', shapes.leafInBundle),
    await estate.install(
      'injected',
      altered(due, () => ({ targetMetadata: marked })),
    ),
  ];
  const all = [safe, ...others];
  for (const each of all) await each.untilWorking();
  const versions = () => Promise.all(others.map((each) => each.versions()));
  const [before, old] = [await versions(), await safe.entry('certs', 'tls.crt')];

  let last!: Awaited<ReturnType<typeof estate.cli.run>>;
  const { failures } = await underTraffic(
    all.map(({ admit }) => admit),
    async () => {
      await reconcilePastEveryWait(estate.cli);
      await eventually('the pod has reloaded', () => safe.pod.serving() !== old);
      last = await estate.cli.succeed('reconcile');
    },
    100,
  );
  expect(failures).toEqual([]);
  expect(await versions()).toEqual(before);
  expect(estate.verdicts(last)).toMatchObject({
    'safe/hook': 'Healthy Valid',
    'kyverno/hook': 'Due RenewalDue',
    'mesh/hook': 'Due CARenewalDue',
    'pinned/hook': 'Due RenewalDue',
    'injected/hook': 'Due RenewalDue',
  });
  const kyverno = last.results.find(({ name }) => name.includes('kyverno'));
  expect(kyverno?.message).toContain("Only monitored, because the CA's key is in the Secret");
  expect(await estate.writesDuring(() => estate.cli.succeed('reconcile'))).toEqual([]);

  for (const { name } of others) {
    const refused = await estate.cli.run(`rotate ${name} --ca`);
    expect([refused.code, refused.result?.reason]).toEqual([1, 'OnlyMonitored']);
  }
  expect(await versions()).toEqual(before);
});

test.concurrent(
  'a found name works with rotate, retire, wait and cleanup',
  async ({ onTestFinished }) => {
    const defaults = { propagationDelay: '1s' };
    const estate = await createEstate(plane, onTestFinished, MANAGE, { defaults });
    const [shop, other] = [
      await estate.install('shop', lasting),
      await estate.install('other', lasting),
    ];
    const [first, untouched] = [await shop.bundle(), await other.versions()];
    expect((await estate.cli.succeed(`wait ${shop.name}`)).results).toHaveLength(1);

    const rotated = await estate.cli.succeed(`rotate ${shop.name} --ca --wait`);
    expect(estate.verdicts(rotated)).toEqual({ 'shop/hook': 'Rotating AwaitingReload' });
    expect(trusts(first, await shop.entry('certs', 'tls.crt'))).toBe(false);
    await shop.pod.restart();
    const retired = await estate.cli.succeed(`retire ${shop.name} --force`);
    expect(estate.verdicts(retired)).toEqual({ 'shop/hook': 'Healthy Valid' });
    expect(fingerprints(await shop.bundle())).not.toContain(fingerprints(first)[0]);
    await shop.untilWorking();
    expect(await other.versions()).toEqual(untouched);

    for (const command of ['rotate', 'retire', 'status']) {
      const { code, stderr } = await estate.cli.attempt(`${command} ${shop.namespace}/hok`);
      expect([code, stderr]).toEqual([2, expect.stringContaining('is found in any')]);
    }
    expect((await estate.cli.attempt('rotate shop')).stderr).toContain('named NAMESPACE/SERVICE');
    const late = await estate.cli.run(`wait ${shop.namespace}/hok --timeout 10s`);
    expect([late.code, late.result?.reason]).toEqual([1, 'NotDiscovered']);

    const admins = await createOperator(
      plane.folder,
      { main: plane.product },
      { discovery: MANAGE },
    );
    expect((await admins.run(`cleanup ${shop.name}`)).result?.reason).toBe('StillInService');
    await admin.delete(shop.targetPath);
    expect(estate.verdicts(await estate.cli.succeed('status'))).toEqual({
      'other/hook': 'Healthy Valid',
    });
    const cleaned = await admins.succeed(`cleanup ${shop.name}`);
    expect(cleaned.result?.actions).toMatchObject([
      { object: expect.stringMatching(/-certrotor$/) },
    ]);
    expect((await admins.succeed(`cleanup ${shop.name}`)).result?.actions).toEqual([]);
  },
);

test.concurrent(
  'a wiped caBundle and a deleted Secret are put right',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const shop = await estate.install('shop', lasting);
    await estate.cli.settle();

    for (const pem of ['', (await makeCa()).cert]) {
      await shop.setBundle(pem);
      await shop.untilRefused();
      expect((await estate.cli.run('plan')).result?.actions).not.toEqual([]);
      await estate.cli.succeed('reconcile');
      await shop.untilWorking();
    }
    await admin.delete(shop.secretPath('certs'));
    await estate.cli.settle();
    await shop.admit();
    await shop.pod.restart();
    expect(shop.pod.serving()).toBe(await shop.entry('certs', 'tls.crt'));
    await shop.untilWorking();
  },
);

test.concurrent.for(['monitor', 'manage'])(
  'under %s, a server that has moved to another Secret is judged by that one',
  async (mode, { onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, MANAGE);
    const shop = await estate.install('shop', lasting);
    await estate.cli.settle();
    await estate.configure({ mode });

    const ca = await makeCa({ days: [-400, 3000] });
    const leaf = await makeLeaf(ca, { names: [`hook.${shop.namespace}.svc`], days: [-300, -1] });
    await admin.create(`/api/v1/namespaces/${shop.namespace}/secrets`, {
      metadata: { name: 'newer', annotations: { 'cert-manager.io/certificate-name': 'newer' } },
      stringData: shapes.tlsData(leaf),
    });
    const moved = await startPodIn(
      plane,
      {
        namespace: shop.namespace,
        name: 'hook-0',
        labels: { app: 'hook' },
        mounts: [{ secretName: 'newer' }],
      },
      async () => leaf,
      'never',
    );
    onTestFinished(moved.stop);
    await shop.setBundle((await shop.bundle()) + ca.cert);
    const before = await shop.versions();
    expect(estate.verdicts(await estate.cli.run('reconcile'))).toEqual({
      'shop/hook': 'Broken Expired',
    });
    expect(await shop.versions()).toEqual(before);
  },
);

test.concurrent(
  'defaults apply, but an issuer only where discovery names it',
  async ({ onTestFinished }) => {
    const organisation = await makeCa({ subject: 'CN=organisation', days: [-1, 3000] });
    const issuer = await holdInHub(admin, organisation);
    const defaults = {
      issuer,
      duration: '40d',
      dnsNames: ['example.com'],
      propagationDelay: '20s',
    };
    const estate = await createEstate(plane, onTestFinished, MANAGE, { defaults });
    const shop = await estate.install('shop', due);
    await estate.ask(shop.namespace, 'api', 'api-tls');
    await reconcilePastEveryWait(estate.cli);
    const own = await shop.entry('certs', 'tls.crt');
    const { validTo, subjectAltName } = new X509Certificate(own);
    expect(Math.round((Date.parse(validTo) - Date.now()) / DAY)).toBe(40);
    expect(subjectAltName).not.toContain('example.com');
    expect(trusts(organisation.cert, own)).toBe(false);

    const hub = { kubeconfig: './kubeconfig', context: 'main' };
    await estate.configure({ ...MANAGE, issuer }, { hub });
    await reconcilePastEveryWait(estate.cli);
    const signed = await shop.entry('certs', 'tls.crt');
    expect(trusts(organisation.cert, signed)).toBe(true);
    const host = `hook.${shop.namespace}.svc`;
    expect(new X509Certificate(signed).subjectAltName).toBe(
      `DNS:${host}, DNS:${host}.cluster.local`,
    );
    expect(trusts(organisation.cert, await shop.entry('api-tls', 'tls.crt'))).toBe(false);
    await shop.pod.restart();
    await shop.untilWorking();
  },
);

// Alone, since its CRDs are in every other operator's sight, and their records in its own.
test('Services that share a Secret share one certificate', async ({ onTestFinished }) => {
  const estate = await createEstate(plane, onTestFinished, MANAGE);
  const shop = await estate.install('shop', (host) =>
    shapes
      .mounted({ ...LAYOUTS.plain, ca: { days: [-400, 3000] } })(host)
      .then(async (shape) => {
        const ca = await makeCa({ days: [-400, 3000] });
        const leaf = await makeLeaf(ca, {
          ...shapes.DUE,
          names: [host, host.replace('hook', 'convert')],
        });
        const data = { ...shapes.tlsData(leaf), 'ca.crt': ca.cert };
        return { ...shape, secrets: { certs: { data } }, caBundle: ca.cert };
      }),
  );
  const { namespace } = shop;
  await plane.network.expose(namespace, 'convert', shop.pod.port, { app: 'hook' });
  const service = { namespace, name: 'convert', port: shop.pod.port };
  const clientConfig = { service, caBundle: encode(await shop.bundle()) };
  const webhook = { conversionReviewVersions: ['v1'], clientConfig };
  const group = `${namespace}.example.com`;
  for (const kind of ['Apple', 'Pear', 'Plum', 'Fig'])
    await admin.create(
      CRDS,
      crdManifest(group, kind, ['v1', 'v2'], { strategy: 'Webhook', webhook }),
    );

  await estate.cli.settle();
  await shop.pod.restart();
  expect(estate.verdicts(await estate.cli.run('reconcile'))).toEqual({
    'shop/convert': 'Healthy Valid',
    'shop/hook': 'Healthy Valid',
  });
  const { spec } = await admin.get(`${CRDS}/figs.${group}`);
  expect(spec.conversion.webhook.clientConfig.caBundle).toBe(encode(await shop.bundle()));
  // It is asked first, and no run keeps it up to date.
  await admin.create(`/api/v1/namespaces/${namespace}/secrets`, {
    metadata: { name: 'abandoned-certrotor', labels: MADE_BY_US },
    stringData: { 'crds.json': '[]' },
  });
  await estate.cli.succeed('reconcile');
  const requests = await estate.requestsDuring(() => estate.cli.succeed('reconcile'));
  expect(requests.filter(isBeyondRoutine)).toEqual([]);

  const { results } = await estate.cli.succeed(`rotate ${shop.name}`);
  expect(results).toMatchObject([{ name: shop.name, actions: { length: expect.any(Number) } }]);
  expect(results[0]?.actions.map(({ reason }) => reason)).toContain('LeafIssued');
});

test('one product under different names in two clusters takes turns under rollout', async ({
  onTestFinished,
}) => {
  const planes = await Promise.all([startControlPlane(), startControlPlane()]);
  const products = [
    await installProduct(planes[0], 'kueue-system/webhook', due),
    await installProduct(planes[1], 'batch/kueue-hook', due),
  ];
  onTestFinished(async () => {
    await Promise.all([
      ...products.map(({ pod }) => pod.stop()),
      ...planes.map((each) => each.stop()),
    ]);
  });
  const clusters = { eu: planes[0].product, us: planes[1].product };
  const settings = { discovery: MANAGE, rollout: { maxClusters: 1 } };
  const cli = await createOperator(plane.folder, clusters, settings);

  const first = await cli.succeed('reconcile');
  expect(first.results.map(({ reason }) => reason).sort()).toEqual([
    'AwaitingPropagation',
    'RolloutDeferred',
  ]);
  await cli.settle();
  for (const { pod, untilWorking } of products) await pod.restart().then(untilWorking);
  const { results } = await cli.succeed('rotate batch/kueue-hook');
  expect(results.map(({ cluster, reason }) => `${cluster} ${reason}`).sort()).toEqual([
    'eu NotDiscovered',
    'us AwaitingReload',
  ]);
});
