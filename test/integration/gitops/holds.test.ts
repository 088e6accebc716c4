import { expect } from 'vitest';
import { parse } from 'yaml';
import { runCli } from '../../support/cli.js';
import { encode, type Json } from '../../support/cluster/client.js';
import { applyAs, moveToGit, syncFlux, TOOLS, withoutCertificates } from '../../support/gitops.js';
import { createOperator } from '../../support/operator.js';
import { DAY, fingerprints, makeCa, makeLeaf } from '../../support/pki.js';
import {
  holdInHub,
  HUB,
  reconcilePastEveryWait,
  verdictOf,
  warningsOf,
} from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { admissionChecks } from '../../support/webhook/callers.js';
import { DUE } from '../../support/webhook/product-shapes.js';

const { plane, admin, test } = await useCluster();
const { expectAdmitted, expectOldAndNewPodAdmitted } = admissionChecks(admin);
const ONE = { targets: ['validating'] } as const;
const RENAMED = { ...TOOLS.argo, manager: 'our-deployer' };

async function expectHeldThroughSync(shop, cli, manifest) {
  const outcome = await reconcilePastEveryWait(cli);
  await shop.pod.restart();
  await syncFlux(admin, [manifest]);

  expect(verdictOf(outcome)).toBe('Due AppliedFromGit');
  await expectAdmitted(shop);
}

test.concurrent.for([
  ['Flux', TOOLS.flux, false],
  ['Flux', TOOLS.helmRelease, true],
  ['Argo CD', TOOLS.argo, true],
  ['Argo CD', RENAMED, false],
  ['Config Sync', { manager: 'configsync.gke.io' }, false],
  ['Fleet', { manager: 'fleetagent' }, false],
  ['kapp-controller', { manager: 'kapp' }, false],
  ['Flux Operator', { manager: 'flux-operator' }, false],
  ['Open Cluster Management', { manager: 'work-agent' }, false],
] as const)(
  'a renewal that needs a new CA waits while %s applies the caBundle (%o)',
  async ([name, tool, secret], { scenario }) => {
    const { shop, cli } = await scenario({ ...ONE, leaf: DUE });
    const git = await moveToGit(admin, shop, tool, { secret });

    const outcome = await reconcilePastEveryWait(cli);

    expect(verdictOf(outcome)).toBe('Due AppliedFromGit');
    expect(outcome.result?.message).toContain(`${name} applies the caBundle of`);
    expect(await cli.run('rotate shop --ca --wait')).toMatchObject({
      code: 1,
      result: { reason: 'AppliedFromGit' },
    });
    await reconcilePastEveryWait(cli);
    await shop.pod.restart();
    for (const manifest of git) await applyAs(admin, tool, manifest);
    await expectOldAndNewPodAdmitted(shop);
  },
);

test.concurrent('it goes ahead once it is urgent', async ({ scenario }) => {
  const { shop, cli } = await scenario({ ...ONE, leaf: { days: [-300, 1] } });
  await moveToGit(admin, shop, TOOLS.flux, { secret: true });
  await cli.settle();
  expect((await shop.stored()).cert).not.toBe(shop.original.leaf.cert);
  await expectOldAndNewPodAdmitted(shop);
  expect(warningsOf(await cli.run('status'))).toContain('Flux applies');
});

test.concurrent.for([
  ['goes ahead where Git has only the caBundle', false, 'Healthy Valid'],
  ['waits where Git has the Secret too', true, 'Due AppliedFromGit'],
] as const)('a renewal under the same CA %s', async ([, secret, verdict], { scenario }) => {
  const { shop, cli } = await scenario({ ...ONE, leaf: DUE });
  await shop.replaceData({ ...(await shop.data()), 'ca.key': shop.original.ca.key });
  const git = await moveToGit(admin, shop, TOOLS.flux, { secret });
  await cli.run('reconcile');
  await shop.pod.restart();
  await syncFlux(admin, git);
  await expectAdmitted(shop);
  expect(verdictOf(await cli.run('reconcile'))).toBe(verdict);
});

