import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { afterAll, expect, test } from 'vitest';
import { isWrite } from '../../support/cluster/audit.js';
import { encode } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { altered } from '../../support/discovery.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { DAY, makeCa, makeLeaf, makeSelfSigned } from '../../support/pki.js';
import { freePort } from '../../support/programs/processes.js';
import { VALIDATING } from '../../support/webhook/callers.js';
import { install } from '../../support/webhook/install.js';
import { LAYOUTS } from '../../support/webhook/layouts.js';
import { installProduct, type Maker } from '../../support/webhook/product.js';
import { istio, kyverno, mounted, tlsData } from '../../support/webhook/product-shapes.js';
import { RIGHTS, scanner } from '../../support/webhook/scan.js';
import { crdManifest, CRDS, webhookEntry } from '../../support/webhook/targets.js';

const plane = await startControlPlane();
const { admin } = plane;
const pods: { stop(): Promise<void> }[] = [];
afterAll(() => Promise.all([...pods, plane].map((each) => each.stop())));

async function add(id: string, make: Maker) {
  const product = await installProduct(plane, id, make);
  pods.push(product.pod);
  return product;
}

type Days = readonly [number, number];
const dated = (leaf: Days, ca: Days = [-1, 3650]) =>
  mounted({ ...LAYOUTS.plain, leaf: { days: leaf }, ca: { days: ca } });

/** No namespace has the label that it selects, so the API server never dials it. */
function addWebhook(name: string, clientConfig: object, more: object = {}) {
  const entry = { ...webhookEntry('hook.example.com', 'nowhere', clientConfig), ...more };
  return admin.create(VALIDATING, { metadata: { name }, webhooks: [entry] });
}

const shop = await install(plane, {
  namespace: 'shop',
  targets: ['validating', 'mutating', 'crd', 'apiservice'],
  leaf: { days: [-355, 10] },
});
pods.push(shop.pod);
const [expired, oldCa, wiped, foreign, nginx] = await Promise.all([
  add('expired/hook', dated([-90, -1])),
  add('old-ca/hook', dated([-90, 90], [-90, -1])),
  add('wiped/hook', mounted()),
  add('foreign/hook', mounted()),
  add('nginx/admission', mounted(LAYOUTS['kube-webhook-certgen'])),
  add('near-ca/hook', dated([-1, 365], [-345, 20])),
  add('kueue/hook', mounted(LAYOUTS['cert-controller'])),
  add('knative/webhook', mounted(LAYOUTS.knative)),
  add('kyverno/svc', kyverno()),
  add('istio/istiod', istio()),
]);
await wiped.setBundle('');
await foreign.setBundle((await makeCa()).cert);
const caBundle = encode((await makeCa({ days: [-1, 5] })).cert);
await addWebhook('url', { url: 'https://127.0.0.1:1/', caBundle }, { failurePolicy: 'Ignore' });
await addWebhook('left-over', { service: { namespace: 'gone', name: 'hook' }, caBundle });
await shop.untilWorking();

const owner = await scanner(plane, { main: plane.product });
const readerRights = [...RIGHTS.callers, ...RIGHTS.services, ...RIGHTS.certificates];
const reader = await scanner(plane, { main: await plane.limitedUser('reader', readerRights) });
const verdicts = (results: { name: string; state: string; reason: string }[]) =>
  Object.fromEntries(results.map(({ name, state, reason }) => [name, `${state} ${reason}`]));

test('each server has one result, and the API server agrees with it', async () => {
  const { code, results } = await owner.json();

  expect(verdicts(results)).toEqual({
    'expired/hook': 'Broken Expired',
    'old-ca/hook': 'Broken CAExpired',
    'wiped/hook': 'Broken CABundleMissing',
    'foreign/hook': 'Broken CABundleMismatch',
    'gone/hook': 'Broken ServiceMissing',
    'shop/webhook': 'Due RenewalDue',
    'near-ca/hook': 'Due CARenewalDue',
    '127.0.0.1': 'Due CARenewalDue',
    'nginx/admission': 'Healthy Valid',
    'kueue/hook': 'Healthy Valid',
    'knative/webhook': 'Healthy Valid',
    'kyverno/svc': 'Healthy Valid',
    'istio/istiod': 'Due RenewalDue',
  });
  expect([code, results.length]).toEqual([1, 13]);
  await Promise.all([expired, oldCa, wiped, foreign].map((each) => each.untilRefused()));
  await nginx.untilWorking();
});

