import { expect } from 'vitest';
import { isWrite } from '../../support/cluster/audit.js';
import { encode, type Json } from '../../support/cluster/client.js';
import { altered, createEstate } from '../../support/discovery.js';
import { createOperator } from '../../support/operator.js';
import { makeCa, makeLeaf } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';
import { VALIDATING } from '../../support/webhook/callers.js';
import { LAYOUTS } from '../../support/webhook/layouts.js';
import { DUE, istio, kyverno, mounted, tlsData } from '../../support/webhook/product-shapes.js';
import { webhookEntry } from '../../support/webhook/targets.js';

const { plane, admin, test } = await useCluster();
const withLeaf = (leaf: object) => mounted({ ...LAYOUTS.plain, ca: { days: [-400, 3000] }, leaf });
const lasting = withLeaf({});

test.concurrent(
  'found servers get the verdicts of listed ones, and no write',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, {});
    const stranger = await makeCa();
    const products = {
      fine: await estate.install('fine', lasting),
      certgen: await estate.install('certgen', mounted(LAYOUTS['kube-webhook-certgen'])),
      due: await estate.install('due', withLeaf(DUE)),
      expired: await estate.install('expired', withLeaf({ days: [-300, -1] })),
      distrusted: await estate.install(
        'distrusted',
        altered(lasting, () => ({ caBundle: stranger.cert })),
      ),
      wiped: await estate.install(
        'wiped',
        altered(lasting, () => ({ caBundle: '' })),
      ),
    };
    for (const failing of [products.expired, products.distrusted, products.wiped])
      await failing.untilRefused();

    let found!: Awaited<ReturnType<typeof estate.cli.run>>;
    const requests = await estate.requestsDuring(
      async () => (found = await estate.cli.run('reconcile')),
    );
    expect(found.code).toBe(1);
    expect(estate.verdicts(found)).toEqual({
      'fine/hook': 'Healthy Valid',
      'certgen/hook': 'Healthy Valid',
      'due/hook': 'Due RenewalDue',
      'expired/hook': 'Broken Expired',
      'distrusted/hook': 'Broken CABundleMismatch',
      'wiped/hook': 'Broken CABundleMissing',
    });
    expect(requests.filter(isWrite)).toEqual([]);

    const certificates = Object.entries(products).map(([name, { namespace }]) => ({
      name,
      secret: `${namespace}/certs`,
      service: `${namespace}/hook`,
      mode: 'monitor',
    }));
    found = await estate.cli.run('status');
    await estate.configure({}, { certificates });
    const listed = await estate.cli.run('status');
    // For a listed one the planner adds its sentence and the Secret's CA, and names an empty caBundle.
    const told = ({ results }: typeof found) =>
      results.map((each) => ({
        ...each,
        name: undefined,
        discovered: undefined,
        message: undefined,
        trustedCAs: each.state === 'Broken' ? undefined : (each as Json).trustedCAs,
        reason: each.reason.replace('CABundleMissing', 'CABundleMismatch'),
      }));
    expect(listed.results.map(({ name }) => name).sort()).toEqual(Object.keys(products).sort());
    expect(told(listed)).toEqual(told(found));
    expect(found.results).toMatchObject(found.results.map(() => ({ discovered: true })));
  },
);

test.concurrent(
  'a server is judged by what it serves, whatever its Secrets hold',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, {});
    const mesh = await estate.install('mesh', istio());
    await estate.install('kyverno', kyverno());
    const junk = { secrets: { certs: { data: { 'tls.crt': 'junk', 'tls.key': 'junk' } } } };
    await estate.install(
      'junk',
      altered(lasting, () => junk),
    );
    await estate.install(
      'client',
      altered(lasting, ({ caBundle }) => ({
        secrets: { certs: { data: { 'tls.crt': caBundle } } },
      })),
    );
    const gone = await estate.install('gone', lasting);
    await admin.delete(`/api/v1/namespaces/${gone.namespace}/services/hook`);
    expect(estate.verdicts(await estate.cli.run('status'))).toEqual({
      'client/hook': 'Unknown ProbeFailed',
      'mesh/hook': 'Due CARenewalDue',
      'kyverno/hook': 'Due RenewalDue',
      'junk/hook': 'Unknown Starting',
      'gone/hook': 'Broken ServiceMissing',
    });

    await mesh.setBundle((await makeCa({ days: [-9, -1] })).cert);
    await mesh.untilRefused();
    const { result } = await estate.cli.run(`status ${mesh.name}`);
    expect(result).toMatchObject({ name: mesh.name, state: 'Broken', reason: 'CAExpired' });
  },
);

