import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { runCli } from '../../support/cli.js';
import type { Access, Json } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { startProxy } from '../../support/cluster/proxy.js';
import { makeCa, makeLeaf } from '../../support/pki.js';
import { LAYOUTS } from '../../support/webhook/layouts.js';
import {
  installProduct,
  type Maker,
  type Product,
  type Shape,
} from '../../support/webhook/product.js';
import {
  DUE,
  istio,
  kubebuilder,
  kyverno,
  leafInBundle,
  mounted,
  tlsData,
} from '../../support/webhook/product-shapes.js';

const plane = await startControlPlane();
afterAll(() => plane.stop());

let installed = 0;
async function install(make: Maker): Promise<Product> {
  const product = await installProduct(plane, `product-${++installed}`, make);
  onTestFinished(async () => {
    await plane.admin.delete(product.targetPath);
    await product.pod.stop();
  });
  return product;
}

async function discover(access: Access = plane.product) {
  const folder = await mkdtemp(join(plane.folder, 'work-'));
  const env = { KUBECONFIG: await writeKubeconfig(join(folder, 'kubeconfig'), { main: access }) };
  const { code, stdout } = await runCli(['discover'], { folder, env });
  await writeFile(join(folder, 'certrotor.yaml'), stdout);
  const entries: Json[] = parse(stdout).certificates ?? [];
  return {
    code,
    stdout,
    entries,
    /** The states that reconcile gives with that output. */
    async reconcile(): Promise<string[]> {
      const run = await runCli(['reconcile', '-o', 'json'], { folder, env });
      return JSON.parse(run.stdout).results.map(({ state }: Json) => state);
    },
  };
}

function changed(make: Maker, change: (shape: Shape) => Partial<Shape>): Maker {
  return async (host) => {
    const shape = await make(host);
    return { ...shape, ...change(shape) };
  };
}
const marked = (make: Maker, metadata: object) =>
  changed(make, ({ secrets }) => ({ secrets: { certs: { ...secrets.certs, metadata } } }));
const unmounted = (make: Maker) => changed(make, () => ({ mounts: [] }));

const due = mounted({ ...LAYOUTS.plain, leaf: DUE });
const shippedEmpty = changed(mounted(), () => ({ secrets: { certs: {} }, caBundle: '' }));
const OWNED = { ownerReferences: [{ apiVersion: 'v1', kind: 'Shop', name: 'main', uid: 'a' }] };
const managedBy = (name: string) => ({ labels: { 'app.kubernetes.io/managed-by': name } });

test.each<[string, Maker]>([
  ['an intermediate CA', istio()],
  ['an intermediate CA under the usual key names', istio({ keys: ['tls.crt', 'tls.key'] })],
  ['a self-signed root', istio({ intermediate: false })],
  [
    'a root under the usual key names',
    istio({ intermediate: false, keys: ['tls.crt', 'tls.key'] }),
  ],
])("%s with the Service's name is not listed, and never written", async (_, make) => {
  const [mesh, other] = [await install(make), await install(mounted())];
  const before = await mesh.versions();

  const { code, stdout, entries, reconcile } = await discover();

  expect(code).toBe(0);
  expect(entries.map(({ secret }) => secret)).toEqual([`${other.namespace}/certs`]);
  expect(stdout).toMatch(/Not worked out:\n.*the Secret cacerts holds a CA and its key/);
  expect(await reconcile()).toEqual(['Healthy']);
  expect(await mesh.versions()).toEqual(before);
  await mesh.untilWorking();
});

test('an optional mount that does not exist is not made, and its wiped caBundle is not Healthy', async () => {
  const mesh = await install(changed(istio(), () => ({ secrets: {}, caBundle: '' })));
  await mesh.untilRefused();
  const before = await mesh.versions();

  const { stdout, entries, reconcile } = await discover();

  expect(entries).toMatchObject([{ secret: `${mesh.namespace}/cacerts`, mode: 'monitor' }]);
  expect(stdout).toContain('because the mount is optional and the Secret is absent');
  expect(await reconcile()).toEqual(['Broken']);
  expect(await mesh.versions()).toEqual(before);
});

test.each([false, true])('a self-signed pair with CA:%s keeps the usual names', async (isCa) => {
  const product = await install(kubebuilder({ isCa }));
  const { namespace } = product;

  const { code, entries, reconcile } = await discover();

  expect(code).toBe(0);
  expect(entries).toEqual([
    {
      name: namespace,
      secret: `${namespace}/webhook-server-cert`,
      service: `${namespace}/hook`,
      workloads: ['deployment/hook'],
    },
  ]);
  expect(await reconcile()).toEqual(['Healthy']);
  await product.pod.restart();
  expect(product.pod.serving()).toBe(await product.entry('webhook-server-cert', 'tls.crt'));
  await product.untilWorking();
});

