import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { runCli } from '../../support/cli.js';
import { isWrite } from '../../support/cluster/audit.js';
import { type Access, encode, type Json } from '../../support/cluster/client.js';
import { type ControlPlane, startControlPlane } from '../../support/cluster/control-plane.js';
import { writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { eventually } from '../../support/eventually.js';
import { makeCa, makeLeaf, trusts } from '../../support/pki.js';
import { freePort } from '../../support/programs/processes.js';
import { type Layout, LAYOUTS, secretData } from '../../support/webhook/layouts.js';
import { crdManifest, CRDS } from '../../support/webhook/targets.js';

const [east, west] = await Promise.all([startControlPlane(), startControlPlane()]);
afterAll(() => Promise.all([east.stop(), west.stop()]));

const HOOKS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';

interface Shape {
  /** Omitted: the Secret is shipped empty. */
  layout?: Layout;
  services?: string[];
  secret?: string;
  mount?: 'secret' | 'projected' | 'subPath' | 'none';
  pod?: boolean;
  url?: string;
}

/** Its webhooks have no rules, so the API server never dials them. */
async function install({ admin }: ControlPlane, namespace: string, shape: Shape) {
  const { layout, services = ['hook'], secret = 'certs', mount = 'secret', pod, url } = shape;
  const core = `/api/v1/namespaces/${namespace}`;
  await admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
  const names = [...services.map((name) => `${name}.${namespace}.svc`), ...(url ? [url] : [])];
  const ca = await makeCa({ ...layout?.ca, ...(layout === LAYOUTS.knative && { names }) });
  const stringData =
    layout && secretData(layout, ca, await makeLeaf(ca, { ...layout.leaf, names }));
  await admin.create(`${core}/secrets`, { metadata: { name: secret }, stringData });
  await admin.create(`${core}/secrets`, {
    metadata: { name: 'db' },
    stringData: { password: 'x' },
  });
  await admin.create(`${core}/secrets`, {
    metadata: { name: 'a-metrics' },
    stringData: secretData(LAYOUTS.plain, ca, await makeLeaf(ca, { names: ['metrics'] })),
  });
  const source =
    mount === 'projected'
      ? { projected: { sources: [{ secret: { name: secret } }] } }
      : { secret: { secretName: secret } };
  const volumes = [
    { name: 'metrics', secret: { secretName: 'a-metrics' } },
    ...(mount === 'none' ? [] : [{ name: 'certs', ...source }]),
  ];
  const subPath = mount === 'subPath' ? layout?.keys.cert : undefined;
  const volumeMounts = volumes.map(({ name }) => ({ name, mountPath: `/${name}`, subPath }));
  const spec = { volumes, containers: [{ name: 'main', image: 'none', volumeMounts }] };
  for (const name of services) {
    const labels = { app: name };
    await admin.create(`${core}/services`, {
      metadata: { name },
      spec: { selector: labels, ports: [{ port: 443 }] },
    });
    if (pod) {
      await admin.create(`${core}/serviceaccounts`, { metadata: { name: 'default' } });
      await admin.create(`${core}/pods`, { metadata: { name, labels }, spec });
    } else {
      await admin.create(`/apis/apps/v1/namespaces/${namespace}/deployments`, {
        metadata: { name },
        spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
      });
    }
  }
  const clients = [
    ...services.map((name) => ({ service: { namespace, name } })),
    ...(url ? [{ url: `https://${url}/check` }] : []),
  ];
  await admin.create(HOOKS, {
    metadata: { name: namespace },
    webhooks: clients.map((client, index) => ({
      name: `h${index}.example.com`,
      clientConfig: { ...client, caBundle: layout && encode(ca.cert) },
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    })),
  });
}

const controller = LAYOUTS['cert-controller'];
const odd = { ...LAYOUTS.plain, keys: { cert: 'a.pem', key: 'b.pem', ca: 'c.pem' } };
await Promise.all([
  install(east, 'kueue-system', { layout: controller, pod: true }),
  install(west, 'kueue-system', { layout: controller }),
  install(east, 'gatekeeper-system', {}),
  install(east, 'keda', { layout: controller, services: ['admission', 'metrics'] }),
  install(east, 'volcano-system', { layout: LAYOUTS.volcano }),
  install(west, 'volcano-system', { layout: LAYOUTS.volcano, secret: 'renamed' }),
  install(east, 'ingress-nginx', { layout: LAYOUTS['kube-webhook-certgen'], mount: 'projected' }),
  install(east, 'knative-serving', { layout: LAYOUTS.knative, mount: 'none' }),
  install(east, 'shop', { layout: odd, mount: 'subPath', url: '127.0.0.1' }),
  install(east, 'lost', { mount: 'none' }),
  west.admin.create('/api/v1/namespaces', { metadata: { name: 'keda' } }),
]);

async function workplace(contexts: Record<string, Access>) {
  const folder = await mkdtemp(join(east.folder, 'work-'));
  const env = { KUBECONFIG: await writeKubeconfig(join(folder, 'fleet'), contexts) };
  return {
    run: (...args: string[]) => runCli(args, { folder, env }),
    save: (text: string) => writeFile(join(folder, 'certrotor.yaml'), text),
  };
}

async function versions({ admin }: ControlPlane): Promise<Record<string, string>> {
  const { items } = await admin.get('/api/v1/secrets');
  return Object.fromEntries(
    items.map(({ metadata: m }: Json) => [`${m.namespace}/${m.name}`, m.resourceVersion]),
  );
}

test('with no configuration, or one that the shell just emptied, it reads the current context', async () => {
  const { run, save } = await workplace({ west: west.product, east: east.product });
  await save('');
  const { code, stdout } = await run('discover');
  expect(code).toBe(0);
  expect(parse(stdout).certificates).toEqual([
    {
      name: 'kueue',
      secret: 'kueue-system/certs',
      service: 'kueue-system/hook',
      workloads: ['deployment/hook'],
    },
    {
      name: 'volcano',
      secret: 'volcano-system/renamed',
      service: 'volcano-system/hook',
      workloads: ['deployment/hook'],
    },
  ]);
});

test('--targets lists them on every entry, and the RBAC then names what may be patched', async () => {
  const { run, save } = await workplace({ west: west.product });
  const { stdout } = await run('discover', '--targets');
  expect(parse(stdout).certificates.map(({ targets }: Json) => targets)).toEqual([
    ['validatingwebhookconfiguration/kueue-system'],
    ['validatingwebhookconfiguration/volcano-system'],
  ]);
  await save(stdout);
  const patchable = parseAllDocuments((await run('manifests')).stdout)
    .flatMap((document) => document.toJS().rules ?? [])
    .filter(
      ({ verbs, resources }: Json) => verbs.includes('patch') && !resources.includes('secrets'),
    )
    .flatMap(({ resourceNames }: Json) => resourceNames ?? ['every object']);
  expect(new Set(patchable)).toEqual(new Set(['kueue-system', 'volcano-system', 'hook']));
});

test('a cluster that cannot be read is named, fails the run, and gets no certificate', async () => {
  const down = { ...west.product, server: `https://127.0.0.1:${await freePort()}` };
  const { run } = await workplace({ west: west.product, 'down\nmode: monitor': down });
  const { code, stdout, stderr } = await run('discover', '--kubeconfig', 'fleet');
  expect(code).toBe(1);
  expect(stderr).toContain('error: down mode: monitor: ');
  expect(Object.keys(parse(stdout))).toEqual(['apiVersion', 'kind', 'clusters', 'certificates']);
  expect(parse(stdout).certificates[0].clusterSelector).toBe('certrotor/group in (west)');
});

test('a fleet is discovered by reading, and reconciled with its healthy Secrets untouched', async () => {
  const { run, save } = await workplace({ east: east.product, west: west.product });
  const { code, stdout } = await run('discover', '--kubeconfig', 'fleet');
  expect(code).toBe(0);
  const found = Object.fromEntries(parse(stdout).certificates.map((c: Json) => [c.secret, c]));
  expect(Object.keys(found)).toEqual([
    ...[
      'gatekeeper-system',
      'ingress-nginx',
      'keda',
      'knative-serving',
      'kueue-system',
      'shop',
    ].map((namespace) => `${namespace}/certs`),
    'volcano-system/certs',
    'volcano-system/renamed',
  ]);
  expect(stdout).not.toContain('mode: monitor');
  expect(found['keda/certs'].service).toEqual(['keda/admission', 'keda/metrics']);
  expect(found['shop/certs']).toMatchObject({
    keys: odd.keys,
    workloads: ['deployment/hook'],
    ipAddresses: ['127.0.0.1'],
    targets: [0, 1].map((n) => `validatingwebhookconfiguration/shop/h${n}.example.com`),
  });
  expect(stdout).toMatch(/# - east: Service lost\/hook.*a-metrics, which holds no pair/);
  const requests = await east.requests();
  expect(requests.filter(isWrite)).toEqual([]);
  expect(requests.filter(({ uri }) => /^\/api\/v1\/secrets|secrets\/db/.test(uri))).toEqual([]);

  await save(stdout);
  expect((await run('discover')).stdout).toBe(stdout);
  const [eastBefore, westBefore] = await Promise.all([versions(east), versions(west)]);
  delete eastBefore['gatekeeper-system/certs'];
  const reconciled = await run('reconcile');
  expect(reconciled.code, reconciled.stdout + reconciled.stderr).toBe(0);

  expect(await versions(east)).toMatchObject(eastBefore);
  expect(await versions(west)).toMatchObject(westBefore);
  expect((await west.admin.get('/api/v1/namespaces/keda/secrets')).items).toEqual([]);
  const { data } = await east.admin.get('/api/v1/namespaces/gatekeeper-system/secrets/certs');
  const { webhooks } = await east.admin.get(`${HOOKS}/gatekeeper-system`);
  expect(trusts(atob(webhooks[0].clientConfig.caBundle), atob(data['tls.crt']))).toBe(true);
});

test('a Provider joins its Service, an owner is named, and an APIService that verifies nothing is told of', async () => {
  const { admin } = west;
  await install(west, 'data', { layout: LAYOUTS.plain });
  await admin.merge(`${HOOKS}/data`, {
    metadata: { annotations: { 'cert-manager.io/inject-ca-from': 'data/hook' } },
  });
  const group = 'externaldata.gatekeeper.sh';
  const crd = crdManifest(group, 'Provider', ['v1beta1']);
  await admin.create(CRDS, { ...crd, spec: { ...crd.spec, scope: 'Cluster' } });
  await eventually('Providers are served', () =>
    admin.create(`/apis/${group}/v1beta1/providers`, {
      apiVersion: `${group}/v1beta1`,
      kind: 'Provider',
      metadata: { name: 'data' },
      spec: { url: 'https://hook.data.svc:8090/check' },
    }),
  );
  await admin.create('/apis/apiregistration.k8s.io/v1/apiservices', {
    metadata: { name: 'v1.view.example.com' },
    spec: {
      group: 'view.example.com',
      version: 'v1',
      groupPriorityMinimum: 100,
      versionPriority: 100,
      insecureSkipTLSVerify: true,
      service: { namespace: 'data', name: 'view' },
    },
  });

  const { stdout } = await (await workplace({ west: west.product })).run('discover');
  expect(parse(stdout).certificates[0]).toMatchObject({
    secret: 'data/certs',
    mode: 'monitor',
    targets: ['provider/data', 'validatingwebhookconfiguration/data/h0.example.com'],
  });
  expect(stdout).toContain('# Only monitored, because cert-manager owns it.');
  expect(stdout).toContain('apiservice/v1.view.example.com has insecureSkipTLSVerify');
});