test('a webhook that is called by URL is named by its host', async ({ onTestFinished }) => {
  const estate = await createEstate(plane, onTestFinished, { namespaceSelector: undefined });
  const ca = await makeCa({ days: [-400, 3000] });
  const shop = await estate.install('shop', async (host) => ({
    secrets: {
      certs: {
        data: tlsData(await makeLeaf(ca, { names: [host, 'localhost'], days: [-300, -1] })),
      },
    },
    mounts: [{ secretName: 'certs' }],
    serves: { secret: 'certs', cert: 'tls.crt', key: 'tls.key' },
    caBundle: ca.cert,
  }));
  const entry = (name: string, host: string, pem: string) =>
    webhookEntry(`${name}.example.com`, 'nowhere', {
      url: `https://${host}:${shop.pod.port}/`,
      caBundle: encode(pem),
    });
  const ending = await makeCa({ days: [-360, 5] });
  await admin.create(VALIDATING, {
    metadata: { name: estate.id },
    webhooks: [entry('same', 'localhost', ca.cert), entry('other', '127.0.0.1', ending.cert)],
  });
  onTestFinished(() => void admin.delete(`${VALIDATING}/${estate.id}`));

  expect(estate.verdicts(await estate.cli.run('status'))).toEqual({
    'shop/hook': 'Broken Expired',
    localhost: 'Unknown CertificateUnseen',
    '127.0.0.1': 'Due CARenewalDue',
  });
  await estate.configure({ namespaceSelector: undefined, exclude: ['127.*', '*-shop/*'] });
  expect(Object.keys(estate.verdicts(await estate.cli.run('status')))).toEqual(['localhost']);
});

test.concurrent(
  'what is excluded, ignored or not selected is left out',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, { exclude: ['*-excluded/h??k'] });
    await estate.install('kept', lasting);
    await estate.install('excluded', lasting);
    const ignored = await estate.install('ignored', lasting);
    await estate.annotate(ignored.namespace, { 'certrotor/ignore': 'true' });
    const { namespace } = await estate.install('unselected', lasting);
    await admin.merge(`/api/v1/namespaces/${namespace}`, {
      metadata: { labels: { estate: null } },
    });
    const asking = await estate.tenant('asking');
    await estate.ask(asking.namespace, 'api', 'tls');

    expect(estate.verdicts(await estate.cli.run('status'))).toEqual({
      'kept/hook': 'Healthy Valid',
    });
    await estate.configure({ clusterSelector: 'env=prod' });
    expect((await estate.cli.succeed('status')).results).toMatchObject([
      { name: 'discovery', reason: 'NothingMatches' },
    ]);
  },
);

test.concurrent(
  'no list of Secrets brings their data, and no password is read',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, { mode: 'manage' });
    const { namespace } = await estate.install('due', withLeaf(DUE));
    await admin.create(`/api/v1/namespaces/${namespace}/secrets`, {
      metadata: { name: 'database' },
      stringData: { password: 'hunter2' },
    });
    const requests = await estate.requestsDuring(() => estate.cli.succeed('reconcile'));
    const secrets = requests.filter(({ resource }) => resource === 'secrets');
    const read = secrets
      .filter(({ verb }) => verb === 'get')
      .map(({ uri }) => uri.split('/').at(-1));
    expect(read).toContain('certs');
    expect(read).not.toContain('database');
    const clusterWide = secrets.filter(({ uri }) => uri.startsWith('/api/v1/secrets'));
    expect(clusterWide.map(({ uri }) => decodeURIComponent(uri))).toEqual([
      expect.stringContaining('labelSelector=app.kubernetes.io/managed-by=certrotor'),
    ]);
  },
);

test.concurrent(
  'a refused read leaves the result Unknown, and hides no other fault',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, {});
    await estate.install('unseen', lasting);
    await estate.install(
      'wiped',
      altered(lasting, () => ({ caBundle: '' })),
    );
    const groups = ['admissionregistration', 'apiregistration'].map((each) => `${each}.k8s.io`);
    const access = await plane.limitedUser(`${estate.id}-limited`, [
      { apiGroups: groups, resources: ['*'], verbs: ['get', 'list'] },
      { apiGroups: [''], resources: ['services', 'namespaces'], verbs: ['get', 'list'] },
    ]);
    const discovery = { namespaceSelector: `estate=${estate.id}` };
    const cli = await createOperator(plane.folder, { main: access }, { discovery });
    const outcome = await cli.run('status');
    expect(estate.verdicts(outcome)).toEqual({
      '*': 'Unknown Forbidden',
      'unseen/hook': 'Unknown Forbidden',
      'wiped/hook': 'Broken CABundleMissing',
    });
    expect(outcome.stdout).toContain('customresourcedefinitions');
    expect((await cli.run('clusters')).result?.message).toContain('pods/portforward');
    expect((await estate.cli.succeed('clusters')).result?.reason).toBe('Ready');
  },
);