test.each<[string, Maker, string]>([
  ['Kyverno', kyverno(), 'key is in the Secret kyverno-tls-ca'],
  ['Rancher, which has no labels', kyverno({ labelled: false }), 'key is in the Secret'],
  [
    'a mounted pair with its CA in a second Secret',
    changed(kyverno({ labelled: false }), () => ({ mounts: [{ secretName: 'kyverno-tls-pair' }] })),
    'key is in the Secret',
  ],
  ['a leaf that is its own caBundle', leafInBundle, 'holds the leaf itself'],
  ['an owner reference', marked(due, OWNED), 'Shop main looks after the Secret'],
  ['a managed-by label', marked(due, managedBy('shopd')), 'shopd looks after the Secret'],
  [
    'a managed-by label on the target',
    changed(due, () => ({ targetMetadata: managedBy('shopd') })),
    'shopd looks after validatingwebhookconfiguration/',
  ],
  [
    'cert-manager',
    marked(due, { annotations: { 'cert-manager.io/certificate-name': 'hook' } }),
    'cert-manager owns it',
  ],
  [
    'OpenShift, by the mark on the Service',
    changed(due, () => ({
      serviceMetadata: {
        annotations: { 'service.beta.openshift.io/serving-cert-secret-name': 'certs' },
      },
    })),
    "OpenShift's service CA owns it",
  ],
  ['an unmounted pair from an unknown tool', unmounted(due), 'through the API'],
  [
    'a mount of the CA entry alone',
    changed(due, () => ({
      mounts: [{ secretName: 'certs', items: [{ key: 'ca.crt', path: 'ca.crt' }] }],
    })),
    'the pods do not mount it',
  ],
])('a due pair is monitored and not written: %s', async (_, make, reason) => {
  const product = await install(make);
  const before = await product.versions();

  const { stdout, entries, reconcile } = await discover();

  expect(entries).toMatchObject([{ mode: 'monitor' }]);
  expect(stdout.split('\n').find((line) => line.includes('Only monitored'))).toContain(reason);
  expect(await reconcile()).toHaveLength(1);
  expect(await product.versions()).toEqual(before);
  await product.untilWorking();
});

test.each<[string, Maker, string]>([
  [
    'cert-controller, even with an owner reference',
    marked(mounted(LAYOUTS['cert-controller']), OWNED),
    "its CA's key is in the Secret",
  ],
  ['certgen', mounted(LAYOUTS['kube-webhook-certgen']), 'its layout is that of a tool'],
  ['Knative', unmounted(mounted(LAYOUTS.knative)), 'its layout is that of a tool'],
  ['a chart', marked(mounted(), managedBy('Helm')), 'nothing is marked as its owner'],
  ['a required Secret that was shipped empty', shippedEmpty, 'the caBundles are empty too'],
  [
    "certrotor's own label",
    unmounted(marked(mounted(), managedBy('certrotor'))),
    'certrotor manages it already',
  ],
])('the evidence for managing is given: %s', async (_, make, reason) => {
  await install(make);
  const { stdout, entries } = await discover();
  expect(entries).toHaveLength(1);
  expect(entries[0]).not.toHaveProperty('mode');
  expect(stdout).toMatch(/# (The pods|No pod) .*\n *# Managed, because /);
  expect(stdout).toContain(`Managed, because ${reason}`);
});

test('a Secret with a record is managed again, even after it was deleted', async () => {
  const product = await install(mounted());
  expect(await (await discover()).reconcile()).toEqual(['Healthy']);
  await plane.admin.delete(product.secretPath('certs'));

  const { stdout, entries } = await discover();

  expect(entries).toMatchObject([{ secret: `${product.namespace}/certs` }]);
  expect(stdout).toContain('Managed, because certrotor manages it already');
});

test('a mounted pair is a guess while the caBundle trusts another Secret', async () => {
  await install(async (host) => {
    const ca = await makeCa();
    const leaf = await makeLeaf(ca, { names: [host] });
    const shape = await mounted()(host);
    const secrets = { ...shape.secrets, newer: { data: tlsData(leaf) } };
    return { ...shape, secrets, serves: leaf, caBundle: ca.cert };
  });
  const { stdout, entries } = await discover();
  expect(entries).toMatchObject([{ mode: 'monitor' }]);
  expect(stdout).toContain('the caBundle trusts the Secret newer');
});

test('without the right to list Secrets, only a pair with its CA key is managed', async () => {
  await install(mounted());
  await install(mounted(LAYOUTS['cert-controller']));
  const { access, stop } = await startProxy(plane, {
    before: ({ path }) => (/\/secrets\?/.test(path) ? 403 : undefined),
  });
  onTestFinished(stop);
  const { stdout, entries } = await discover(access);
  expect(entries.map(({ mode }) => mode)).toEqual(['monitor', undefined]);
  expect(stdout).toContain('may be in another Secret, and those could not be read');
});

test('a Service that cannot be read, and an entry that would be refused, hide no other', async () => {
  const lost = await install(mounted());
  await install(mounted(LAYOUTS.plain, 'c'.repeat(250)));
  const good = await install(mounted());
  const { access, stop } = await startProxy(plane, {
    after: ({ path }) => (path.includes(`/${lost.namespace}/services/`) ? 'drop' : undefined),
  });
  onTestFinished(stop);

  const { code, stdout, entries } = await discover(access);

  expect(code).toBe(1);
  expect(entries.map(({ secret }) => secret)).toEqual([`${good.namespace}/certs`]);
  expect(stdout).toContain('# Left out: the name is too long');
  expect(stdout).toContain(`# - main: Service ${lost.namespace}/hook: `);
});
