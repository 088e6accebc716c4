// Pods that look well from one side: to a port-forward, by their mounts, or by what was seen before.
import { randomUUID } from 'node:crypto';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { expect, type TestContext } from 'vitest';
import { makeCa, makeLeaf, type Pair } from '../../support/pki.js';
import { listen } from '../../support/programs/processes.js';
import { useCluster } from '../../support/scenario.js';
import { startPod } from '../../support/webhook/pod.js';
import { tlsData } from '../../support/webhook/product-shapes.js';
import { allSay, stage } from '../../support/webhook/verdicts.js';

const { plane, admin, test } = await useCluster();
const { network } = plane;
type Shop = Awaited<ReturnType<typeof stage>>;
const mounts = [{ secretName: 'tls' }];
type Finish = TestContext['onTestFinished'];

const slices = (shop: Shop) =>
  `/apis/discovery.k8s.io/v1/namespaces/${shop.namespace}/endpointslices`;

function tcp(finish: Finish, onHello: (socket: Socket, hello: Buffer) => void): Promise<number> {
  const server = createServer((socket) => {
    socket.on('error', () => undefined).once('data', (hello: Buffer) => onHello(socket, hello));
  });
  finish(() => void server.close());
  return listen(server);
}

/** OpenSSL offers encrypt_then_mac and Go does not, which tells a port-forward from the API server. */
function isFromOpenSsl(hello: Buffer): boolean {
  let at = 43;
  at += 1 + hello.readUInt8(at);
  at += 2 + hello.readUInt16BE(at);
  at += 1 + hello.readUInt8(at) + 2;
  for (; at + 4 <= hello.length; at += 4 + hello.readUInt16BE(at + 2))
    if (hello.readUInt16BE(at) === 22) return true;
  return false;
}

/** A pod that loads what it is told to, and stays the same pod. */
async function reloading(shop: Shop, first: Pair) {
  let pair = first;
  const pod = await startPod(async () => pair, 'never');
  shop.pods.set('web-0', pod);
  await network.run(shop.namespace, 'web-0', pod.port, { mounts });
  return (next: Pair) => ((pair = next), pod.restart());
}

test.concurrent(
  'a pod whose sidecar hangs up on the API server is Unknown',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    const { port } = shop.pods.get('web-0')!;
    const sidecar = await tcp(onTestFinished, (socket, hello) => {
      if (!isFromOpenSsl(hello)) return void socket.end();
      const upstream = connect(port, '127.0.0.1').on('error', () => socket.destroy());
      upstream.write(hello);
      socket.pipe(upstream).pipe(socket);
    });
    await network.run(shop.namespace, 'web-0', sidecar, { mounts });
    expect(await shop.verdicts()).toEqual(allSay('Unknown', 'fail'));
  },
);

test.concurrent('a pod that hangs up on every handshake is Broken', async ({ onTestFinished }) => {
  const shop = await stage(plane, onTestFinished, { count: 0 });
  await setTimeout(1100);
  const port = await tcp(onTestFinished, (socket) => void socket.end());
  await network.run(shop.namespace, 'web-0', port, { mounts });
  expect(await shop.verdicts()).toEqual(allSay('Broken', 'fail'));
});

test.concurrent(
  'a pod is asked again after its Secret was changed and changed back',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { count: 0 });
    const load = await reloading(shop, shop.leaf);
    await shop.cli.succeed('reconcile');
    const ca = await makeCa({ subject: 'CN=upgrade' });
    const leaf = await makeLeaf(ca, { names: [shop.host] });
    await shop.setSecret({ ...tlsData(leaf), 'ca.crt': ca.cert, 'ca.key': ca.key });
    await load(leaf);
    await setTimeout(1100);
    await shop.setSecret({ ...tlsData(shop.leaf), 'ca.crt': shop.ca.cert, 'ca.key': shop.ca.key });
    expect(await shop.verdicts()).toEqual(allSay('Broken', 'fail'));
  },
);