test('a result tells what expires, who owns it, and what fails with it', async () => {
  const { of } = await owner.json();

  const found = of('shop/webhook');
  expect(found).toMatchObject({
    cluster: 'main',
    kind: 'Certificate',
    actions: [],
    expiring: { role: 'leaf' },
    secret: { name: 'shop/tls', inferred: false },
    owner: { kind: 'unknown' },
    renewal: { status: 'unknown' },
    failsClosed: true,
    seen: 'live',
    unseen: [],
    impact: [
      'Would refuse CREATE, UPDATE on configmaps, where its selectors match.',
      expect.stringContaining('Objects of widgets.shop.example.com'),
      expect.stringContaining('The API v1.api.shop.example.com'),
    ],
  });
  expect((Date.parse(found.notAfter) - Date.now()) / DAY).toBeCloseTo(10, 1);
  expect(of('127.0.0.1')).toMatchObject({ failsClosed: false, seen: 'nowhere' });
  const custody = (name: string) => [
    of(name).owner.name,
    of(name).owner.inferred,
    of(name).renewal.status,
  ];
  expect(['kueue/hook', 'nginx/admission', 'knative/webhook', 'kyverno/svc'].map(custody)).toEqual([
    ['cert-controller', true, 'automatic'],
    ['a kube-webhook-certgen Job', true, 'none'],
    ['Knative', true, 'automatic'],
    ['kyverno', true, 'unknown'],
  ]);
});

test('--no-live contacts no pod, and goes by the Secrets', async () => {
  const before = (await plane.requests()).length;

  const { of } = await owner.json(['--no-live']);

  const requests = (await plane.requests()).slice(before);
  expect(requests.filter(({ uri }) => /\/(portforward|proxy)\b/.test(uri))).toEqual([]);
  expect(of('expired/hook')).toMatchObject({ state: 'Broken', reason: 'Expired', seen: 'secret' });
  expect(of('istio/istiod')).toMatchObject({ state: 'Unknown', seen: 'nowhere' });
});

test('--within moves the line, and time is the cluster’s', async () => {
  expect((await owner.json(['--within', '2d'])).of('shop/webhook').state).toBe('Healthy');
  expect((await owner.json(['--within', '90d'])).of('kyverno/svc').state).toBe('Due');

  const skewed = (await owner.json([], 100 * DAY)).of('shop/webhook');
  expect(skewed).toMatchObject({ state: 'Due', warnings: [expect.stringContaining('clock')] });
  expect((await owner.run([], 100 * DAY)).stdout).toMatch(/shop\/webhook .* leaf in 9d/);
});

test('without Secrets or pods, the caBundles still tell, and nothing is Healthy', async () => {
  const { results, of } = await reader.json();

  expect(verdicts(results)).toMatchObject({
    'old-ca/hook': 'Broken CAExpired',
    'wiped/hook': 'Broken CABundleMissing',
    'gone/hook': 'Broken ServiceMissing',
    'near-ca/hook': 'Due CARenewalDue',
    'expired/hook': 'Unknown Forbidden',
    'istio/istiod': 'Unknown Forbidden',
  });
  expect(results.filter(({ state }) => state === 'Healthy')).toEqual([]);
  expect(of('nginx/admission')).toMatchObject({
    owner: { kind: 'certgen', inferred: true },
    seen: 'nowhere',
    unseen: expect.arrayContaining([
      expect.stringContaining('needs permission to get pods/portforward in namespace nginx'),
      expect.stringContaining('needs permission to list secrets in namespace nginx'),
    ]),
  });
  expect((await reader.run([])).stdout).toMatch(/expired\/hook +Unknown.*\n +Not seen: /);
});

