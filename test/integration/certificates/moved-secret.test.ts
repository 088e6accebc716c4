// An upgrade brings a Secret of a new name, while the configuration still lists the old one.
import { setTimeout } from 'node:timers/promises';
import { expect } from 'vitest';
import { decode } from '../../support/cluster/client.js';
import { createOperator } from '../../support/operator.js';
import { podSpec } from '../../support/cluster/network.js';
import { fingerprints, makeCa, makeLeaf } from '../../support/pki.js';
import { holdInHub, HUB, reconcilePastEveryWait, verdictOf } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { tlsData } from '../../support/webhook/product-shapes.js';
import { untilAllInForce } from '../../support/webhook/replicas.js';
import { stage } from '../../support/webhook/verdicts.js';

const { plane, admin, test } = await useCluster();
const mounts = [{ secretName: 'tls-v2' }];
type Shop = Awaited<ReturnType<typeof stage>>;

async function calls(shop: Shop): Promise<string> {
  await untilAllInForce(plane);
  return shop.admissions();
}

function deploy({ namespace }: Shop, taken: typeof mounts, replicas = 1) {
  const labels = { app: 'webhook' };
  return admin.create(`/apis/apps/v1/namespaces/${namespace}/deployments`, {
    metadata: { name: 'web' },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: podSpec(taken) },
    },
  });
}

async function upgrade(shop: Shop) {
  await shop.cli.succeed('reconcile');
  const ca = await makeCa({ subject: 'CN=v2' });
  await shop.setBundle(ca.cert);
  return makeLeaf(ca, { names: [shop.host] });
}

test.concurrent.for(['stays', 'is deleted'])(
  'the new CA is kept, and the result is WrongSecret, where the old Secret %s',
  async (fate, { onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    await shop.start('web-0', await upgrade(shop), { mounts });
    const path = `${shop.base}/secrets/tls`;
    if (fate === 'is deleted') await admin.delete(path);

    const outcome = await reconcilePastEveryWait(shop.cli);

    expect(await calls(shop)).toBe('admitted');
    expect(verdictOf(outcome)).toBe('Broken WrongSecret');
    expect(outcome.result?.message).toContain('tls-v2');
    expect(verdictOf(await shop.cli.run('status'))).toBe('Broken WrongSecret');
    expect((await admin.send('GET', path)).status).toBe(fate === 'stays' ? 200 : 404);
  },
);

test.concurrent(
  'it is WrongSecret too where the new Secret has the same CA',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    await shop.cli.succeed('reconcile');
    // A pod's start is given to the second, and has to be later than the Secret's last write.
    await setTimeout(1100);
    await shop.start('web-0', await shop.issue(), { mounts });
    expect(verdictOf(await shop.cli.run('reconcile'))).toBe('Broken WrongSecret');
  },
);

test.concurrent.for(['a pod that is pending', 'a workload with no pod yet'])(
  'the old pod is repaired, and the new CA is kept for %s',
  async (next, { onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    const leaf = await upgrade(shop);
    if (next.includes('pending'))
      await plane.network.run(shop.namespace, 'web-1', 'refuses', { mounts, ready: 'starting' });
    else await deploy(shop, mounts);

    await reconcilePastEveryWait(shop.cli);
    await shop.start('web-1', leaf, { mounts });

    expect(await calls(shop)).toBe('admitted');
  },
);

test.concurrent(
  'a server that reads its Secret through the API, and mounts another, is still renewed',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { mounts: [{ secretName: 'password' }] });
    await shop.cli.succeed('reconcile');
    await shop.cli.succeed('rotate shop');
    expect(verdictOf(await shop.cli.run('reconcile'))).toBe('Rotating AwaitingReload');
    await shop.start('web-0');
    expect(verdictOf(await shop.cli.run('reconcile'))).toBe('Healthy Valid');
  },
);

test.concurrent(
  "the CA that an install hook has staged for the next Secret outlasts the old Secret's runs",
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    await shop.cli.succeed('reconcile');
    const certificates = [
      { ...shop.certificate, secret: `${shop.namespace}/tls-v2`, awaitInstall: false },
    ];
    const hook = await createOperator(plane.folder, { main: plane.product }, { certificates });
    await hook.run('reconcile');
    hook.advance();
    await hook.run('reconcile');

    await reconcilePastEveryWait(shop.cli);

    const { data } = await admin.get(`${shop.base}/secrets/tls-v2`);
    await shop.start(
      'web-0',
      { cert: decode(data['tls.crt']), key: decode(data['tls.key']) },
      { mounts },
    );
    expect(await calls(shop)).toBe('admitted');
  },
);