test.concurrent("an operator's pod does not vouch for its next", async ({ onTestFinished }) => {
  const shop = await stage(plane, onTestFinished, { count: 0 });
  const owner = { apiVersion: 'example.com/v1', kind: 'Shop', name: 'shop', uid: randomUUID() };
  const own = (image: string) =>
    admin.patch(`${shop.base}/pods/web-0`, [
      { op: 'add', path: '/metadata/ownerReferences', value: [owner] },
      { op: 'add', path: '/spec/containers/0/image', value: image },
    ]);
  await shop.cli.run('reconcile');
  await setTimeout(2100);
  await shop.start('web-0');
  await own('shop:1');
  await shop.cli.succeed('reconcile');
  await shop.start('web-0', await makeLeaf(undefined, { names: ['localhost'] }));
  await own('shop:2');
  expect(await shop.verdicts()).toEqual(allSay('Broken', 'fail'));
});

test.concurrent('a chain with a cross-signed intermediate works', async ({ onTestFinished }) => {
  const shop = await stage(plane, onTestFinished, { count: 0, settings: { mode: 'monitor' } });
  const byNew = await makeCa({ subject: 'CN=mid' }, await makeCa({ subject: 'CN=new-root' }));
  const byOld = await makeCa({ subject: 'CN=mid', key: byNew.key }, shop.ca);
  const leaf = await makeLeaf(byNew, { names: [shop.host] });
  await shop.setSecret({ 'tls.crt': leaf.cert + byNew.cert + byOld.cert, 'tls.key': leaf.key });
  await shop.start('web-0');
  expect(await shop.verdicts()).toEqual(allSay('Healthy', 'admitted'));
});

test.concurrent(
  'a pod that is called at another address than the proxy reaches is Unknown',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished);
    const { ports, endpoints } = await admin.get(`${slices(shop)}/hook`);
    const [ip] = endpoints[0].addresses;
    // The tests' network refuses an address that it does not know, and dials nothing.
    const v6 = '2001:db8::7';
    await admin.merge(`${shop.base}/pods/web-0/status`, {
      status: { podIPs: [{ ip }, { ip: v6 }] },
    });
    await admin.delete(`${slices(shop)}/hook`);
    await admin.create(slices(shop), {
      metadata: { name: 'hook-v6', labels: { 'kubernetes.io/service-name': 'hook' } },
      addressType: 'IPv6',
      ports,
      endpoints: [{ ...endpoints[0], addresses: [v6] }],
    });
    expect(await shop.verdicts()).toEqual(allSay('Unknown', 'fail'));
  },
);

test.concurrent('a pod vouches for the next of its ReplicaSet', async ({ onTestFinished }) => {
  const shop = await stage(plane, onTestFinished, { count: 0 });
  const options = { mounts, labels: { app: 'webhook', 'pod-template-hash': 'a' } };
  const asked = async () =>
    (await shop.requestsDuring(() => shop.cli.run('reconcile'))).filter((each) =>
      each.includes('/portforward'),
    ).length;
  await shop.cli.run('reconcile');
  await setTimeout(2100);
  await shop.start('web-0', undefined, options);
  expect(await asked()).toBe(1);
  await shop.start('web-1', undefined, options);
  expect(await asked()).toBe(0);
  await shop.start('web-2', undefined, {
    ...options,
    labels: { app: 'webhook', 'pod-template-hash': 'b' },
  });
  expect(await asked()).toBe(1);
});

test.concurrent(
  'a pod that mounts only the CA of the Secret is not taken to serve it',
  async ({ onTestFinished }) => {
    const shop = await stage(plane, onTestFinished, { count: 0 });
    const mounting = async (key: string) => {
      const mount = { secretName: 'tls', items: [{ key, path: key }] };
      await shop.start('web-0', undefined, { mounts: [mount] });
      return (await shop.cli.run('status --no-live')).result?.state;
    };
    await setTimeout(1100);
    expect([await mounting('ca.crt'), await mounting('tls.key')]).toEqual(['Unknown', 'Healthy']);
  },
);
