import { setTimeout } from 'node:timers/promises';
import { afterAll, expect, test, type TestContext } from 'vitest';
import { API, INJECT, installCrds } from '../../support/cert-manager.js';
import { decode, encode, type Json } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { type Faults, startProxy } from '../../support/cluster/proxy.js';
import { foreignPair } from '../../support/certificates.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { makeCa, makeLeaf } from '../../support/pki.js';
import { startServe } from '../../support/serve.js';
import { VALIDATING } from '../../support/webhook/callers.js';
import { startPodIn } from '../../support/webhook/pod.js';
import { webhookEntry } from '../../support/webhook/targets.js';

const plane = await startControlPlane();
const { admin, network } = plane;
afterAll(() => plane.stop());
await installCrds(plane);

const SOON = { timeout: 8000 };

function signal() {
  let resolve = (): void => undefined;
  const promise = new Promise<void>((given) => (resolve = given));
  return { promise, resolve };
}

/** A namespace, and `serve --watch` for it alone. */
async function watching(
  { onTestFinished }: TestContext,
  namespace: string,
  settings: (namespaceSelector: string) => object,
  faults: Faults = {},
) {
  await admin.create('/api/v1/namespaces', {
    metadata: { name: namespace, labels: { of: namespace } },
  });
  const proxy = await startProxy(plane, faults, { http2: true });
  const config = { schedule: 'off', ...settings(`of=${namespace}`) };
  const cli = await createOperator(plane.folder, { main: proxy.access }, config);
  onTestFinished(() => proxy.stop());
  const base = `/api/v1/namespaces/${namespace}`;
  const path = (plural: string, name = '') => `${API}/namespaces/${namespace}/${plural}/${name}`;
  const stored = async (name: string) => {
    const { data } = (await admin.send('GET', `${base}/secrets/${name}`)).body;
    return (
      data && {
        cert: decode(data['tls.crt']),
        key: decode(data['tls.key']),
        ca: decode(data['ca.crt']),
      }
    );
  };
  return {
    ...{ cli, base, path, stored },
    create: (kind: string, name: string, spec: object) =>
      admin.create(
        kind === 'ClusterIssuer' ? `${API}/clusterissuers` : path(`${kind.toLowerCase()}s`),
        {
          ...{ apiVersion: 'cert-manager.io/v1', kind, spec },
          metadata: { name },
        },
      ),
    ready: async (name: string) =>
      (await admin.get(path('certificates', name))).status?.conditions
        ?.filter(({ type }: Json) => type === 'Ready')
        .map(({ status, reason }: Json) => `${status} ${reason}`)[0],
    async serve() {
      const serve = await startServe(['--watch'], cli);
      onTestFinished(async () => void (await serve.stop()));
      await serve.logged(/^watching/);
      await setTimeout(2000);
      return async (name: string) => {
        const metrics = await (await fetch(`${serve.url}/metrics`)).text();
        const pattern = `^certrotor_state\\{.*name="${name}",state="(\\w+)",reason="(\\w+)"`;
        return new RegExp(pattern, 'm').exec(metrics)?.slice(1).join(' ');
      };
    },
  };
}

const leaf = (namespace: string, name: string, issuerRef: object) => ({
  secretName: name,
  issuerRef,
  dnsNames: [`${name}.${namespace}.svc`],
  privateKey: { algorithm: 'ECDSA' },
});

test('a Certificate becomes ready although two visits wrote its status at once', async (context) => {
  const [first, second, landed] = [0, 1, 2].map(() => signal());
  const isStatus = ({ path }: { path: string }) => path.includes('/certificates/hook/status');
  let writes = 0;
  const team = await watching(
    context,
    'race',
    (namespaceSelector) => ({
      certManager: { namespaceSelector, clusterIssuers: [{ name: 'shared' }] },
    }),
    {
      async before(request) {
        if (!isStatus(request) || ++writes > 2) return undefined;
        (writes === 1 ? first : second)!.resolve();
        await (writes === 1 ? second : landed)!.promise;
        return undefined;
      },
      after: (request) => void (isStatus(request) && landed!.resolve()),
    },
  );
  await team.serve();

  await team.create(
    'Certificate',
    'hook',
    leaf('race', 'hook', { kind: 'ClusterIssuer', name: 'shared' }),
  );
  await first!.promise;
  await team.create('ClusterIssuer', 'shared', { selfSigned: {} });
  await landed!.promise;
  expect(await team.stored('hook')).toBeDefined();
  await expect.poll(() => team.ready('hook'), SOON).toBe('True Ready');
});

test('a change to an Issuer is a look at the CA in its Secret', async (context) => {
  const team = await watching(context, 'issuer', (namespaceSelector) => ({
    certManager: { namespaceSelector },
  }));
  const [before, after] = [await makeCa({ days: [-1, 500] }), await makeCa({ days: [-1, 600] })];
  const data = ({ cert, key }: typeof before) => ({
    'tls.crt': encode(cert),
    'tls.key': encode(key),
  });
  await admin.create(`${team.base}/secrets`, { metadata: { name: 'ca' }, data: data(before) });
  await team.create('Issuer', 'own', { ca: { secretName: 'ca' } });
  await team.create('Certificate', 'hook', leaf('issuer', 'hook', { name: 'own' }));
  await team.cli.run('reconcile');
  await team.serve();

  await admin.merge(`${team.base}/secrets/ca`, { data: data(after) });
  await admin.merge(team.path('issuers', 'own'), { metadata: { labels: { chart: '2' } } });
  await expect.poll(async () => (await team.stored('hook')).ca, SOON).toContain(after.cert.trim());
});