test.concurrent('a Secret that Git has under stringData is held too', async ({ scenario }) => {
  const { shop, cli } = await scenario({ ...ONE, leaf: DUE });
  const metadata = { namespace: shop.namespace, name: 'tls' };
  const body = { apiVersion: 'v1', kind: 'Secret', metadata, stringData: await shop.data() };
  await applyAs(admin, TOOLS.argo, { path: shop.secretPath, body });
  expect(verdictOf(await cli.run('reconcile'))).toBe('Due AppliedFromGit');
});

test.concurrent.for([
  ['goes ahead where Git has its CA', true],
  ['waits where Git lacks its CA', false],
] as const)('the move to an issuer %s', async ([, isInGit], { scenario }) => {
  const { shop } = await scenario(ONE);
  const root = await makeCa({ subject: 'CN=corp' });
  const [manifest] = await moveToGit(admin, shop, TOOLS.flux);
  if (isInGit)
    manifest.body.webhooks[0].clientConfig.caBundle = encode(shop.original.ca.cert + root.cert);
  await syncFlux(admin, [manifest]);
  const certificates = [{ ...shop.certificate, issuer: await holdInHub(admin, root) }];
  const { result } = await reconcilePastEveryWait(
    await createOperator(plane.folder, { main: plane.product }, { hub: HUB, certificates }),
  );
  expect((await shop.stored()).cert !== shop.original.leaf.cert, result?.message).toBe(isInGit);
  await syncFlux(admin, [manifest]);
  await expectOldAndNewPodAdmitted(shop);
});

test.concurrent(
  'the next CA, which Git has brought ahead of its leaf, stays',
  async ({ scenario }) => {
    const { shop, cli } = await scenario(ONE);
    const [manifest] = await moveToGit(admin, shop, TOOLS.flux);
    await cli.succeed('reconcile');
    const next = await makeCa({ subject: 'CN=next' });
    manifest.body.webhooks[0].clientConfig.caBundle = encode(shop.original.ca.cert + next.cert);
    await syncFlux(admin, [manifest]);
    await reconcilePastEveryWait(cli);
    await shop.serve(await makeLeaf(next, { names: [shop.dnsName] }));
    await expectAdmitted(shop);
  },
);

test.concurrent(
  'a repair does not hide that Git will bring its caBundle back',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ ...ONE, leaf: DUE });
    const [manifest] = await moveToGit(admin, shop, TOOLS.flux);
    manifest.body.webhooks[0].clientConfig.caBundle = encode('\n');
    await syncFlux(admin, [manifest]);
    await cli.run('reconcile');
    await expectAdmitted(shop);
    cli.advance(2 * DAY);
    expect(warningsOf(await cli.run('scan'))).toContain('Flux applies');
    expect(verdictOf(await reconcilePastEveryWait(cli))).toBe('Due AppliedFromGit');
  },
);

test.concurrent(
  'taking the caBundles and the data out of Git deletes none of them, and the rotation follows',
  async ({ scenario }) => {
    const targets = ['validating', 'mutating', 'crd', 'apiservice'] as const;
    const { shop, cli } = await scenario({ targets, leaf: DUE });
    const git = await moveToGit(admin, shop, TOOLS.flux, { targets, secret: true });
    await cli.succeed('reconcile');
    const before = [await shop.bundles(), await shop.data()];

    for (const manifest of git) await applyAs(admin, TOOLS.flux, withoutCertificates(manifest));

    expect([await shop.bundles(), await shop.data()]).toEqual(before);
    await cli.settle();
    await syncFlux(admin, git.map(withoutCertificates));
    await expectOldAndNewPodAdmitted(shop);
    await shop.untilWorking();
    const outcome = await cli.succeed('reconcile');
    expect([verdictOf(outcome), warningsOf(outcome)]).toEqual(['Healthy Valid', '']);
  },
);

test.concurrent('Git can still remove a webhook whose caBundle is shared', async ({ scenario }) => {
  const { shop, cli, observe } = await scenario(ONE);
  const [manifest] = await moveToGit(admin, shop, TOOLS.flux);
  await cli.succeed('reconcile');
  expect((await observe(() => cli.succeed('reconcile'))).written).toEqual([]);
  manifest.body.webhooks[0].name = 'renamed.example.com';
  const { webhooks } = await applyAs(admin, TOOLS.flux, manifest);
  expect(webhooks.map(({ name }: Json) => name)).toEqual(['renamed.example.com']);
});