test.concurrent(
  'such a server is kept too where it has an earlier leaf than certrotor has seen',
  async ({ onTestFinished }) => {
    const own = { mounts: [{ secretName: 'password' }] };
    const shop = await stage(plane, onTestFinished, own);
    await shop.start('web-0', await shop.issue(), own);
    const { cert, key } = await shop.issue();
    await shop.setSecret({ 'tls.crt': cert, 'tls.key': key });
    expect(verdictOf(await reconcilePastEveryWait(shop.cli))).toMatch(/^(Due|Rotating) /);
    expect(await calls(shop)).toBe('admitted');
  },
);

test.concurrent('the new CA is kept while the Service is away', async ({ onTestFinished }) => {
  const shop = await stage(plane, onTestFinished);
  await shop.start('web-0', await upgrade(shop), { mounts });
  const bundle = async () => decode((await admin.get(shop.path)).webhooks[0].clientConfig.caBundle);
  const brought = await bundle();
  const [service] = (await admin.get(`${shop.base}/services`)).items;
  await admin.delete(`${shop.base}/services/${service.metadata.name}`);
  await reconcilePastEveryWait(shop.cli);
  expect(fingerprints(await bundle())).toContain(fingerprints(brought)[0]);
});

test.concurrent(
  'a repair that calls need waits for no pod, however often',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    await shop.cli.succeed('reconcile');
    for (let wipe = 0; wipe < 4; wipe++) {
      await shop.setBundle('');
      const requests = await shop.requestsDuring(() => shop.cli.run('reconcile'));
      expect(requests.find((each) => /^patch|portforward/.test(each))).toMatch(
        /^patch .*webhookconf/,
      );
    }
  },
);