test('Secrets are judged without the right to Services, pods or workloads', async () => {
  const access = await plane.limitedUser('secrets', [...RIGHTS.callers, ...RIGHTS.secrets]);
  const { of } = await (await scanner(plane, { main: access })).json();

  expect(of('expired/hook')).toMatchObject({ reason: 'Expired', secret: { inferred: true } });
  expect(of('expired/hook').unseen.join()).toContain('get services');
  expect(of('istio/istiod').state).toBe('Unknown');
});

test('a kind that cannot be listed is a result, and leaves no server Healthy', async () => {
  const rights = [
    RIGHTS.callers[0],
    ...RIGHTS.services,
    ...RIGHTS.secrets,
    ...RIGHTS.pods,
    ...RIGHTS.live,
  ];
  const { of } = await (
    await scanner(plane, { main: await plane.limitedUser('few', rights) })
  ).json();

  expect(of('main')).toMatchObject({ kind: 'Cluster', state: 'Unknown', reason: 'Forbidden' });
  expect(of('main').message).toContain('list apiservices');
  expect(of('kueue/hook')).toMatchObject({ state: 'Unknown', reason: 'DiscoveryIncomplete' });
  expect(of('expired/hook').state).toBe('Broken');
});

test('it writes nothing, and fetches no Secret that has nothing to do with it', async () => {
  const secret = { metadata: { name: 'database' }, stringData: { password: 'x' } };
  await admin.create('/api/v1/namespaces/kueue/secrets', secret);
  await admin.create('/api/v1/namespaces/default/secrets', secret);
  const before = (await plane.requests()).length;

  await owner.json();

  const requests = (await plane.requests()).slice(before);
  expect(requests.filter(isWrite)).toEqual([]);
  const reads = requests.filter(({ resource }) => resource === 'secrets').map(({ uri }) => uri);
  expect(reads).toContain('/api/v1/namespaces/kueue/secrets/certs');
  expect(reads.filter((uri) => /database|\/default\/|v1\/secrets/.test(uri))).toEqual([]);
});

test('a fleet’s equal results share a row, and a dead cluster hides no other', async () => {
  const dead = { ...plane.product, server: `https://127.0.0.1:${await freePort()}` };
  const { product } = plane;
  const fleet = await scanner(plane, { dead, a: product, b: product, c: product, d: product });

  const { code, stdout } = await fleet.run(['--kubeconfig', 'kubeconfig']);

  expect(code).toBe(1);
  expect(stdout).toMatch(/^dead +- +Unreachable +ConnectionFailed/m);
  expect(stdout).toMatch(/^4 clusters +expired\/hook +Broken.*\n +In a, b, c, d\./m);

  const source = (contexts: string, env: string) =>
    `- { kubeconfig: ./kubeconfig, contexts: [${contexts}], labels: { env: ${env} } }`;
  await writeFile(
    join(fleet.folder, 'fleet.yaml'),
    `clusters:\n${source('a, b', 'prod')}\n${source('c', 'test')}\ncertificates: [{ name: x, secret: x/x, service: x/x }]\n`,
  );
  const chosen = await fleet.json([
    '--config',
    'fleet.yaml',
    '-l',
    'env=prod',
    '--cluster',
    'b',
    '--cluster',
    'c',
  ]);
  expect(new Set(chosen.results.map(({ cluster }) => cluster))).toEqual(new Set(['b']));
});

test.for([
  ['--within', '30'],
  ['--no-live', '--dial=127.0.0.1'],
  ['--kubeconfig', 'absent'],
  ['-o', 'xml'],
])('scan %s %s is bad usage', async (args) => {
  expect(await owner.run(args)).toMatchObject({ code: 2, stdout: '' });
});