test.concurrent(
  'a newly rendered CA that is applied again and again is repaired each time',
  async ({ scenario }) => {
    const { shop, cli } = await scenario(ONE);
    const [target, secret] = await moveToGit(admin, shop, TOOLS.argo, { secret: true });
    await cli.succeed('reconcile');
    const { ca, leaf } = await shop.render();
    target.body.webhooks[0].clientConfig.caBundle = encode(ca.cert);
    secret.body.data = {
      'ca.crt': encode(ca.cert),
      'tls.crt': encode(leaf.cert),
      'tls.key': encode(leaf.key),
    };

    for (let sync = 0; sync < 5; sync++) {
      for (const manifest of [secret, target]) await applyAs(admin, TOOLS.argo, manifest);
      await cli.run('reconcile');
      await expectAdmitted(shop, `the old pod after sync ${sync}`);
    }

    await shop.pod.restart();
    await applyAs(admin, TOOLS.argo, target);
    await cli.run('reconcile');
    expect(fingerprints(await shop.bundle('validating'))).toEqual(fingerprints(ca.cert));
  },
);

test.concurrent(
  'scan, discover and plan give the change before any write',
  async ({ scenario }) => {
    const { shop, cli, writesDuring } = await scenario(ONE);
    await moveToGit(admin, shop, TOOLS.flux, { secret: true });
    const { folder } = await createOperator(plane.folder, { main: plane.product }, {});
    const said = async (...args: string[]) => (await runCli(args, { folder })).stdout;

    const scan = await said('scan', '--verbose');
    const discover = await said('discover', '--kubeconfig', 'kubeconfig');
    let plan = '';
    const writes = await writesDuring(async () => (plan = (await runCli(['plan'], cli)).stdout));

    expect(writes).toEqual([]);
    for (const text of [scan, discover, plan]) {
      expect(text).toContain(
        `Flux applies the caBundle of validatingwebhookconfiguration/${shop.namespace}, the data of the Secret ${shop.namespace}/tls.`,
      );
      expect(text).toMatch(/Kustomization flux-system\/apps:\n[ #]+spec:\n[ #]+patches:/);
    }
    expect(parse(discover).certificates.map(({ secret }: Json) => secret)).toContain(
      `${shop.namespace}/tls`,
    );
  },
);

test.concurrent(
  'scan prints no change for a server whose Secret it does not know',
  async ({ scenario }) => {
    const { shop } = await scenario(ONE);
    const [manifest] = await moveToGit(admin, shop, TOOLS.flux);
    const url = `https://127.0.0.1:${shop.pod.port}/`;
    manifest.body.webhooks[0].clientConfig = { url, caBundle: encode(shop.original.ca.cert) };
    await syncFlux(admin, [manifest]);
    const cli = await createOperator(plane.folder, { main: plane.product }, {});
    const own = (await cli.run('scan')).results.filter((each) =>
      JSON.stringify(each).includes(shop.namespace),
    );
    expect(JSON.stringify(own)).toMatch(/Flux applies [^"]*\\nChange nothing in Git/);
    expect(JSON.stringify(own)).not.toContain('patches');
  },
);

test.concurrent.for([
  ['crd', { conversion: { strategy: 'None' } }],
  ['apiservice', { caBundle: undefined, insecureSkipTLSVerify: true }],
] as const)(
  'release ends the sharing of a %s, though a rotation is held',
  async ([kind, change], { scenario }) => {
    const { shop } = await scenario({ targets: [kind] });
    const [manifest] = await moveToGit(admin, shop, TOOLS.flux, { targets: [kind] });
    const cli = await createOperator(
      plane.folder,
      { main: plane.product },
      { certificates: [shop.certificate] },
    );
    await cli.succeed('reconcile');
    expect(verdictOf(await cli.run('rotate shop --ca'))).toBe('Broken AppliedFromGit');
    Object.assign(manifest.body.spec, change);
    await expect(applyAs(admin, TOOLS.flux, manifest)).rejects.toThrow('422');

    expect(verdictOf(await cli.succeed('release shop'))).toBe('Skipped Released');

    expect((await applyAs(admin, TOOLS.flux, manifest)).spec).toMatchObject(
      JSON.parse(JSON.stringify(change)),
    );
  },
);

test.concurrent(
  "what certrotor wrote in Helm 4's name stays when the chart drops its placeholders",
  async ({ scenario }) => {
    const { shop, cli } = await scenario(ONE);
    const helm = { manager: 'helm' };
    const chart = await moveToGit(admin, shop, helm, { secret: true });
    chart[0].body.webhooks[0].clientConfig.caBundle = encode('\n');
    chart[1].body.data = { 'tls.crt': '', 'tls.key': '', 'ca.crt': '' };
    for (const manifest of chart) await applyAs(admin, helm, manifest);
    await reconcilePastEveryWait(cli);
    await cli.run('rotate shop --ca');
    await reconcilePastEveryWait(cli);
    const before = [await shop.bundles(), await shop.data()];

    for (const { path, body } of chart.map(withoutCertificates))
      await admin.apply(path, 'helm', body);

    expect([await shop.bundles(), await shop.data()]).toEqual(before);
    await shop.pod.restart();
    await expectAdmitted(shop);
  },
);

test.concurrent(
  "a sync fails no call, where Git's caBundle has the issuing CA and the issuer gets a new one under the same root",
  async ({ scenario }) => {
    const { shop } = await scenario(ONE);
    const root = await makeCa({ subject: 'CN=corp' });
    const [first, second] = await Promise.all(
      ['CN=issuing-1', 'CN=issuing-2'].map((subject) => makeCa({ subject }, root)),
    );
    const leaf = await makeLeaf(first, { names: [shop.dnsName] });
    await shop.replaceData({
      'tls.crt': leaf.cert + first.cert,
      'tls.key': leaf.key,
      'ca.crt': root.cert,
    });
    await shop.pod.restart();
    await shop.setBundles(root.cert);
    const hold = ({ cert, key }: typeof root) =>
      holdInHub(admin, { cert: cert + root.cert, key }, shop.namespace);
    const certificates = [{ ...shop.certificate, issuer: await hold(first) }];
    const cli = await createOperator(
      plane.folder,
      { main: plane.product },
      { hub: HUB, certificates },
    );
    await reconcilePastEveryWait(cli);
    await shop.pod.restart();
    const [manifest] = await moveToGit(admin, shop, TOOLS.flux);
    manifest.body.webhooks[0].clientConfig.caBundle = encode(first.cert);
    await syncFlux(admin, [manifest]);
    await expectAdmitted(shop);

    await hold(second);
    await expectHeldThroughSync(shop, cli, manifest);
  },
);

test.concurrent(
  "a sync fails no call, where Git's caBundle has the leaf itself and the Secret has the CA's key",
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ ...ONE, leaf: DUE });
    await shop.replaceData({ ...(await shop.data()), 'ca.key': shop.original.ca.key });
    await moveToGit(admin, shop, { manager: 'kubectl' }, { targets: [], secret: true });
    const [manifest] = await moveToGit(admin, shop, TOOLS.flux);
    manifest.body.webhooks[0].clientConfig.caBundle = encode(shop.original.leaf.cert);
    await syncFlux(admin, [manifest]);
    await expectAdmitted(shop);

    await expectHeldThroughSync(shop, cli, manifest);
  },
);

test.concurrent(
  'a shared caBundle that stays when Git moves its webhook to a URL is reported',
  async ({ scenario }) => {
    const { shop, cli } = await scenario(ONE);
    const [manifest] = await moveToGit(admin, shop, TOOLS.flux);
    await cli.succeed('reconcile');
    manifest.body.webhooks[0].clientConfig = { url: 'https://127.0.0.1:1/' };
    await syncFlux(admin, [manifest]);

    expect((await cli.run('status')).result).toMatchObject({
      state: 'Unknown',
      message: expect.stringContaining('remove the caBundle'),
    });
  },
);
