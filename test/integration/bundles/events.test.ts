import pLimit from 'p-limit';
import { expect, onTestFinished } from 'vitest';
import { runCli } from '../../support/cli.js';
import { isWrite } from '../../support/cluster/audit.js';
import { encode, type Json } from '../../support/cluster/client.js';
import { applyManifest, confinedUser, isAllowed } from '../../support/cluster/rbac.js';
import { event, post, startSink } from '../../support/events.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { fingerprints, makeCa } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';

const { plane, admin, test } = await useCluster();
const [first, second] = [(await makeCa()).cert, (await makeCa()).cert];

const addNamespace = (name: string, labels = {}) =>
  admin.create('/api/v1/namespaces', { metadata: { name, labels } });

/** A configuration of one bundle alone, whose source, label and user are all called `name`. */
async function setUp(name: string, { kind = 'configMap', watch = false, granted = true } = {}) {
  await addNamespace(name);
  const sources = `/api/v1/namespaces/${name}/secrets`;
  await admin.create(sources, { metadata: { name: 'root' }, data: { pem: encode(first) } });
  const bundle = {
    name,
    sources: [{ secret: `${name}/root`, key: 'pem' }],
    target: { [kind]: name, key: 'ca.crt', namespaceSelector: name },
  };
  const settings = { schedule: 'off', trustBundles: [bundle] };
  const { access, grant } = await confinedUser(plane, name, { watch });
  const cli = await createOperator(
    plane.folder,
    { main: access },
    settings,
    granted ? grant : undefined,
  );
  const path = (namespace: string) =>
    `/api/v1/namespaces/${namespace}/${kind.toLowerCase()}s/${name}`;
  return {
    cli,
    bundle,
    path,
    labels: { [name]: 'yes' },
    requests: () => plane.requests(name),
    changeSource: (pem: string) => admin.merge(`${sources}/root`, { data: { pem: encode(pem) } }),
    async holds(namespace: string, pem?: string) {
      const value = (await admin.send('GET', path(namespace))).body.data?.['ca.crt'] ?? '';
      const text = kind === 'secret' ? atob(value) : value;
      return fingerprints(text).join() === fingerprints(pem ?? '').join();
    },
    async serve(args: string[] = [], env = {}) {
      const server = await startServe(args, { folder: cli.folder, env });
      onTestFinished(async () => void (await server.stop()));
      return server;
    },
  };
}

function changed(url: string, kind: string, name: string, namespace = '') {
  const type = 'dev.knative.apiserver.ref.update';
  const { headers, body } = post(event({ type, apiversion: 'v1', kind, name, namespace }));
  return fetch(url, { method: 'POST', headers, body }).then(({ status }) => status);
}

test('events bring a bundle to a namespace, mend it and follow its source, and it shows', async () => {
  const { serve, labels, holds, path, changeSource, requests } = await setUp('told');
  const sink = await startSink();
  const { url } = await serve([], { K_SINK: sink.url });
  const page = async (route: string) => (await fetch(new URL(route, url))).text();

  expect(await changed(url, 'ConfigMap', 'unrelated', 'told')).toBe(204);
  expect(await requests()).toEqual([]);

  await addNamespace('told-a', labels);
  expect(await changed(url, 'Namespace', 'told-a')).toBe(204);
  expect(await holds('told-a', first)).toBe(true);
  expect(sink.received).toMatchObject([{ type: 'certrotor.distributed', subject: 'told' }]);
  const events = '/api/v1/events?fieldSelector=involvedObject.name=told';
  expect((await admin.get(events)).items).toMatchObject([{ reason: 'BundleWritten' }]);

  await admin.delete(path('told-a'));
  expect(await changed(url, 'ConfigMap', 'told', 'told-a')).toBe(204);
  expect(await holds('told-a', first)).toBe(true);

  await changeSource(second);
  expect(await changed(url, 'Secret', 'root', 'told')).toBe(204);
  expect(await holds('told-a', second)).toBe(true);

  const before = (await requests()).length;
  expect(await changed(url, 'ConfigMap', 'told', 'told-a')).toBe(204);
  expect((await requests()).slice(before).filter(isWrite)).toEqual([]);
  expect(await page('/metrics')).toContain(
    'bundle_synced{cluster="main",name="told",reason="Synced"} 1',
  );
  expect(await page('/status')).toContain('1 certificate in 1 namespace');

  await changeSource('junk');
  expect(await changed(url, 'Secret', 'root', 'told')).toBe(204);
  expect(await holds('told-a', second)).toBe(true);
  expect(await page('/metrics')).toMatch(/bundle_synced\{cluster="main",name="told",.*\} 0/);
  expect(
    sink.received
      .slice(-2)
      .map(({ type, subject }) => `${type} ${subject}`)
      .sort(),
  ).toEqual(['certrotor.changed told', 'certrotor.failed told']);
});

