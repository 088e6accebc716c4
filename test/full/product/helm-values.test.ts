import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { parseConfig } from '../../../lib/config/load.js';
import { rbacManifests } from '../../../lib/manifests/rbac.js';
import { permissionsFor } from '../../../lib/sweep/jobs.js';
import type { Json } from '../../support/cluster/client.js';
import { accountAccess, applyManifest, granted, isAllowed } from '../../support/cluster/rbac.js';
import { administrator } from '../../support/enrollment.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { createHelm } from '../../support/programs/helm.js';
import { useCluster } from '../../support/scenario.js';

const { plane, admin, test } = await useCluster();
const [helm, helm3] = await Promise.all([createHelm(plane), createHelm(plane, '3.18')]);

const certificates = [{ name: 'shop', secret: 'shop/tls', service: 'shop/hook' }];
const inHub = [{ secrets: { namespace: 'certrotor' } }];
const find = (objects: Json[], kind: string): Json => objects.find((each) => each.kind === kind);
const configIn = (objects: Json[]): string => find(objects, 'ConfigMap').data['certrotor.yaml'];
const containerIn = (objects: Json[]): Json =>
  find(objects, 'Deployment').spec.template.spec.containers[0];

test.for([
  [{}],
  [{ live: false }],
  [{ discovery: { namespaceSelector: 'team=a' } }],
  [{ discovery: { namespaceSelector: 'team=a' }, server: { watch: false } }],
] as const)('with %j it monitors its own cluster, with those rights alone', async ([values]) => {
  const objects = await helm.render(values);
  const config = parseConfig(configIn(objects), 'certrotor.yaml');
  const watch = containerIn(objects).args.includes('--watch');

  expect([config.discovery?.template.mode, config.clusters]).toEqual(['monitor', undefined]);
  expect(watch).toBe(!('server' in values));
  expect(granted(objects)).toEqual(
    granted(rbacManifests('a', [], permissionsFor({ ...config, watch }))),
  );
  expect(granted(objects).join()).not.toContain('secrets');
});

test('it runs no server where it is there for hooks, or as a dependency with no configuration', async () => {
  const hooks = { certificates: [{ name: 'a', secret: 'b', service: 'c' }] };
  expect(find(await helm.render({ hooks }), 'Deployment')).toBeUndefined();
  expect(find(await helm.render({ hooks, certificates }), 'Deployment')).toBeDefined();
  const parent = await helm.run('template shop ./example', {
    certrotor: { hooks: { certificates: [] } },
  });
  expect(parent).not.toContain('certrotor-server');
});

test('certrotor.yaml is taken as it is written, by Helm 3 and 4', async () => {
  const text = [
    'apiVersion: certrotor/v1',
    'kind: Fleet',
    'clusters: [{ secrets: { namespace: certrotor }, renew: {} }]',
    'schedule: off',
    'concurrency: 1000',
    'rollout: { freezeUntil: 2031-01-02T03:04:05Z }',
    'defaults: &usual { duration: 90d }',
    'certificates:',
    '  - { <<: *usual, name: shop, secret: a/b, service: a/c }',
    'trustBundles:',
    'certManager: {}',
  ].join('\n');
  const file = join(plane.folder, 'certrotor.yaml');
  await writeFile(file, text);
  const comparable = (given: string) =>
    JSON.stringify({ ...parseConfig(given, file), events: undefined });

  for (const { run } of [helm, helm3]) {
    const yaml = await run(`template certrotor ./certrotor -f ${file}`);
    const objects = parseAllDocuments(yaml).flatMap((document) => document.toJS() ?? []);
    expect(comparable(configIn(objects))).toBe(comparable(text));
    expect(granted(objects)).toEqual([]);
  }
});

const mounted = { kubeconfigSecrets: ['fleet'] };
const renewing = (kubeconfig: string) => ({ certificates, clusters: [{ kubeconfig, renew: {} }] });
const volume = (source: object) => ({
  extraVolumes: [{ name: 'own', ...source }],
  extraVolumeMounts: [{ name: 'own', mountPath: '/own' }],
});

