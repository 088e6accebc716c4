// Outages that neither the Secret nor a caBundle shows.
import { setTimeout } from 'node:timers/promises';
import { expect } from 'vitest';
import type { Json } from '../../support/cluster/client.js';
import { eventually } from '../../support/eventually.js';
import { certificatesIn, DAY, makeCa, makeLeaf } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { PAST_RELOAD } from '../../support/webhook/deployment.js';
import { tlsData } from '../../support/webhook/product-shapes.js';
import { RIGHTS, scanner } from '../../support/webhook/scan.js';
import { allSay, stage, verdictIn } from '../../support/webhook/verdicts.js';

const { plane, admin, test } = await useCluster();
const { network } = plane;
const contacts = (requests: string[], kind: string) =>
  requests.filter((each) => each.includes(`/${kind}`));
const writes = (requests: string[]) => requests.filter((each) => !/^(get|list|watch) /.test(each));

test.concurrent(
  'a pod that keeps its old leaf is Due with that end, and then Broken',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { count: 2, leaf: { days: [-300, 20] } });
    const { result } = await shop.cli.succeed('reconcile');
    const end = new Date(certificatesIn(shop.leaf.cert)[0]!.validTo)
      .toISOString()
      .replace('.000', '');
    expect(result).toMatchObject({ state: 'Rotating', reason: 'AwaitingReload', notAfter: end });
    shop.cli.advance(PAST_RELOAD);
    expect((await shop.cli.succeed('reconcile')).result).toMatchObject({
      state: 'Due',
      reason: 'StaleCertificateServed',
      notAfter: end,
    });

    await shop.start('web-0');
    expect(await shop.verdicts()).toEqual(allSay('Due', 'admitted'));
    shop.cli.advance(21 * DAY);
    const late = await shop.cli.run('reconcile');
    expect(late).toMatchObject({
      code: 1,
      result: { state: 'Broken', reason: 'BadCertificateServed', notAfter: end },
    });
    expect(late.result?.message).toMatch(/served by pod \S+\/web-1:9443 expired at/);

    await shop.start('web-1');
    expect((await shop.cli.run('reconcile')).result?.state).toBe('Healthy');
  },
);

test.concurrent(
  'an upgrade brought a new CA before the first run, and the pod has not reloaded',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    const ca = await makeCa();
    await shop.setSecret({
      ...tlsData(await makeLeaf(ca, { names: [shop.host] })),
      'ca.crt': ca.cert,
      'ca.key': ca.key,
    });
    await shop.setBundle(ca.cert);
    expect(await shop.verdicts()).toEqual(allSay('Broken', 'fail'));
  },
);

test.concurrent(
  'the Service also selects a pod of another instance',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    expect(await shop.verdicts()).toEqual(allSay('Healthy Valid', 'admitted'));
    await shop.start('other-0', await makeLeaf(await makeCa(), { names: [shop.host] }), {});
    expect(await shop.verdicts()).toEqual(allSay('Broken', 'fail'));
    expect((await shop.cli.run('status')).result?.message).toMatch(
      /other-0:9443 is from no CA.*does not mount the Secret/,
    );
  },
);

test.concurrent(
  'a pod that mounts the Secret, and serves another on that port, is not taken on trust',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { count: 0 });
    // A start time has whole seconds.
    await setTimeout(1100);
    await shop.start('web-0', await makeLeaf(undefined, { names: ['localhost'] }));
    expect(await shop.verdicts()).toEqual(allSay('Broken', 'fail'));
  },
);

test.concurrent(
  'a server that reads its Secret through the API serves a leaf for another namespace',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { mounts: [] });
    await shop.start('web-0', await shop.issue({ names: ['hook.elsewhere.svc'] }), {});
    expect(await shop.verdicts()).toEqual(allSay('Broken', 'fail'));
  },
);

test.concurrent(
  'a server whose leaf is in no Secret is Broken once that expires, and Unknown if it cannot be asked',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { mounts: [] });
    await admin.delete(`${shop.base}/secrets/tls`);
    await shop.start('web-0', await shop.issue({ days: [-9, -1] }), {});
    const { cli } = shop.monitor;
    expect(verdictIn(await cli.run('reconcile'), shop.id)).toBe('Broken Expired');
    expect(await cli.run('status --no-live')).toMatchObject({
      code: 0,
      result: { state: 'Unknown' },
    });

    const reader = await scanner(plane, {
      main: await plane.limitedUser('reader', [...RIGHTS.callers, ...RIGHTS.services]),
    });
    expect((await reader.json()).of(shop.id)).toMatchObject({
      state: 'Unknown',
      reason: 'Forbidden',
      message: expect.stringMatching(
        /permission to get pods\/portforward[^]*permission to get pods\/proxy/,
      ),
    });
    expect((await reader.json(['--live'])).of(shop.id).state).toBe('Unreachable');
  },
);

test.concurrent('a firewall drops the calls to one ready pod', async ({ onTestFinished }) => {
  const shop = await stage(plane, onTestFinished, { count: 2 });
  await shop.cli.succeed('reconcile');
  network.firewall(shop.namespace, 'web-1');
  await shop.set('timeoutSeconds', 1);
  expect(await shop.verdicts()).toEqual(allSay('Broken PodUnreachable', 'fail'));
  expect((await shop.cli.run('status')).result?.message).toMatch(/web-1:9443.*look for a firewall/);
});

