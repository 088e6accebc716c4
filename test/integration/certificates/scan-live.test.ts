import { createServer } from 'node:net';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { encode } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { startKubelet } from '../../support/cluster/kubelet.js';
import { makeCa, makeLeaf, type Pair, type PairOptions } from '../../support/pki.js';
import { listen } from '../../support/programs/processes.js';
import { VALIDATING } from '../../support/webhook/callers.js';
import { LAYOUTS } from '../../support/webhook/layouts.js';
import { startPod } from '../../support/webhook/pod.js';
import { installProduct, type Maker } from '../../support/webhook/product.js';
import { istio, mounted, tlsData } from '../../support/webhook/product-shapes.js';
import { RIGHTS, scanner, userWith } from '../../support/webhook/scan.js';
import { webhookEntry } from '../../support/webhook/targets.js';

const plane = await startControlPlane();
const { admin } = plane;
afterAll(() => plane.stop());
const owner = await scanner(plane, { main: plane.product });

async function serving(pair: Pair): Promise<number> {
  const pod = await startPod(async () => pair, 'never');
  onTestFinished(pod.stop);
  return pod.port;
}

/** A product with one ready pod behind its Service. */
async function onNode(namespace: string, make: Maker) {
  const name = `${namespace}/webhook`;
  const product = await installProduct(plane, name, make);
  const kubelet = await startKubelet(plane, namespace);
  onTestFinished(async () => {
    await admin.delete(product.targetPath);
    await Promise.all([product.pod.stop(), kubelet.stop()]);
  });
  const base = `/api/v1/namespaces/${namespace}`;
  const ports = [{ port: product.pod.port, targetPort: 'https' }];
  await admin.merge(`${base}/services/webhook`, {
    spec: { type: 'ClusterIP', externalName: null, ports },
  });
  await kubelet.run('web-0', product.pod.port);
  return {
    ...product,
    kubelet,
    look: async (who = owner, args = ['--live']) => (await who.json(args)).of(name),
    /** From the CA in the Secret. */
    async issue(options: PairOptions): Promise<Pair> {
      const [cert, key] = await Promise.all(
        ['ca.crt', 'ca.key'].map((each) => product.entry('certs', each)),
      );
      return makeLeaf({ cert, key }, { names: [`webhook.${namespace}.svc`], ...options });
    },
  };
}

test('a server with no Secret is judged by what it serves, with no right to Secrets', async () => {
  const { look } = await onNode('mesh', istio());
  const rights = [...RIGHTS.callers, ...RIGHTS.services];
  const prober = await scanner(plane, {
    main: await userWith(plane, 'prober', [...rights, ...RIGHTS.live]),
  });
  const reader = await scanner(plane, { main: await userWith(plane, 'reader', rights) });

  expect(await look(owner, [])).toMatchObject({ reason: 'CABundleValid', seen: 'nowhere' });
  expect(await look(prober)).toMatchObject({
    state: 'Due',
    expiring: { role: 'leaf' },
    seen: 'live',
    unseen: [],
    message: expect.stringContaining('served by pod mesh/web-0:9443'),
  });
  expect(await look(prober, ['--live', '--within', '7d'])).toMatchObject({ reason: 'Valid' });
  expect(await look(reader)).toMatchObject({
    state: 'Unreachable',
    reason: 'ProbeFailed',
    message: expect.stringContaining('needs permission to list pods'),
  });
});

test('a pod that has not loaded a renewal is Due, and then Broken, behind a good Secret', async () => {
  const { look, kubelet, issue } = await onNode('stale', mounted(LAYOUTS['cert-controller']));
  expect(await look()).toMatchObject({ state: 'Healthy', seen: 'live' });

  await kubelet.run('web-1', await serving(await issue({ days: [-1, 10] })));
  expect(await look()).toMatchObject({ state: 'Due', renewal: { status: 'unknown' } });

  await kubelet.run('web-2', await serving(await issue({ days: [-10, -1] })));
  await kubelet.run('web-3', 'refuses');
  const broken = await look();
  expect(broken).toMatchObject({ state: 'Broken', reason: 'BadCertificateServed' });
  expect(broken.message).toMatch(/web-2:9443 expired at[^]*web-3:9443 was not checked/);
  expect((await look(owner, [])).state).toBe('Healthy');
});

test('a bad Secret that the pods have not loaded yet is Due', async () => {
  const { look, issue, secretPath } = await onNode('loaded', mounted(LAYOUTS['cert-controller']));
  await admin.merge(secretPath('certs'), { stringData: tlsData(await issue({ days: [-9, -1] })) });

  expect(await look(owner, [])).toMatchObject({ state: 'Broken', reason: 'Expired' });
  expect(await look()).toMatchObject({
    state: 'Due',
    message: expect.stringContaining('Once the pods load the Secret'),
  });
});

test('a URL or an ExternalName is not dialled, unless --dial names the URL’s host', async () => {
  let connections = 0;
  const counter = createServer((socket) => {
    connections++;
    socket.destroy();
  });
  onTestFinished(() => void counter.close());
  const ca = await makeCa();
  const expired = await serving(await makeLeaf(ca, { names: ['127.0.0.1'], days: [-9, -1] }));
  const port = await listen(counter);
  await admin.create('/api/v1/namespaces/default/services', {
    metadata: { name: 'outside' },
    spec: { type: 'ExternalName', externalName: '127.0.0.1' },
  });
  const addresses = [
    { url: `https://127.0.0.1:${expired}/` },
    { url: `https://localhost:${port}/` },
    { service: { namespace: 'default', name: 'outside', port } },
  ];
  const webhooks = addresses.map((address, index) =>
    webhookEntry(`h${index}.example.com`, 'nowhere', { ...address, caBundle: encode(ca.cert) }),
  );
  await admin.create(VALIDATING, { metadata: { name: 'outside' }, webhooks });

  const undialled = await owner.json(['--live']);
  const dialled = await owner.json(['--live', '--dial', '127.0.0.*']);

  expect(undialled.code).toBe(0);
  expect(undialled.of('127.0.0.1').unseen).toEqual([expect.stringContaining('--dial')]);
  expect(undialled.of('default/outside').unseen.join()).toContain('selects no pods');
  expect(dialled.of('127.0.0.1')).toMatchObject({
    state: 'Broken',
    reason: 'Expired',
    seen: 'live',
  });
  expect(connections).toBe(0);
});