test.for([
  [{ certificates: [{ ...certificates[0], servcie: 'a/b' }] }, /servcie/],
  [{ server: { config: { certificates: [{ ...certificates[0], servcie: 'a/b' }] } } }, /servcie/],
  [{ certificate: certificates }, /certificate/],
  [{ certificates, concurrency: 'many' }, /concurrency/],
  [{ certificates, schedule: true }, /schedule/],
  [{ certificates: certificates[0] }, /certificates/],
  [{ discovery: { mode: 'watch' } }, /mode/],
  [{ certificates, server: { config: { live: false } } }, /cannot be combined with certificates/],
  [
    { certificates, clusters: [{ exec: { command: './list' } }] },
    /exec\.command: nothing is mounted/,
  ],
  [{ clusters: inHub }, /certificates is required/],
  [
    { certificates, clusters: [{ kubeconfig: './clusters' }] },
    /nothing is mounted at \/etc\/certrotor\/clusters.*secrets:/,
  ],
  [
    { certificates, clusters: inHub, hub: { kubeconfig: './hub' } },
    /hub\.kubeconfig.*Remove the key/,
  ],
  [
    { ...renewing('/etc/certrotor-clusters/fleet'), server: mounted },
    /clusters\[0\]\.renew.*certrotor enroll/,
  ],
  [
    { server: { ...mounted, config: renewing('../certrotor-clusters/fleet/a') } },
    /server\.config\.clusters\[0\]\.renew/,
  ],
  [
    { ...renewing('/own/a'), server: volume({ secret: { secretName: 'a' } }) },
    /cannot write to \/own\/a/,
  ],
  [{ certificates, clusters: inHub, clusterName: 'a' }, /clusterName is for/],
] as const)('%j is refused by Helm 3 and 4', async ([values, message]) => {
  for (const { render } of [helm, helm3]) await expect(render(values)).rejects.toThrow(message);
});

test('a volume that can be written may hold credentials that are renewed', async () => {
  const server = volume({ persistentVolumeClaim: { claimName: 'a' } });
  expect(configIn(await helm.render({ ...renewing('/own'), server }))).toContain('renew');
});

test('clusterName names the results, and their group in a Pushgateway', async () => {
  const { args, env } = containerIn(await helm.render({ clusterName: 'edge-7' }));
  expect(args.slice(-2)).toEqual(['--cluster', 'edge-7']);
  expect(env).toContainEqual({ name: 'CERTROTOR_CLUSTER_NAME', value: 'edge-7' });
});

test.for([
  ['first', helm],
  ['older', helm3],
] as const)(
  'manifests may be applied before the install, and after it: %s',
  async ([namespace, { run }]) => {
    await admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
    const config = { discovery: { mode: 'manage' } };
    const cli = await administrator(plane.folder, { main: plane.adminAccess }, config);
    const { items } = JSON.parse(
      (await cli.print(`manifests --namespace ${namespace} -o json`)).stdout,
    );
    const apply = () => Promise.all(items.map((each: Json) => applyManifest(admin, each)));
    const account = `/api/v1/namespaces/${namespace}/serviceaccounts/certrotor`;
    const release = (verb: string) => run(`${verb} certrotor ./certrotor -n ${namespace}`, config);

    await apply();
    await release('install');
    await release('upgrade');
    await run(`uninstall certrotor -n ${namespace}`);
    await admin.delete(account);

    await release('install');
    await apply();
    await release('upgrade');
    expect((await admin.get(account)).metadata.annotations['meta.helm.sh/release-name']).toBe(
      'certrotor',
    );
    await run(`uninstall certrotor -n ${namespace}`);
  },
);

test('enroll gives a chart without clusters the rights to manage its own, and takes them back', async ({
  scenario,
}) => {
  const { shop } = await scenario();
  const config = { certificates: [shop.certificate] };
  expect(await helm.run('install own ./certrotor -n default', config)).toContain(
    'certrotor enroll "$(',
  );
  const own = await accountAccess(plane, 'default', 'own-certrotor');
  const pod = await createOperator(plane.folder, { main: own }, config);
  const cli = await administrator(plane.folder, { edge: plane.adminAccess }, config);
  const verdict = async () => (await pod.run('clusters --watch')).result?.reason;
  expect(await verdict()).toBe('MissingPermissions');

  await cli.succeed('enroll edge');
  await eventually('it has its rights', async () => (await verdict()) !== 'MissingPermissions');
  await cli.succeed('unenroll edge');
  expect(await verdict()).toBe('MissingPermissions');
  await helm.run('uninstall own -n default');
});

test("the hub's rights go to the chart's account, and not to one that is labelled like it", async () => {
  const config = { clusters: inHub, discovery: {} };
  await helm.run('install certrotor ./certrotor -n default', config);
  const { labels } = (
    await admin.get('/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/default:certrotor')
  ).metadata;
  await admin.create('/api/v1/namespaces/kube-public/serviceaccounts', {
    metadata: { name: 'certrotor', labels },
  });
  const cli = await administrator(plane.folder, { hub: plane.adminAccess }, config);
  const mayRead = (home: string) =>
    isAllowed(admin, `system:serviceaccount:${home}:certrotor`, {
      verb: 'list',
      group: '',
      resource: 'secrets',
      namespace: 'certrotor',
    });

  expect((await cli.succeed('enroll --all')).writes).toContain(
    '(fleet) create Namespace/certrotor',
  );
  await eventually('the hub may read', () => mayRead('default'));
  expect(await mayRead('kube-public')).toBe(false);
});
