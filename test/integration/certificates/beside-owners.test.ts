import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { expect } from 'vitest';
import { encode } from '../../support/cluster/client.js';
import { eventually } from '../../support/eventually.js';
import { makeLeaf } from '../../support/pki.js';
import { reconcilePastEveryWait, verdictOf } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { admissionChecks } from '../../support/webhook/callers.js';
import type { Install } from '../../support/webhook/install.js';
import { crdGroup, crdManifest, CRDS, type Target } from '../../support/webhook/targets.js';

const { admin, test } = await useCluster();
const { expectAdmitted, expectOldAndNewPodAdmitted } = admissionChecks(admin);

const MINUTE = 60_000;
const DUE = { days: [-300, 10] } as const;
const KINDS = ['validating', 'mutating'] as const;

/** What an operator does when it registers its webhooks. */
async function register(shop: Install, pem: string, manager = 'operator'): Promise<void> {
  for (const { path, pointer } of KINDS.map(shop.target)) {
    await admin.patch(`${path}?fieldManager=${manager}`, [
      { op: 'add', path: pointer, value: encode(pem) },
    ]);
  }
}

const owner = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'rancher', uid: randomUUID() };

test.concurrent.for([
  ['a managed-by label', { labels: { 'cert.kyverno.io/managed-by': 'kyverno' } }],
  ['an owner reference', { ownerReferences: [owner] }],
] as const)(
  'a due pair with %s, whose CA is kept elsewhere, is left to its operator',
  async ([, metadata], { scenario }) => {
    const { shop, cli } = await scenario({ leaf: DUE });
    const { ca, leaf } = shop.original;
    await admin.merge(shop.secretPath, { metadata, data: { 'ca.crt': null } });
    await admin.create(`/api/v1/namespaces/${shop.namespace}/secrets`, {
      metadata: { name: 'tls-ca', ...metadata },
      stringData: { 'tls.crt': ca.cert, 'tls.key': ca.key },
    });

    const outcome = await reconcilePastEveryWait(cli);
    await register(shop, ca.cert);

    await expectOldAndNewPodAdmitted(shop);
    expect(outcome).toMatchObject({ code: 0, result: { state: 'Due' } });
    expect((await shop.stored()).cert).toBe(leaf.cert);
  },
);

test.concurrent.for([
  ['Helm, which renews nothing', 'Helm', {}],
  ['an operator that takeOver says is off', 'kyverno', { takeOver: true }],
] as const)('a due pair is renewed if labelled by %s', async ([, by, settings], { scenario }) => {
  const { shop, cli } = await scenario({ leaf: DUE, settings });
  const labels = { 'app.kubernetes.io/managed-by': by };
  await admin.merge(shop.secretPath, { metadata: { labels } });

  await cli.settle();

  await expectOldAndNewPodAdmitted(shop);
  expect((await shop.stored()).cert).not.toBe(shop.original.leaf.cert);
});

test.concurrent.for([
  ['a leaf', 'Healthy'],
  ['a leaf', 'Due'],
  ['a leaf that has a CA entry', 'Healthy'],
  ['a leaf that has a CA entry', 'Due'],
  ['a self-signed leaf', 'Healthy'],
  ['a self-signed leaf', 'Due'],
])(
  'an operator that keeps putting %s in the caBundle fails no call, and stays %s',
  async ([kind, state], { scenario }) => {
    const { shop, cli } = await scenario();
    const { ca } = shop.original;
    const leaf = await makeLeaf(kind.includes('self-signed') ? undefined : ca, {
      names: [shop.dnsName],
      ...(state === 'Due' && DUE),
    });
    await shop.replaceData({
      'tls.crt': leaf.cert,
      'tls.key': leaf.key,
      ...(kind.includes('CA entry') && { 'ca.crt': ca.cert }),
    });
    await shop.pod.restart();

    const states = [];
    for (let round = 1; round <= 4; round++) {
      await register(shop, (await shop.stored()).cert);
      await expectAdmitted(shop);
      states.push((await cli.run('reconcile')).result?.state);
      await expectAdmitted(shop);
      // Less than the hour by which leaves are backdated: the API server's own clock stays put.
      cli.advance(10 * MINUTE);
    }

    expect(states).toEqual([state, state, state, state]);
    expect((await shop.stored()).cert).toBe(leaf.cert);
  },
);