/** A server that discovery manages, whose pods then move to a Secret that another tool owns. */
async function handedOver(context: TestContext, namespace: string) {
  const team = await watching(context, namespace, (namespaceSelector) => ({
    discovery: { mode: 'manage', namespaceSelector },
  }));
  const at = { namespace, name: 'hook', labels: { app: 'hook' } };
  const mounting = (secretName: string) =>
    startPodIn(plane, { ...at, mounts: [{ secretName }] }, () => team.stored(secretName), 'never');
  const pod = await mounting('hook');
  context.onTestFinished(pod.stop);
  await network.expose(namespace, 'hook', 443, at.labels, {
    annotations: { 'certrotor/secret': 'hook' },
  });
  await admin.create(VALIDATING, {
    metadata: { name: namespace },
    webhooks: [
      webhookEntry('hook.example.com', namespace, {
        service: { namespace, name: 'hook', port: 443 },
      }),
    ],
  });
  await team.cli.run('reconcile');
  await pod.restart();
  await admin.merge(`${team.base}/services/hook`, { metadata: { annotations: null } });
  const state = await team.serve();
  expect(await state(`${namespace}/hook`)).toBe('Healthy Valid');

  const theirs = await foreignPair({ names: [`hook.${namespace}.svc`] });
  await admin.create(`${team.base}/secrets`, {
    metadata: {
      name: 'theirs',
      annotations: { 'service.beta.openshift.io/originating-service-name': 'hook' },
    },
    stringData: {
      'tls.crt': theirs.leaf.cert,
      'tls.key': theirs.leaf.key,
      'ca.crt': theirs.ca.cert,
    },
  });
  context.onTestFinished((await mounting('theirs')).stop);
  const target = `${VALIDATING}/${namespace}`;
  return {
    theirs,
    state: () => state(`${namespace}/hook`),
    bundle: async () => decode((await admin.get(target)).webhooks[0].clientConfig.caBundle),
    setBundle: (text: string) =>
      admin.patch(target, [
        { op: 'add', path: '/webhooks/0/clientConfig/caBundle', value: encode(text) },
      ]),
  };
}

test('the caBundle of a server that has gone to another owner is left to that owner', async (context) => {
  const { theirs, bundle, setBundle } = await handedOver(context, 'owner');
  let undone = 0;
  for (let time = 0; time < 10; time++) {
    await setBundle(theirs.ca.cert);
    await setTimeout(700);
    if ((await bundle()) !== theirs.ca.cert) undone++;
  }
  expect(undone).toBeLessThanOrEqual(1);
});

test('a failing server that has gone to another owner is shown as failing', async (context) => {
  const { setBundle, state } = await handedOver(context, 'failing');
  await setBundle('');
  await expect.poll(state, SOON).toMatch(/^(Broken|Unknown Starting)/);
});

test('a server is shown as well once a Certificate of another namespace has filled its caBundle', async (context) => {
  const team = await watching(context, 'source', () => ({
    certManager: { namespaceSelector: 'of=source' },
    discovery: { namespaceSelector: 'of=served' },
  }));
  const [namespace, name] = ['served', 'hook'];
  await admin.create('/api/v1/namespaces', {
    metadata: { name: namespace, labels: { of: namespace } },
  });
  const ca = await makeCa({ days: [-1, 500] });
  const pair = await makeLeaf(ca, { names: ['hook.served.svc'] });
  const pod = await startPodIn(plane, { namespace, name }, async () => pair, 'never');
  context.onTestFinished(pod.stop);
  await network.expose(namespace, name, 443);
  await admin.create(`${team.base}/secrets`, {
    metadata: { name: 'ca' },
    stringData: { 'tls.crt': ca.cert, 'tls.key': ca.key },
  });
  await team.create('Issuer', 'own', { ca: { secretName: 'ca' } });
  await admin.create(VALIDATING, {
    metadata: { name: namespace, annotations: { [INJECT]: 'source/client' } },
    webhooks: [
      webhookEntry('hook.example.com', namespace, { service: { namespace, name, port: 443 } }),
    ],
  });
  const state = await team.serve();
  expect(await state('served/hook')).toMatch(/^Broken/);

  await team.create('Certificate', 'client', { ...leaf(namespace, name, { name: 'own' }) });
  await eventually(
    'it has a caBundle',
    async () => (await admin.get(`${VALIDATING}/${namespace}`)).webhooks[0].clientConfig.caBundle,
  );
  await expect.poll(() => state('served/hook'), SOON).toMatch(/^Healthy/);
});

test('no caBundle is written once cert-manager runs', async (context) => {
  const namespace = 'rival';
  const team = await watching(context, namespace, (namespaceSelector) => ({
    certManager: { namespaceSelector },
  }));
  await team.create('Issuer', 'self', { selfSigned: {} });
  await team.create('Certificate', 'hook', leaf(namespace, 'hook', { name: 'self' }));
  await admin.create(VALIDATING, {
    metadata: { name: namespace, annotations: { [INJECT]: 'rival/hook' } },
    webhooks: [
      webhookEntry('hook.example.com', namespace, {
        service: { namespace, name: 'hook', port: 443 },
      }),
    ],
  });
  await team.serve();
  const leases = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases';
  await admin.create(leases, {
    metadata: { name: 'cert-manager-controller' },
    spec: { renewTime: new Date().toISOString().replace('Z', '000Z') },
  });
  context.onTestFinished(
    async () => void (await admin.send('DELETE', `${leases}/cert-manager-controller`)),
  );
  const target = `${VALIDATING}/${namespace}`;
  await admin.patch(target, [{ op: 'remove', path: '/webhooks/0/clientConfig/caBundle' }]);
  await setTimeout(2000);
  expect((await admin.get(target)).webhooks[0].clientConfig.caBundle).toBeUndefined();
});
