import { expect, onTestFinished, test } from 'vitest';
import { useEitherKubelet } from '../../support/node/use.js';
import { makeLeaf, type Pair, type PairOptions } from '../../support/pki.js';
import { LAYOUTS } from '../../support/webhook/layouts.js';
import { installProduct, type Maker } from '../../support/webhook/product.js';
import { istio, mounted, tlsData } from '../../support/webhook/product-shapes.js';
import { RIGHTS, scanner } from '../../support/webhook/scan.js';

const { plane, admin, startPods } = await useEitherKubelet();
const owner = await scanner(plane, { main: plane.product });

/** A product with one ready pod behind its Service. */
async function onNode(namespace: string, make: Maker) {
  const name = `${namespace}/webhook`;
  const product = await installProduct(plane, name, make, 'never', 'ExternalName');
  const kubelet = await startPods(namespace);
  onTestFinished(async () => {
    await admin.delete(product.targetPath);
    await Promise.all([product.pod.stop(), kubelet.stop()]);
  });
  const base = `/api/v1/namespaces/${namespace}`;
  // Its pods are run one by one, and a real cluster would start the Deployment's as well.
  await admin.merge(`/apis/apps/v1/namespaces/${namespace}/deployments/webhook`, {
    spec: { replicas: 0 },
  });
  const ports = [{ port: product.pod.port, targetPort: 'https' }];
  await admin.merge(`${base}/services/webhook`, {
    spec: { type: 'ClusterIP', externalName: null, ports },
  });
  await kubelet.run('web-0', await product.pair());
  return {
    ...product,
    kubelet,
    look: async (who = owner, args: string[] = []) => (await who.json(args)).of(name),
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
  const rights = [...RIGHTS.callers, ...RIGHTS.services, ...RIGHTS.pods];
  const prober = await scanner(plane, {
    main: await plane.limitedUser('prober', [...rights, ...RIGHTS.live]),
  });
  const reader = await scanner(plane, { main: await plane.limitedUser('reader', rights) });

  expect(await look(owner, ['--no-live'])).toMatchObject({
    state: 'Unknown',
    reason: 'CertificateUnseen',
    seen: 'nowhere',
  });
  expect(await look(prober)).toMatchObject({
    state: 'Due',
    expiring: { role: 'leaf' },
    seen: 'live',
    unseen: [],
  });
  expect(await look(prober, ['--within', '7d'])).toMatchObject({
    reason: 'Valid',
    message: expect.stringContaining('served by pod mesh/web-0:9443'),
  });
  const message = expect.stringContaining('needs permission to get pods/portforward');
  expect(await look(reader)).toMatchObject({ state: 'Unknown', reason: 'Forbidden', message });
  expect(await look(reader, ['--live'])).toMatchObject({
    state: 'Unreachable',
    reason: 'ProbeFailed',
    message,
  });
});

test('a pod that has not loaded a renewal is Due, and then Broken, behind a good Secret', async () => {
  const { look, kubelet, issue } = await onNode('stale', mounted(LAYOUTS['cert-controller']));
  expect(await look()).toMatchObject({ state: 'Healthy', seen: 'live' });

  await kubelet.run('web-1', await issue({ days: [-1, 10] }));
  expect(await look()).toMatchObject({ state: 'Due', renewal: { status: 'unknown' } });

  await kubelet.run('web-2', await issue({ days: [-10, -1] }));
  await kubelet.run('web-3', 'refuses');
  const broken = await look();
  expect(broken).toMatchObject({ state: 'Broken', reason: 'BadCertificateServed' });
  expect(broken.message).toMatch(/web-2:9443 expired at/);
  expect(broken.message).toMatch(/does not reach pod stale\/web-3:9443/);
  expect(await look(owner, ['--no-live'])).toMatchObject({ state: 'Unknown', seen: 'secret' });
});

test('a bad Secret that the pods have not loaded yet is Due', async () => {
  const { look, issue, secretPath } = await onNode('loaded', mounted(LAYOUTS['cert-controller']));
  await admin.merge(secretPath('certs'), { stringData: tlsData(await issue({ days: [-9, -1] })) });

  expect(await look(owner, ['--no-live'])).toMatchObject({ state: 'Broken', reason: 'Expired' });
  expect(await look()).toMatchObject({
    state: 'Due',
    message: expect.stringContaining('Once the pods load the Secret'),
  });
});
