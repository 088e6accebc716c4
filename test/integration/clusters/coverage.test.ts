import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { HOUR } from '../../../lib/util/time.js';
import { clockFlag, runCli } from '../../support/cli.js';
import { kubeconfig, writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { event, post } from '../../support/events.js';
import { eventually } from '../../support/eventually.js';
import type { ReportedResult } from '../../support/operator.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';

const { test, plane, admin } = await useCluster();
const probe = { name: 'probe', secret: 'absent/tls', service: 'absent/webhook' };
const MEMBER = { 'certrotor/cluster': 'true' };

async function fleet(settings: object, hub = plane.product) {
  const folder = await mkdtemp(join(plane.folder, 'coverage-'));
  await writeKubeconfig(join(folder, 'hub'), { hub });
  await writeKubeconfig(join(folder, 'fleet'), { east: plane.product, west: plane.product });
  const common = { hub: { kubeconfig: 'hub' }, requestTimeout: '60s', certificates: [probe] };
  await writeFile(join(folder, 'certrotor.yaml'), stringify({ ...common, ...settings }));
  async function run(command: string) {
    const { code, stdout, stderr } = await runCli([...command.split(' '), '-o', 'json'], {
      folder,
    });
    if (!stdout) throw new Error(stderr);
    const results: ReportedResult[] = JSON.parse(stdout).results;
    return { code, results, unknown: results.filter(({ state }) => state === 'Unknown') };
  }
  return { folder, run };
}

async function hubNamespace(name: string) {
  await admin.create('/api/v1/namespaces', { metadata: { name } });
  const path = `/api/v1/namespaces/${name}/secrets`;
  const stringData = { value: kubeconfig({ admin: plane.product }) };
  const add = (name: string, labels: object) =>
    admin.create(path, { metadata: { name, labels }, stringData });
  async function relabel(name: string, labels: object): Promise<void> {
    await admin.delete(`${path}/${name}`);
    await add(name, labels);
  }
  return { add, relabel };
}

const EAST_AND_WEST = [
  { kubeconfig: 'fleet', contexts: ['east'], labels: { env: 'prod' } },
  { kubeconfig: 'fleet', contexts: ['west'], labels: { env: 'test' } },
];

test.for(['status', 'plan', 'reconcile'])(
  '%s names each clusterSelector that matches no cluster, and exits with 0',
  async (command) => {
    const clusterSelector = 'env=prd';
    const { run } = await fleet({
      clusters: EAST_AND_WEST,
      certificates: [{ ...probe, clusterSelector }],
      discovery: { clusterSelector },
      certManager: { clusterSelector },
      csrApprovals: [{ name: 'nodes', preset: 'kubelet-serving', clusterSelector }],
      trustBundles: [
        {
          name: 'mesh',
          clusterSelector,
          sources: [{ certificate: 'probe', clusterSelector, insecureAllowUnconstrained: true }],
          target: { configMap: 'mesh', key: 'ca.crt' },
        },
      ],
    });
    const { code, unknown } = await run(command);
    expect(code).toBe(0);
    expect(unknown.map(({ name }) => name)).toEqual([
      'certificates/probe',
      'certManager',
      'csrApprovals/nodes',
      'discovery',
      'trustBundles/mesh',
      'trustBundles/mesh/sources/0',
    ]);
    expect(unknown[0]).toMatchObject({
      cluster: '(fleet)',
      reason: 'NothingMatches',
      message: expect.stringContaining('The clusters have env=prod, env=test.'),
    });
  },
);

test('the table shows a selector that matches nothing, under a rollout too', async () => {
  const { folder } = await fleet({
    clusters: EAST_AND_WEST,
    certificates: [{ ...probe, clusterSelector: 'environment=prod' }],
    rollout: { maxClusters: 1 },
  });
  const { stdout } = await runCli(['reconcile'], { folder });
  expect(stdout).toMatch(/^\(fleet\) .* Unknown +NothingMatches.*\n.*certificates\/probe/m);
});

test('a selector is judged by the whole fleet, and not by the clusters of one run', async () => {
  const { run } = await fleet({
    clusters: EAST_AND_WEST,
    certificates: [{ ...probe, clusterSelector: 'env=prod' }],
  });
  for (const part of ['--cluster west', '--selector env=test', '--shard 0/2', '--shard 1/2'])
    expect(await run(`status ${part}`)).toMatchObject({ code: 0, unknown: [] });
});

test('a selector is not blamed while a source that may hold its match gives no cluster', async () => {
  const { run } = await fleet({
    clusters: [...EAST_AND_WEST, { secrets: { namespace: 'mistyped' } }],
    certificates: [{ ...probe, clusterSelector: 'env=edge' }],
  });
  expect(await run('status')).toMatchObject({
    code: 1,
    results: [{ cluster: 'secrets:mistyped', state: 'Unreachable' }],
  });
});

test('a glob that matches no context is named, though the one beside it matches', async () => {
  const { run } = await fleet({ clusters: [{ kubeconfig: 'fleet', contexts: ['e*', 'wets'] }] });
  expect(await run('status')).toMatchObject({
    code: 0,
    results: [
      { state: 'Unknown', reason: 'NothingMatches', message: expect.stringContaining('"wets"') },
      { cluster: 'east' },
    ],
  });
});

test('a subfolder with kubeconfigs is named, unless it is a source itself or hidden', async () => {
  const { folder, run } = await fleet({
    clusters: [{ kubeconfig: 'all' }, { kubeconfig: 'all/listed' }],
  });
  for (const name of ['forgotten', 'listed', '.old', 'certs'])
    await mkdir(join(folder, 'all', name), { recursive: true });
  for (const name of ['top', 'forgotten/a', 'listed/b', '.old/c'])
    await writeKubeconfig(join(folder, 'all', `${name}.yaml`), { [name]: plane.product });
  await writeFile(join(folder, 'all/certs/ca.crt'), plane.product.ca);
  expect((await run('status')).unknown).toMatchObject([
    { reason: 'NothingMatches', message: expect.stringContaining('kubeconfigs: forgotten. ') },
  ]);
});

test('Cluster API says when its labels cannot be read, and when a Cluster has no kubeconfig', async () => {
  const { add } = await hubNamespace('capi');
  await add('east-kubeconfig', { 'cluster.x-k8s.io/cluster-name': 'east' });
  const settings = { clusters: [{ clusterApi: { namespace: 'capi' } }] };
  const gaps = async (hub = plane.product) => {
    const { code, results } = await (await fleet(settings, hub)).run('status');
    expect([code, results.at(-1)?.cluster]).toEqual([0, 'east']);
    return results.slice(0, -1);
  };
  const labels = { name: 'clusterApi:capi: labels', state: 'Unknown' };
  expect(await gaps()).toMatchObject([{ ...labels, reason: 'NotFound' }]);

  const schema = { openAPIV3Schema: { type: 'object' } };
  await admin.create('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: 'clusters.cluster.x-k8s.io' },
    spec: {
      group: 'cluster.x-k8s.io',
      scope: 'Namespaced',
      names: { kind: 'Cluster', plural: 'clusters' },
      versions: [{ name: 'v1beta2', served: true, storage: true, schema }],
    },
  });
  const addCluster = (name: string) =>
    eventually('the Cluster is made', () =>
      admin.create('/apis/cluster.x-k8s.io/v1beta2/namespaces/capi/clusters', {
        apiVersion: 'cluster.x-k8s.io/v1beta2',
        kind: 'Cluster',
        metadata: { name },
      }),
    );
  await addCluster('east');
  expect(await gaps()).toEqual([]);

  const secretsOnly = await plane.limitedUser('secrets-only', [
    { apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list'] },
  ]);
  expect(await gaps(secretsOnly)).toMatchObject([
    { ...labels, reason: 'Forbidden', message: expect.stringContaining('manifests --hub') },
  ]);

  await addCluster('west');
  expect(await gaps()).toMatchObject([
    { reason: 'NothingMatches', message: expect.stringContaining('left out: west.') },
  ]);
});

test('serve reports what has dropped out of its care, until that is back or a day has passed', async () => {
  const { add, relabel } = await hubNamespace('members');
  const prod = { ...MEMBER, env: 'prod' };
  for (const name of ['stays', 'leaves', 'returns', 'relabelled']) await add(name, prod);
  const { folder } = await fleet({
    clusters: [{ secrets: { namespace: 'members' } }],
    certificates: [{ ...probe, clusterSelector: 'env=prod' }],
    discovery: { clusterSelector: 'env=prd' },
  });
  const env = { NODE_OPTIONS: clockFlag({ leap: 13 * HOUR }) };
  const serving = await startServe([], { folder, env });
  onTestFinished(async () => void (await serving.stop()));

  const scrape = async () => (await fetch(`${serving.url}/metrics`)).text();
  async function expectUnknownLater(...expected: string[]): Promise<void> {
    if (serving.pid) process.kill(serving.pid, 'SIGUSR2');
    await expect
      .poll(
        async () => {
          const ping = post(event({ type: 'dev.knative.sources.ping' }));
          await fetch(serving.url, { method: 'POST', ...ping });
          const series =
            /^certrotor_state{cluster="(.*?)".*name="(.*?)",state="Unknown".*="(.*)"/gm;
          return Array.from((await scrape()).matchAll(series), (each) =>
            each.slice(1).join(' '),
          ).sort();
        },
        { timeout: 20_000 },
      )
      .toEqual(expected);
  }
  const slip = '(fleet) discovery NothingMatches';
  const left = 'leaves leaves NoLongerCovered';
  const unselected = 'relabelled certificates/probe NoLongerCovered';

  await relabel('leaves', {});
  await relabel('returns', {});
  await relabel('relabelled', MEMBER);
  await expectUnknownLater(slip, left, unselected, 'returns returns NoLongerCovered');
  expect(await scrape()).toContain('certrotor_sweep_results{state="Unknown"} 4');
  const page = await fetch(`${serving.url}/status`, { headers: { accept: 'application/json' } });
  expect(await page.json()).toHaveProperty(
    'results',
    expect.arrayContaining([
      expect.objectContaining({
        cluster: 'leaves',
        state: 'Unknown',
        message: expect.stringContaining('the Secret members/leaves'),
      }),
    ]),
  );

  await relabel('returns', prod);
  await expectUnknownLater(slip, left, unselected);
  await expectUnknownLater(slip);
  expect(serving.matching(/matches no cluster/)).toHaveLength(1);
});
