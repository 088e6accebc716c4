import { rmSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import type { Cluster } from '../../../lib/clusters/cluster.js';
import { loadClusters } from '../../../lib/clusters/fleet.js';
import { selectClusters } from '../../../lib/clusters/selection.js';
import {
  listCurrentContext,
  withKubectlFlags,
} from '../../../lib/clusters/sources/current-context.js';
import { listKubeconfigSource } from '../../../lib/clusters/sources/kubeconfig.js';
import { UsageError } from '../../../lib/util/errors.js';
import { MAX_FILE_BYTES } from '../../../lib/util/text.js';
import { at, ca, failure, folderWith, secrets, standIn } from '../kube/stand-in.js';

const ARN = 'arn:aws:eks:eu-west-1:111122223333:cluster/prod-eu';

function kubeconfig(contexts: string[], server = 'https://127.0.0.1:1', user: object = {}) {
  return stringify({
    kind: 'Config',
    'current-context': contexts[0],
    clusters: [{ name: 'c', cluster: { server, 'certificate-authority-data': btoa(ca.cert) } }],
    users: [{ name: 'u', user }],
    contexts: contexts.map((name) => ({ name, context: { cluster: 'c', user: 'u' } })),
  });
}
const load = (path: string, contexts: string[] = []) =>
  loadClusters({ clusters: [{ type: 'kubeconfig', path, contexts, labels: { env: 'prod' } }] }, {});
const loadAll = (...paths: string[]) =>
  loadClusters(
    { clusters: paths.map((path) => ({ type: 'kubeconfig', path, contexts: [], labels: {} })) },
    {},
  );
const names = (clusters: Cluster[]) => clusters.map(({ name }) => name);

async function read(cluster?: Cluster) {
  const api = cluster!.connect({ requestTimeout: 30_000 });
  return api.get(secrets, at).finally(() => api.close());
}

describe('kubeconfig sources', () => {
  test('a folder gives its kubeconfigs once each, whatever else lies in it', async () => {
    const folder = folderWith({
      '..2026_01_01/mounted': kubeconfig(['mounted']),
      '.DS_Store': Buffer.from([0, 0, 1]),
      'README.md': 'contexts: are listed here',
      'a.yaml': kubeconfig(['a']),
      'a.yaml.bak': kubeconfig(['a']),
      'ca.pem': ca.cert,
      'certrotor.yaml': 'kind: Fleet\nclusters: [{kubeconfig: .}]',
      'old/a.yaml': kubeconfig(['a']),
      windows: Buffer.from(`\ufeff${kubeconfig(['w']).replaceAll('\n', '\r\n')}`, 'utf16le'),
    });
    symlinkSync('..2026_01_01', join(folder, '..data'));
    symlinkSync('..data/mounted', join(folder, 'mounted'));
    const clusters = await load(folder);
    expect(names(clusters)).toEqual(['a', 'mounted', 'w']);
    expect(clusters[0]).toMatchObject({ labels: { env: 'prod' }, source: join(folder, 'a.yaml') });
  });

  test('files with the same user name each keep their own credential', async () => {
    const { url, requests } = await standIn();
    const folder = folderWith({
      a: kubeconfig(['a'], url, { token: 'for-a' }),
      b: kubeconfig(['b'], url, { token: 'for-b', as: 'bot', 'as-user-extra': { 'x/y': ['z'] } }),
    });
    for (const cluster of await load(folder)) await read(cluster);
    expect(requests.map(({ headers }) => headers)).toMatchObject([
      { authorization: 'Bearer for-a' },
      { authorization: 'Bearer for-b', 'impersonate-user': 'bot', 'impersonate-extra-x%2fy': 'z' },
    ]);
  });

  test('a bad context, a corrupt file and an empty one each fail alone', async () => {
    const { url } = await standIn();
    const folder = folderWith({
      'a.yaml': `${kubeconfig(['good'], url)}  - {name: bad, context: {cluster: gone}}\n`,
      'b.yaml': 'contexts: [',
      'c.yaml': '',
    });
    const [good, ...bad] = await load(folder);
    expect(await read(good)).toBeDefined();
    const errors = await Promise.all(bad.map((cluster) => failure(read(cluster))));
    expect(errors.map(({ message }) => message)).toEqual([
      expect.stringMatching(/a\.yaml:\d+: there is no cluster named "gone"/),
      expect.stringMatching(/b\.yaml:1: not valid YAML/),
      expect.stringMatching(/c\.yaml has no context/),
    ]);
  });

  test('a file that cannot be read fails alone', async () => {
    const folder = folderWith({ 'a.yaml': kubeconfig(['a']), 'huge.yaml': '' });
    truncateSync(join(folder, 'huge.yaml'), MAX_FILE_BYTES + 1);
    symlinkSync('absent', join(folder, 'dangling.yaml'));
    symlinkSync('loop.yaml', join(folder, 'loop.yaml'));
    expect((await load(folder)).map(({ name, unreadable }) => unreadable?.message ?? name)).toEqual(
      [
        'a',
        expect.stringMatching(/dangling\.yaml: no such file/),
        expect.stringMatching(/huge\.yaml: it is larger/),
        expect.stringMatching(/loop\.yaml: ELOOP/),
      ],
    );
  });

  test.each([
    [{ 'a.yaml': ['default'], b: ['default'], c: ['own'] }, ['a', 'b', 'own']],
    [{ 'a.k3s.conf': ['default'], b: ['default'], c: ['b'] }, ['a.k3s', 'b/default', 'b']],
    [{ a: ['x', 'y'], b: ['x', 'y', 'z'] }, ['a/x', 'a/y', 'b/x', 'b/y', 'z']],
    [{ 'a/k3s.yaml': ['default'], 'b/k3s.yaml': ['default'] }, ['a/k3s', 'b/k3s']],
  ])('contexts of one name are told apart by their files: %j', async (files, expected) => {
    const entries = Object.entries<string[]>(files);
    const folder = folderWith(
      Object.fromEntries(entries.map(([at, all]) => [at, kubeconfig(all)])),
    );
    const clusters = await loadAll(...entries.map(([at]) => join(folder, at)));
    expect(names(clusters)).toEqual(expected);
    expect(clusters.map(({ store }) => store)).toMatchObject(
      entries.flatMap(([at, all]) => all.map((context) => ({ path: join(folder, at), context }))),
    );
  });

  test('a context that two sources list fails, and no other does', async () => {
    const { url } = await standIn();
    const folder = folderWith({ a: kubeconfig(['x'], url), b: kubeconfig(['x (2)'], url) });
    const clusters = await loadAll(folder, join(folder, 'a'));
    expect(names(clusters)).toEqual(['x', 'x (2)', 'x (3)']);
    expect(await read(clusters[1])).toBeDefined();
    for (const cluster of [clusters[0], clusters[2]])
      expect((await failure(read(cluster))).message).toContain('2 clusters are named "x"');
  });

  test('no name holds what a terminal would act on, and its context is still found', async () => {
    const context = 'a\u001b[2J\u009b\u202eb';
    const folder = folderWith({ a: kubeconfig([context]), 'b\u001b.yaml': '[' });
    const current = await loadClusters({}, { KUBECONFIG: join(folder, 'a') });
    const clusters = [...current, ...(await load(folder))];
    expect(names(clusters).map((name) => /^[ -~]+$/.test(name))).toEqual([true, true, true]);
    expect(clusters[1].store).toMatchObject({ context });
  });

  test('globs cross slashes and colons, and take everything else literally', async () => {
    const file = join(folderWith({ a: kubeconfig([ARN, 'a.b', 'axb', 'me@(lab)']) }), 'a');
    expect(names(await load(file, ['*prod-*', 'a.b']))).toEqual([ARN, 'a.b']);
    const all = await load(file);
    expect(names(selectClusters(all, { globs: ['*(lab)', 'a?b'] }))).toEqual([
      'a.b',
      'axb',
      'me@(lab)',
    ]);
    expect(selectClusters(all, { globs: [] })).toEqual(all);
    expect(() => selectClusters(all, { globs: ['a.b', 'prod'] })).toThrow(
      'no cluster matches "prod"',
    );
  });

  test('a source that is missing, or gives no cluster, is a usage error', async () => {
    const folder = folderWith({ a: kubeconfig(['a']) });
    await expect(load(join(folder, 'absent'))).rejects.toThrow(UsageError);
    await expect(load(folder, ['prod-*'])).rejects.toThrow('no kubeconfig context that matches');
  });
});

describe('a fleet that is read again', () => {
  async function twoSources() {
    const folder = folderWith({ 'one/a': kubeconfig(['a']), 'two/b.yaml': kubeconfig(['b']) });
    const clusters = ['one', 'two'].map((name) => ({
      type: 'kubeconfig' as const,
      path: join(folder, name),
      contexts: [],
      labels: {},
    }));
    const again = (before?: Cluster[]) => loadClusters({ clusters }, {}, before);
    return { two: join(folder, 'two'), again, first: await again() };
  }

  test('keeps the clusters of a source that has gone, and says so under any glob', async () => {
    const { two, again, first } = await twoSources();
    rmSync(two, { recursive: true });
    const later = await again(await again(first));
    expect(names(later)).toEqual(['a', two, 'b']);
    expect(later[2]).toBe(first[1]);
    expect(names(selectClusters(await again(), { globs: ['b'] }))).toEqual([two]);
  });

  test('keeps the clusters of a corrupt file, but not of a deleted one', async () => {
    const { two, again, first } = await twoSources();
    writeFileSync(join(two, 'b.yaml'), 'contexts: [');
    const later = await again(first);
    expect(names(later)).toEqual(['a', join(two, 'b.yaml'), 'b']);
    rmSync(join(two, 'b.yaml'));
    expect(names(await again(later))).toEqual(['a', two]);
  });

  test('parses a file again only when its content has changed', async () => {
    const same = kubeconfig(['twin']);
    const path = folderWith({ 'a.yaml': same, 'b.yaml': same });
    const source = { type: 'kubeconfig' as const, path, contexts: [], labels: {} };
    const first = await listKubeconfigSource(source);
    const unchanged = await listKubeconfigSource(source);
    expect(unchanged.map((listing, index) => listing === first[index])).toEqual([true, true]);

    writeFileSync(join(path, 'b.yaml'), kubeconfig(['twin'], 'https://127.0.0.1:2'));
    const [a, b] = await listKubeconfigSource(source);
    expect(a).toBe(first[0]);
    expect(b).toMatchObject({ credentials: { server: 'https://127.0.0.1:2' } });
  });

  test('keeps the names that files gave while one of them is corrupt', async () => {
    const { two, again } = await twoSources();
    writeFileSync(join(two, 'b.yaml'), kubeconfig(['a']));
    writeFileSync(join(two, 'c.yaml'), kubeconfig(['a']));
    rmSync(join(two, '../one'), { recursive: true });
    const first = await again();
    writeFileSync(join(two, 'b.yaml'), 'contexts: [');
    const later = (await again(first)).filter(({ unreadable }) => !unreadable);
    expect(names(later)).toEqual(['c', 'b']);
  });
});

describe('with no clusters configured', () => {
  const pod = { KUBERNETES_SERVICE_HOST: '::1', KUBERNETES_SERVICE_PORT: '6443' };

  test('the current context alone is used', async () => {
    const HOME = folderWith({ '.kube/config': kubeconfig(['current', 'other']) });
    expect(names(await loadClusters({}, { HOME, ...pod }))).toEqual(['current']);
  });

  test('in a KUBECONFIG list the first file wins, and keeps its own relative paths', async () => {
    const folder = folderWith({
      'one/config': 'users: [{name: u, user: {tokenFile: token}}]',
      'two/config': kubeconfig(['two'], undefined, { token: 'shadowed' }),
      'three/config': kubeconfig(['three']),
    });
    const files = ['absent', 'one', 'two', 'three'].map((name) => join(folder, name, 'config'));
    expect(await listCurrentContext({ KUBECONFIG: files.join(delimiter) })).toMatchObject({
      name: 'two',
      credentials: { login: { file: join(folder, 'one', 'token') } },
    });
  });

  test('a pod uses its service account', async () => {
    expect(await listCurrentContext(pod)).toMatchObject({
      name: 'in-cluster',
      credentials: { server: 'https://[::1]:6443', login: { kind: 'tokenFile' } },
    });
  });

  test("in a pod, --context takes its own cluster's name and no other", async () => {
    const named = (context: string) => listCurrentContext(withKubectlFlags(pod, { context }));
    expect((await named('in-cluster')).name).toBe('in-cluster');
    await expect(named('prod')).rejects.toThrow('no kubeconfig');
  });

  test('nothing is fallen back on', async () => {
    const folder = folderWith({ '.kube/config': kubeconfig(['home']), empty: '', corrupt: '[' });
    for (const name of ['absent', 'empty', 'corrupt']) {
      const env = { ...pod, HOME: folder, KUBECONFIG: join(folder, name) };
      await expect(loadClusters({}, env)).rejects.toThrow(UsageError);
    }
    await expect(loadClusters({}, {})).rejects.toThrow('no cluster to work on');
  });
});