test.concurrent.for(['never had', 'once had'])(
  'an upgrade brings a Secret of a new name, from a CA that the certificate %s',
  async (history, { onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    const [corp, other, next] = await Promise.all(
      ['CN=corp', 'CN=other', 'CN=next'].map((subject) => makeCa({ subject })),
    );
    const fleet = async (ca: typeof corp, more = {}) => ({
      hub: HUB,
      certificates: [{ ...shop.certificate, issuer: await holdInHub(admin, ca), ...more }],
    });
    // The short leaf only saves waiting for a year.
    const first = await fleet(history === 'once had' ? corp : other, { duration: '20m' });
    const cli = await createOperator(plane.folder, { main: plane.product }, first);
    await reconcilePastEveryWait(cli);
    await cli.configure(await fleet(next));
    await reconcilePastEveryWait(cli);
    await shop.start('web-0');
    cli.advance(25 * 60_000);
    expect(verdictOf(await reconcilePastEveryWait(cli))).toBe('Healthy Valid');

    await shop.setBundle(corp.cert);
    await shop.start('web-1', await makeLeaf(corp, { names: [shop.host] }), {
      mounts: [{ secretName: 'tls-v2' }],
    });
    await cli.run('reconcile');
    expect(await calls(shop)).toBe('admitted');
    cli.advance();
    const { result } = await cli.run('reconcile');

    expect(result?.actions.map(({ reason }) => reason)).not.toContain('TrustRemoved');
    expect(await calls(shop)).toBe('admitted');
    await plane.network.remove(shop.namespace, 'web-0');
    const after = verdictOf(await reconcilePastEveryWait(cli));
    expect(await calls(shop), after).toBe('admitted');
  },
);

test.concurrent.for([
  ['reads a Secret of a new name through the API', []],
  ['reads new entries of the same Secret', [{ secretName: 'tls' }]],
] as const)(
  'the new CA is kept for a pending pod that %s',
  async ([, mounts], { onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { mounts: [...mounts] });
    await shop.cli.succeed('reconcile');
    const ca = await makeCa({ subject: 'CN=v2' });
    const leaf = await makeLeaf(ca, { names: [shop.host] });
    if (mounts.length > 0)
      await shop.setSecret({
        'server.crt': leaf.cert,
        'server.key': leaf.key,
        'server-ca.crt': ca.cert,
      });
    else
      await admin.create(`${shop.base}/secrets`, {
        metadata: { name: 'tls-v2' },
        stringData: { ...tlsData(leaf), 'ca.crt': ca.cert },
      });
    await shop.setBundle(ca.cert);
    await plane.network.run(shop.namespace, 'web-1', 'refuses', { mounts, ready: 'starting' });

    await reconcilePastEveryWait(shop.cli);
    await shop.start('web-1', leaf, { mounts });
    await plane.network.remove(shop.namespace, 'web-0');
    const outcome = await reconcilePastEveryWait(shop.cli);

    expect(await calls(shop), verdictOf(outcome)).toBe('admitted');
  },
);

test.concurrent.for([
  ['takes a new Secret', mounts],
  ['takes none, and may need an unknown CA', []],
] as const)(
  'retire is refused under discovery, while a pending pod %s',
  async ([, mounts], { onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    await shop.monitor.configure({ mode: 'manage' });
    const { cli } = shop.monitor;
    await cli.succeed(`rotate ${shop.id} --ca`);
    await reconcilePastEveryWait(cli);
    await shop.start('web-0');
    const ca = await makeCa({ subject: 'CN=v2' });
    await shop.setBundle(ca.cert);
    await cli.run('reconcile');
    await setTimeout(1100);
    await plane.network.run(shop.namespace, 'web-1', 'refuses', { mounts, ready: 'starting' });

    const outcome = await cli.run(`retire ${shop.id}`);
    await shop.start('web-1', await makeLeaf(ca, { names: [shop.host] }), { mounts });

    expect(verdictOf(outcome)).toBe('Broken RetireRefused');
    expect(await calls(shop)).toBe('admitted');
  },
);

test.concurrent('the new CA is kept while the workload has no pod', async ({ onTestFinished }) => {
  const shop = await stage(plane, onTestFinished, { mounts: [] });
  const leaf = await upgrade(shop);
  await plane.network.remove(shop.namespace, 'web-0');
  await deploy(shop, []);
  await reconcilePastEveryWait(shop.cli);
  await shop.start('web-0', leaf, { mounts: [] });
  expect(await calls(shop)).toBe('admitted');
});

test.concurrent(
  'retire goes ahead beside a Deployment that is scaled to zero and takes another Secret',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    await deploy(shop, [{ secretName: 'tls' }, { secretName: 'password' }], 0);
    await shop.cli.run('rotate shop --ca');
    await reconcilePastEveryWait(shop.cli);
    await shop.start('web-0');
    expect(verdictOf(await shop.cli.run('reconcile'))).toBe('Healthy Valid');

    const outcome = await shop.cli.run('retire shop');

    expect(verdictOf(outcome), outcome.result?.message).toBe('Healthy Valid');
  },
);

test.concurrent.for(['can be asked', 'is pending', 'is not asked, under live: false'])(
  'an earlier CA stays for a pod with a new Secret from it, which %s',
  async (how, { onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    const [corp, next] = await Promise.all(
      ['CN=corp', 'CN=next'].map((subject) => makeCa({ subject })),
    );
    const fleet = async (ca: typeof corp, more = {}) => ({
      hub: HUB,
      live: !how.includes('live'),
      certificates: [{ ...shop.certificate, issuer: await holdInHub(admin, ca!), ...more }],
    });
    // The short leaf only saves waiting for a year.
    const first = await fleet(corp, { duration: '20m' });
    const cli = await createOperator(plane.folder, { main: plane.product }, first);
    await reconcilePastEveryWait(cli);
    await cli.configure(await fleet(next));
    await reconcilePastEveryWait(cli);
    await shop.start('web-0');

    // The upgrade comes before certrotor's last leaf from corp has ended.
    const leaf = await makeLeaf(corp, { names: [shop.host] });
    if (how === 'is pending')
      await plane.network.run(shop.namespace, 'web-1', 'refuses', { mounts, ready: 'starting' });
    else await shop.start('web-1', leaf, { mounts });
    cli.advance(25 * 60_000);
    await reconcilePastEveryWait(cli);
    await shop.start('web-1', leaf, { mounts });
    await plane.network.remove(shop.namespace, 'web-0');
    const outcome = await reconcilePastEveryWait(cli);

    expect(await calls(shop), verdictOf(outcome)).toBe('admitted');
  },
);