test('a Service with no ready endpoint is Broken, whatever its certificate', async () => {
  await add('down/hook', mounted());
  await plane.network.remove('down', 'hook-0');

  expect((await reader.json()).of('down/hook')).toMatchObject({
    state: 'Broken',
    reason: 'Unavailable',
  });
});

test('a Service that lacks the port, or has neither selector nor endpoints, is Broken', async () => {
  const [moved, bare] = await Promise.all([
    add('moved/hook', mounted()),
    add('bare/hook', mounted()),
  ]);
  const change = (namespace: string, spec: object) =>
    admin.merge(`/api/v1/namespaces/${namespace}/services/hook`, {
      spec,
    });
  await change('moved', { ports: [{ port: 1 }] });
  await moved.untilRefused();
  await change('bare', { selector: null });
  await admin.delete('/apis/discovery.k8s.io/v1/namespaces/bare/endpointslices/hook');
  await bare.untilRefused();

  const { of } = await reader.json();

  expect([of('moved/hook'), of('bare/hook')]).toMatchObject([
    {
      state: 'Broken',
      message: expect.stringContaining(`moved/hook has no port ${moved.pod.port}.`),
    },
    { state: 'Broken', message: expect.stringContaining('bare/hook has no ready endpoint.') },
  ]);
});

test('a mounted Secret that is gone, wrong in every way, or has the wrong key is not Healthy', async () => {
  const [stray, keyless] = await Promise.all([
    add('stray/hook', mounted()),
    add('keyless/hook', mounted()),
  ]);
  await admin.delete((await add('emptied/hook', mounted())).secretPath('certs'));
  const other = await makeLeaf(await makeCa(), { names: ['other.test'] });
  await admin.merge(stray.secretPath('certs'), { stringData: tlsData(other) });
  await admin.merge(keyless.secretPath('certs'), { stringData: { 'tls.key': other.key } });

  expect(verdicts((await owner.json()).results)).toMatchObject({
    'emptied/hook': 'Due CertificateMissing',
    'stray/hook': 'Unknown CertificateUnseen',
    'keyless/hook': 'Due KeyMismatch',
  });
  await stray.pod.restart();
  expect((await owner.json()).of('stray/hook').state).toBe('Broken');
  expect(verdicts((await owner.json(['--no-live'])).results)).toMatchObject({
    'keyless/hook': 'Broken KeyMismatch',
  });
});

test('a pair for another use is no doubt once a pod has started with it', async () => {
  const metrics = await makeLeaf(await makeCa(), { names: ['metrics.test'] });
  const product = await add('metrics/hook', async (host) => {
    const ca = await makeCa();
    const secrets = { metrics: { data: tlsData(metrics) } };
    const serves = await makeLeaf(ca, { names: [host] });
    return { secrets, mounts: [{ secretName: 'metrics' }], serves, caBundle: ca.cert };
  });
  // Kubernetes keeps times in whole seconds.
  await setTimeout(1000);
  await product.pod.restart();

  expect((await owner.json()).of('metrics/hook').state).toBe('Healthy');
});

test('a required Secret whose trusted certificate is of no use is Broken, or Due until it is loaded', async () => {
  const pair = await makeSelfSigned({ subject: 'CN=hook.nameless.svc' }, { isCa: true });
  const secrets = { certs: { data: tlsData(pair) } };
  const nameless = await add(
    'nameless/hook',
    altered(mounted(), () => ({ secrets, caBundle: pair.cert })),
  );
  const blank = await add('blank/hook', mounted());
  await admin.merge(blank.secretPath('certs'), { data: { 'tls.key': '' } });

  const { of } = await owner.json();

  expect(of('nameless/hook')).toMatchObject({
    state: 'Broken',
    reason: 'NoSubjectAltName',
    secret: { name: 'nameless/certs', inferred: false },
  });
  expect(of('blank/hook')).toMatchObject({ state: 'Due', reason: 'KeyMismatch' });
  await nameless.untilRefused();
});