test.concurrent.for(['knative', 'cert-controller'] as const)(
  'after a %s rotator reissues, one write to the CA entry that it copies settles both',
  async (layout, { scenario, proxy }) => {
    let copy: (() => Promise<void>) | undefined = undefined;
    const access = await proxy({
      after: async ({ mutates }) => void (mutates && (await copy?.())),
    });
    const { shop, cli, observe } = await scenario({ layout, access });
    await cli.succeed('reconcile');
    copy = async () => register(shop, (await shop.stored()).ca);
    const reissued = await shop.render();
    await shop.writePair(reissued);
    await copy();

    const { outcome, written } = await observe(() => cli.run('reconcile'));

    await expectOldAndNewPodAdmitted(shop);
    const [first, ...targets] = written.filter((path) => path !== shop.recordPath);
    expect(first).toBe(shop.secretPath);
    expect([first, ...targets]).toEqual([...new Set([first, ...targets])]);
    expect(verdictOf(outcome)).toBe('Rotating AwaitingReload');
    expect(verdictOf(await cli.run('reconcile'))).toBe('Healthy Valid');
    expect((await shop.stored()).cert).toBe(reissued.leaf.cert);
    expect((await observe(() => cli.succeed('reconcile'))).written).toEqual([]);
  },
);

test.concurrent(
  'a Conflict with another writer than Argo CD names it, and gives no advice about Argo CD',
  async ({ scenario }) => {
    const { shop, cli } = await scenario();
    await cli.succeed('reconcile');
    const stale = (await shop.render()).ca.cert;
    const results = [];

    for (let revert = 1; revert <= 3; revert++) {
      await register(shop, stale, 'shop-operator');
      results.push((await cli.run('reconcile')).result);
    }

    await expectAdmitted(shop);
    expect(results[2]?.reason).toBe('Conflict');
    expect(results[2]?.message).toContain('shop-operator');
    expect(results[2]?.message).not.toMatch(/argo|ignoreDifferences/i);
  },
);

test.concurrent(
  "an owner's server-side apply of another caBundle succeeds after a repair",
  async ({ scenario }) => {
    const { shop, cli, observe } = await scenario();
    const { path, manifest } = shop.target('validating');
    function apply(pem: string): Promise<unknown> {
      manifest.webhooks[0].clientConfig.caBundle = encode(pem);
      const apiVersion = 'admissionregistration.k8s.io/v1';
      const kind = 'ValidatingWebhookConfiguration';
      return admin.apply(path, 'gitops', { apiVersion, kind, ...manifest });
    }
    await admin.delete(path);
    await apply(shop.original.ca.cert);
    await cli.succeed('reconcile');
    await shop.setBundles('');

    const { written } = await observe(() => cli.succeed('reconcile'));

    await expectAdmitted(shop);
    expect((await observe(() => cli.succeed('reconcile'))).written).toEqual([]);
    await apply(shop.original.ca.cert + (await shop.render()).ca.cert);
    const writesTo = (target: Target) => written.filter((each) => each === target.path).length;
    expect(KINDS.map(shop.target).map(writesTo)).toEqual([2, 1]);
  },
);

test('--watch writes once to each of seven targets that are wiped in turn', async ({
  scenario,
  proxy,
  onTestFinished,
}) => {
  // The large one is slow to write on any machine, so that the others are wiped meanwhile.
  const access = await proxy({
    before: ({ mutates, path }) =>
      mutates && path.includes('/larges.') ? setTimeout(1500, undefined) : undefined,
  });
  const { shop, cli, observe } = await scenario({ access });
  const { pointer, manifest: widgets } = shop.target('crd');
  const crds = [];
  for (const kind of ['Large', 'Cart', 'Order', 'Price', 'Stock']) {
    const crd = crdManifest(crdGroup(shop.namespace), kind, ['v1'], widgets.spec.conversion);
    if (kind === 'Large') crd.spec.versions[0].schema.openAPIV3Schema.description = 'x'.repeat(7e5);
    await admin.create(CRDS, crd);
    crds.push({ path: `${CRDS}/${crd.metadata.name}`, pointer });
  }
  const targets = [...crds, ...KINDS.map(shop.target)];
  await cli.configure({ schedule: 'off', certificates: [shop.certificate] });
  await cli.succeed('reconcile');
  const serve = await startServe(['--watch'], cli);
  onTestFinished(serve.kill);
  await serve.logged(/^swept/);

  const { written } = await observe(async () => {
    for (const { path, pointer } of targets) {
      await admin.patch(path, [{ op: 'remove', path: pointer }]);
      await setTimeout(200);
    }
    for (const { path } of targets) {
      await eventually('it is repaired', async () => {
        const { spec, webhooks } = await admin.get(path);
        return (spec?.conversion.webhook ?? webhooks[0]).clientConfig.caBundle;
      });
    }
    await serve.stop();
  });

  await expectAdmitted(shop);
  expect(written.filter((path) => path !== shop.recordPath).sort()).toEqual(
    targets.map(({ path }) => path).sort(),
  );
});