test.for(['configMap', 'secret'])(
  '--watch follows namespaces, the source and a target %s',
  async (kind) => {
    const name = `watched-${kind.toLowerCase()}`;
    const { serve, labels, holds, path, changeSource } = await setUp(name, { kind, watch: true });
    const [early, late, relabelled] = [`${name}-a`, `${name}-b`, `${name}-c`];
    await addNamespace(early, labels);
    await addNamespace(relabelled);
    const server = await serve(['--watch']);
    expect(await server.logged(/^watching/)).toMatchObject({ watches: 3, failing: 0 });
    await eventually('the first sync is done', () => holds(early, first));

    await addNamespace(late, labels);
    await eventually('a new namespace has it', () => holds(late, first));
    await admin.merge(`/api/v1/namespaces/${relabelled}`, { metadata: { labels } });
    await eventually('a relabelled one has it', () => holds(relabelled, first));
    await admin.delete(path(early));
    await eventually('a deleted target is back', () => holds(early, first));
    await changeSource(second);
    await eventually('the source is followed', () => holds(late, second));
    await admin.merge(`/api/v1/namespaces/${late}`, { metadata: { labels: { [name]: null } } });
    await eventually('an unlabelled one loses it', () => holds(late));
    expect(server.logs.filter(({ level }) => level !== 'info')).toEqual([]);
  },
);

// How far the echo of these writes is merged depends on the machine's speed. Unit tests show that.
test('a first sync under --watch reaches every namespace, and its plan stays short', async () => {
  const COUNT = 200;
  const { cli, serve, labels, requests } = await setUp('many', { watch: true });
  await pLimit(16).map(Array(COUNT).keys(), (n) => addNamespace(`many-${n}`, labels));
  const { stdout } = await runCli(['plan'], { folder: cli.folder });
  expect(stdout).toContain(`would create ConfigMap many in ${COUNT} namespaces`);
  expect(stdout.split('\n').length).toBeLessThan(12);

  const before = (await requests()).length;
  const server = await serve(['--watch']);
  await server.logged(/^put 1 certificate/, COUNT);
  expect(await server.stop()).toBe(0);
  const made = (await requests()).slice(before);
  expect(
    made.filter(({ resource }) => resource === 'configmaps').filter(isWrite).length,
  ).toBeGreaterThanOrEqual(COUNT);
});

test('clusters names what a bundle lacks, and manifests grants that and no other object', async () => {
  const { cli, bundle } = await setUp('lacking', { granted: false });
  const { result } = await cli.run('clusters');
  expect(result?.reason).toBe('MissingPermissions');
  expect(result?.message).toContain('cannot get, list, patch, delete configmaps/lacking');
  expect(result?.message).toContain('cannot get secrets/root in namespace lacking');

  const manifests = (...flags: string[]) =>
    runCli(['manifests', '-o', 'json', ...flags], { folder: cli.folder });
  const print = async (flags: string): Promise<Json[]> =>
    JSON.parse((await manifests(...flags.split(' '))).stdout).items;
  for (const manifest of await print('--name lacking --user lacking --no-watch'))
    await applyManifest(admin, manifest);
  await eventually('nothing is missing', async () => (await cli.run('clusters')).code === 0);
  expect((await cli.run('clusters --watch')).result?.message).toContain('cannot watch namespaces');
  for (const resource of ['configmaps', 'secrets']) {
    for (const verb of ['get', 'list', 'patch', 'delete']) {
      const other = { verb, group: '', resource, namespace: 'lacking', name: 'other' };
      expect(await isAllowed(admin, 'lacking', other)).toBe(false);
    }
  }

  const heard = async () =>
    (await print('--cluster main --sink https://127.0.0.1/'))
      .filter(({ kind }) => kind === 'ApiServerSource')
      .map(({ spec }) => [
        ...spec.resources.map(({ kind }: Json) => kind),
        ...(spec.namespaceSelector?.matchExpressions?.[0].values ?? []),
      ]);
  expect(await heard()).toEqual([['Namespace'], ['ConfigMap'], ['Secret', 'lacking']]);

  const sources = [{ ...bundle.sources[0], from: 'hub' }];
  await cli.configure({
    trustBundles: [{ ...bundle, sources, target: { secret: 'ca', key: 'ca.crt' } }],
  });
  expect(await heard()).toEqual([['Namespace']]);
  expect((await manifests()).stderr).toContain('create Secrets in every namespace');
  expect((await print('--hub')).flatMap(({ rules = [] }) => rules)).toEqual([
    { apiGroups: [''], resources: ['secrets'], resourceNames: ['root'], verbs: ['get'] },
  ]);
});