test('a CA that the pods mount without its key is not taken for what they serve', async () => {
  const product = await add('trusting/hook', async (host) => {
    const ca = await makeCa();
    const secrets = { peers: { data: { 'tls.crt': ca.cert } } };
    const serves = await makeLeaf(ca, { names: [host] });
    return { secrets, mounts: [{ secretName: 'peers' }], serves, caBundle: ca.cert };
  });
  await product.untilWorking();

  expect((await owner.json()).of('trusting/hook')).toMatchObject({
    state: 'Healthy',
    secret: null,
  });
  expect((await owner.json(['--no-live'])).of('trusting/hook').state).toBe('Unknown');
});

test('a leftover Secret does not make a server that works Broken', async () => {
  const product = await add('stale/hook', async (host) => {
    const ca = await makeCa();
    const old = { data: tlsData(await makeLeaf(await makeCa(), { names: [host] })) };
    const serves = await makeLeaf(ca, { names: [host] });
    return { secrets: { old }, mounts: [], serves, caBundle: ca.cert };
  });
  await product.untilWorking();

  expect((await owner.json()).of('stale/hook')).toMatchObject({ state: 'Healthy', secret: null });
  expect((await owner.json(['--no-live'])).of('stale/hook')).toMatchObject({
    state: 'Unknown',
    unseen: expect.arrayContaining([expect.stringContaining('the Secret stale/old')]),
  });
});

test('what certrotor manages is known as its own, with or without Secrets', async () => {
  const own = await install(plane, { secret: 'empty', targets: ['validating'] });
  pods.push(own.pod);
  const settings = { certificates: [own.certificate] };
  await (await createOperator(plane.folder, { main: plane.product }, settings)).settle();
  await own.pod.restart();
  const name = `${own.namespace}/webhook`;

  expect((await owner.json(['--within', '9999d'])).of(name)).toMatchObject({
    state: 'Healthy',
    owner: { kind: 'certrotor', inferred: false },
    renewal: { status: 'automatic', inferred: true },
  });
  expect((await reader.json()).of(name)).toMatchObject({
    owner: { kind: 'certrotor', inferred: true },
    renewal: { status: 'automatic' },
  });
  await admin.delete(own.recordPath);
  expect((await owner.json(['--within', '9999d'])).of(name).state).toBe('Due');
});

test('cert-manager’s mark silences Due only while cert-manager is there and on time', async () => {
  const annotations = { 'cert-manager.io/certificate-name': 'serving' };
  const product = await add('issued/hook', async (host) => ({
    ...(await dated([-1, 20])(host)),
    targetMetadata: { annotations: { 'cert-manager.io/inject-ca-from': 'issued/serving' } },
  }));
  await admin.merge(product.secretPath('certs'), { metadata: { annotations } });
  const look = async (who = owner) => (await who.json()).of('issued/hook');

  const { notAfter, ...alone } = await look();
  expect(alone).toMatchObject({
    state: 'Due',
    owner: { kind: 'cert-manager', inferred: false },
    renewal: { status: 'none', evidence: 'cert-manager was not found in the cluster' },
  });

  const manager = await add('cert-manager/webhook', mounted());
  const rename = { op: 'replace', path: '/webhooks/0/name', value: 'webhook.cert-manager.io' };
  await admin.patch(manager.targetPath, [rename]);
  expect((await look()).renewal.evidence).toBe('the Certificate issued/serving does not exist');

  const crd = crdManifest('cert-manager.io', 'Certificate', ['v1']);
  await admin.create(CRDS, { ...crd, spec: { ...crd.spec, scope: 'Namespaced' } });
  const certificates = '/apis/cert-manager.io/v1/namespaces/issued/certificates';
  const inDays = (days: number) => new Date(Date.now() + days * DAY).toISOString();
  await eventually('the CRD is served', () =>
    admin.create(certificates, {
      apiVersion: 'cert-manager.io/v1',
      kind: 'Certificate',
      metadata: { name: 'serving' },
      status: { notAfter, renewalTime: inDays(13) },
    }),
  );
  const onTime = { notAfter, renewal: { status: 'automatic', inferred: false } };
  expect(await look()).toMatchObject({ ...onTime, state: 'Healthy' });
  expect(await look(reader)).toMatchObject({ ...onTime, state: 'Unknown' });

  await admin.merge(`${certificates}/serving`, { status: { renewalTime: inDays(-1) } });
  for (const who of [owner, reader])
    expect(await look(who)).toMatchObject({ state: 'Due', renewal: { status: 'overdue' } });

  await admin.merge(`${certificates}/serving`, { status: { notAfter: inDays(-1) } });
  expect(await look(reader)).toMatchObject({ state: 'Broken', reason: 'Expired' });
});