test.concurrent(
  'a server with no ready endpoint is Broken, and its certificate is renewed all the same',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { leaf: { days: [-300, 65] } });
    await network.remove(shop.namespace, 'web-0');
    expect(await shop.verdicts()).toEqual(allSay('Broken Unavailable', 'fail'));
    await shop.start('web-0');
    expect(shop.pods.get('web-0')!.serving()).not.toBe(shop.leaf.cert);
    expect(await shop.verdicts()).toEqual(allSay('Healthy', 'admitted'));
  },
);

test.concurrent(
  'a pod that is starting is no failure, until it has taken five minutes',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { count: 0 });
    await network.run(shop.namespace, 'web-0', 'refuses', {
      ready: 'starting',
      mounts: [{ secretName: 'tls' }],
    });
    expect(await shop.verdicts()).toEqual(allSay('Unknown Starting', 'fail'));
    expect((await shop.cli.run('wait shop')).code).toBe(0);

    shop.cli.advance(6 * 60_000);
    expect(await shop.cli.run('reconcile')).toMatchObject({
      code: 1,
      result: { reason: 'Unavailable' },
    });
    // An upgrade may be what mends it, so its hook must pass.
    await shop.cli.configure({ certificates: [{ ...shop.certificate, awaitInstall: false }] });
    expect(await shop.cli.run('reconcile')).toMatchObject({ code: 0, result: { state: 'Broken' } });
    expect((await shop.cli.run('status')).code).toBe(1);
  },
);

test.concurrent(
  'a mistyped secret makes nothing, while the real leaf has expired',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { leaf: { days: [-9, -1] } });
    await shop.cli.configure({
      certificates: [{ ...shop.certificate, secret: `${shop.namespace}/tsl` }],
    });
    const requests = await shop.requestsDuring(async () => {
      const { result } = await shop.cli.run('reconcile');
      expect(result).toMatchObject({ state: 'Broken', reason: 'WrongSecret' });
      expect(result?.message).toMatch(/pods mount tls and not this one[^]*expired at/);
    });
    expect(writes(requests)).toEqual([]);
  },
);

test.concurrent(
  'a mistyped secret makes nothing at a first install either',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { count: 0 });
    await Promise.all([admin.delete(`${shop.base}/secrets/tls`), shop.setBundle('')]);
    await shop.start('web-0');
    await shop.cli.configure({
      certificates: [{ ...shop.certificate, secret: `${shop.namespace}/tsl` }],
    });
    expect((await shop.cli.run('reconcile')).result).toMatchObject({
      reason: 'WrongSecret',
      actions: [],
    });
  },
);

test.concurrent(
  'a settled server gets no write and no port-forward, until its pods or its leaf change',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { count: 2 });
    const reconcile = () => shop.requestsDuring(() => shop.cli.succeed('reconcile'));
    expect(contacts(await reconcile(), 'portforward')).toHaveLength(2);
    const settled = await reconcile();
    expect([writes(settled), contacts(settled, 'portforward')]).toEqual([[], []]);

    await shop.start('web-1');
    expect(contacts(await reconcile(), 'portforward')).toEqual([expect.stringContaining('web-1')]);
    await shop.cli.succeed('rotate shop');
    expect(contacts(await reconcile(), 'portforward')).toHaveLength(2);
    expect(
      contacts(await shop.requestsDuring(() => shop.cli.succeed('status')), 'portforward'),
    ).toHaveLength(2);
  },
);

test.concurrent(
  'with live: false no pod is contacted, and one that started after the Secret was written serves it',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    await shop.cli.configure({ live: false, certificates: [shop.certificate] });
    const requests = await shop.requestsDuring(async () => {
      expect((await shop.cli.succeed('rotate shop')).result).toMatchObject({
        state: 'Unknown',
        reason: 'CertificateUnseen',
      });
      await setTimeout(1100);
      await shop.start('web-0');
      for (const command of ['reconcile', 'status', 'scan'])
        expect(
          (await shop.cli.run(command)).results.find(({ name }: Json) =>
            ['shop', shop.id].includes(name),
          )?.state,
          command,
        ).toBe('Healthy');
    });
    expect([...contacts(requests, 'portforward'), ...contacts(requests, 'proxy')]).toEqual([]);
  },
);

test.concurrent('serve asks a pod once, and not at each event', async ({ onTestFinished }) => {
  const shop = await stage(plane, onTestFinished, { settings: { mode: 'monitor' } });
  const requests = await shop.requestsDuring(async () => {
    await shop.cli.configure({ schedule: '* * * * * *', certificates: [shop.certificate] });
    const serve = await startServe([], shop.cli);
    onTestFinished(serve.kill);
    await serve.logged(/^swept/, 3);
    await serve.stop();
  });
  expect(contacts(requests, 'portforward')).toHaveLength(1);
});

test.concurrent(
  'serve looks again at a server that is starting, with no sweep or event',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { count: 0, settings: { mode: 'monitor' } });
    await network.run(shop.namespace, 'web-0', 'refuses', { ready: 'starting' });
    await shop.cli.configure({ schedule: '0 0 29 2 *', certificates: [shop.certificate] });
    const serve = await startServe([], shop.cli);
    onTestFinished(serve.kill);
    const shows = (state: string) =>
      eventually(`it is ${state}`, async () =>
        (await (await fetch(`${serve.url}/metrics`)).text()).match(`name="shop".*state="${state}"`),
      );
    await shows('Unknown');
    await shop.start('web-0');
    expect(await shows('Healthy')).toBeTruthy();
  },
);
