// No CA leaves a caBundle while a pod needs it.
import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import { runCli } from '../../support/cli.js';
import { decode, encode } from '../../support/cluster/client.js';
import {
  certificatesIn,
  DAY,
  fingerprints,
  makeCa,
  makeLeaf,
  type Pair,
} from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';
import { untilAllInForce } from '../../support/webhook/replicas.js';
import { webhookEntry } from '../../support/webhook/targets.js';
import { stage } from '../../support/webhook/verdicts.js';

const { plane, admin, test } = await useCluster();
const { network } = plane;
type Shop = Awaited<ReturnType<typeof stage>>;

const slices = (shop: Shop) =>
  `/apis/discovery.k8s.io/v1/namespaces/${shop.namespace}/endpointslices`;

async function calls(shop: Shop): Promise<string> {
  await untilAllInForce(plane);
  return shop.admissions();
}

async function reconcileTwice(shop: Shop): Promise<string> {
  const first = await shop.cli.run('reconcile');
  shop.cli.advance();
  const second = await shop.cli.run('reconcile');
  return JSON.stringify([first, second].map(({ result: r }) => [r?.state, r?.reason, r?.actions]));
}

test.concurrent(
  'an unknown CA stays for as long as a ready pod needs it',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    await shop.cli.succeed('reconcile');
    const green = await makeCa({ subject: 'CN=green' });
    await shop.start('green-0', await makeLeaf(green, { names: [shop.host] }), {});
    await shop.setBundle(shop.ca.cert + green.cert);
    expect(await calls(shop)).toBe('admitted');
    const log = await reconcileTwice(shop);
    expect(await calls(shop), log).toBe('admitted');
    expect((await shop.cli.run('reconcile')).result).toMatchObject({ state: 'Due', actions: [] });

    await network.remove(shop.namespace, 'green-0');
    await shop.cli.succeed('reconcile');
    const [{ clientConfig }] = (await admin.get(shop.path)).webhooks;
    expect(fingerprints(decode(clientConfig.caBundle))).toEqual(fingerprints(shop.ca.cert));
  },
);

/** Port 8443 of the Service leads to a server with this pair, as a named targetPort can. */
async function addPort(shop: Shop, pair: Pair, ca: Pair): Promise<void> {
  const { namespace, base } = shop;
  await shop.start('side-0', pair, { labels: { app: 'side' } });
  await admin.merge(`${base}/services/hook`, {
    spec: {
      ports: [
        { name: 'a', port: 443, targetPort: 'https' },
        { name: 'b', port: 8443, targetPort: 'side' },
      ],
    },
  });
  await network.sync(namespace);
  const { status } = await admin.get(`${base}/pods/side-0`);
  await admin.create(slices(shop), {
    metadata: { name: 'hook-b', labels: { 'kubernetes.io/service-name': 'hook' } },
    addressType: 'IPv4',
    ports: [{ name: 'b', port: 9443 }],
    endpoints: [
      {
        addresses: [status.podIP],
        conditions: { ready: true },
        targetRef: { kind: 'Pod', namespace, name: 'side-0' },
      },
    ],
  });
  const service = { namespace, name: 'hook', port: 8443 };
  const value = webhookEntry('b.example.com', namespace, { service, caBundle: encode(ca.cert) });
  await admin.patch(shop.path, [{ op: 'add', path: '/webhooks/-', value }]);
}

async function oneCall(shop: Shop): Promise<string> {
  await untilAllInForce(plane);
  const { status, body } = await admin.send('POST', `${shop.base}/configmaps?dryRun=All`, {
    metadata: { name: randomUUID() },
  });
  return status < 300 ? 'admitted' : body.message;
}

test.concurrent('a second port with a CA of its own keeps it', async ({ onTestFinished }) => {
  const shop = await stage(plane, onTestFinished);
  await shop.cli.succeed('reconcile');
  const ca = await makeCa({ subject: 'CN=side' });
  await addPort(shop, await makeLeaf(ca, { names: [shop.host] }), ca);
  expect(await oneCall(shop)).toBe('admitted');
  const log = await reconcileTwice(shop);
  expect(await oneCall(shop), log).toBe('admitted');
});

test.concurrent('retire waits for a running pod that is unready', async ({ onTestFinished }) => {
  const shop = await stage(plane, onTestFinished, { count: 2 });
  await shop.cli.run('rotate shop --ca');
  await shop.cli.settle();
  await shop.start('web-0');
  const setReady = async (status: string) => {
    await admin.merge(`${shop.base}/pods/web-1/status`, {
      status: { conditions: [{ type: 'Ready', status }] },
    });
    await network.sync(shop.namespace);
  };
  expect(await calls(shop)).toBe('admitted');
  await setReady('False');
  const { result } = await shop.cli.run('retire shop');
  expect(result?.reason).toBe('RetireRefused');
  await setReady('True');
  expect(await calls(shop), JSON.stringify(result)).toBe('admitted');
});

test.concurrent(
  'retire is refused beside an operator that copies ca.crt, while the pod has not reloaded',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    const copy = async () =>
      shop.setBundle(decode((await admin.get(`${shop.base}/secrets/tls`)).data['ca.crt']));
    await shop.cli.succeed('rotate shop --ca');
    await copy();
    await shop.cli.settle();

    const { code, result } = await shop.cli.run('retire shop');
    await copy();

    expect([code, result?.reason]).toEqual([1, 'RetireRefused']);
    expect(await calls(shop)).toBe('admitted');
  },
);

test.concurrent(
  'an earlier CA stays past its last leaf, while a pod serves another from it',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, {
      settings: { duration: '24h', renewBefore: '1h' },
    });
    await shop.cli.succeed('rotate shop --ca');
    await shop.cli.settle();
    const { data } = await admin.get(`${shop.base}/secrets/tls`);
    const ours = {
      cert: certificatesIn(decode(data['ca.crt']))[0].toString(),
      key: decode(data['ca.key']),
    };
    await shop.start('web-0', await makeLeaf(ours, { names: [shop.host] }));
    await shop.cli.succeed('rotate shop --ca');
    await shop.cli.settle();

    shop.cli.advance(2 * DAY);
    await reconcileTwice(shop);

    expect(await calls(shop)).toBe('admitted');
  },
);

test.concurrent(
  'a run on a schedule asks a settled pod again each hour',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    await shop.cli.succeed('reconcile');
    const asks = async (...flags: string[]) =>
      (await shop.requestsDuring(() => runCli(['reconcile', ...flags], shop.cli))).some((request) =>
        request.includes('/portforward'),
      );
    expect([await asks(), await asks('--schedule', '0 * * * *')]).toEqual([false, true]);
  },
);