test('an aggregated API that the API server cannot reach is Broken', async () => {
  await admin.patch(shop.target('apiservice').path, [
    { op: 'replace', path: '/spec/service/port', value: await freePort() },
  ]);
  await eventually('the API server has noticed', async () => {
    const { status } = await admin.get(shop.target('apiservice').path);
    return status.conditions[0].status === 'False';
  });

  expect((await reader.json()).of('shop/webhook')).toMatchObject({
    state: 'Broken',
    reason: 'Unavailable',
    impact: [expect.stringContaining('v1.api.shop.example.com')],
  });
});

test('OLM’s mark silences Due only while OLM is there', async () => {
  const targetMetadata = { labels: { 'olm.owner': 'shop.v1' } };
  await add(
    'olm/hook',
    altered(dated([-700, 10]), () => ({ targetMetadata })),
  );
  const look = async () => (await owner.json()).of('olm/hook');

  expect(await look()).toMatchObject({
    state: 'Due',
    owner: { kind: 'olm', inferred: true },
    renewal: { status: 'none', inferred: true, evidence: 'OLM was not found in the cluster' },
  });
  await admin.create(CRDS, crdManifest('operators.coreos.com', 'ClusterServiceVersion', ['v1']));
  expect(await look()).toMatchObject({ state: 'Healthy', renewal: { status: 'automatic' } });
});

test('a Gatekeeper Provider is judged as Gatekeeper would call it', async () => {
  const group = 'externaldata.gatekeeper.sh';
  await admin.create(CRDS, crdManifest(group, 'Provider', ['v1beta1']));
  const short = await add('short/data', () => dated([-9, -1])('data.short'));
  const long = await add('long/data', mounted());
  const bundleOf = async (product: typeof short) => encode(await product.bundle());
  const specs = {
    short: { url: `https://data.short:${short.pod.port}/check`, caBundle: await bundleOf(short) },
    long: { url: `https://data.long.svc:${long.pod.port}/check`, caBundle: await bundleOf(long) },
    absent: { url: 'https://data.absent/', caBundle: await bundleOf(long) },
    plain: { url: 'http://plain.example.test/', caBundle: await bundleOf(long) },
    bare: { url: 'https://bare.example.test/' },
    junk: { url: 'no URL', caBundle: await bundleOf(long) },
  };
  await Promise.all([short, long].map(({ targetPath }) => admin.delete(targetPath)));
  for (const [name, spec] of Object.entries(specs)) {
    const provider = { apiVersion: `${group}/v1beta1`, kind: 'Provider', metadata: { name }, spec };
    await eventually('it is made', () =>
      admin.create(`/apis/${group}/v1beta1/providers`, provider),
    );
  }

  const { results, of } = await owner.json();

  expect(verdicts(results)).toMatchObject({
    'short/data': 'Broken Expired',
    'long/data': 'Healthy Valid',
    'data.absent': 'Unknown CertificateUnseen',
    'plain.example.test': 'Broken Unavailable',
    'bare.example.test': 'Broken Unavailable',
    'provider/junk': 'Broken Unavailable',
  });
  expect(of('short/data').impact).toEqual(['Gatekeeper gets no data from short.']);
  expect((await reader.json()).of('main')).toMatchObject({
    state: 'Unknown',
    message: expect.stringContaining('list providers'),
  });
});
