import { randomUUID } from 'node:crypto';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { expect } from 'vitest';
import { isWrite } from '../../support/cluster/audit.js';
import { type Access, decode, encode } from '../../support/cluster/client.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { fingerprints, makeCa } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';

const { plane, admin, test } = await useCluster();
const [first, second] = await Promise.all([makeCa(), makeCa()]);
const KEY = 'ca.crt';
const MARK = 'certrotor/bundle-keys';
const PKCS12 = { pkcs12: { key: 'store.p12' } };

/** Namespaces that match, one bundle, and a user with no more rights than a sync may use. */
async function setUp(names: string[], kind: 'configMap' | 'secret' = 'configMap', via?: Access) {
  const id = `t${randomUUID().slice(0, 8)}`;
  const user = `system:serviceaccount:default:${id}`;
  const plural = `${kind.toLowerCase()}s`;
  const namespace = (name: string) => `/api/v1/namespaces/${id}-${name}`;
  const path = (name: string) => `${namespace(name)}/${plural}/${id}`;
  const addNamespace = (name: string, trust = id) =>
    admin.create('/api/v1/namespaces', { metadata: { name: `${id}-${name}`, labels: { trust } } });
  await Promise.all(names.map((name) => addNamespace(name)));

  const rules = [
    { resources: ['namespaces'], verbs: ['get', 'list'] },
    { resources: [plural, 'events'], verbs: ['create'] },
    { resources: [plural], verbs: ['get', 'list', 'patch', 'delete'], resourceNames: [id] },
  ].map((rule) => ({ apiGroups: [''], ...rule }));
  const own = await plane.limitedUser(id, rules);
  const bundle = (target: object = {}, rest: object = {}) => ({
    name: id,
    sources: [{ inline: first.cert }],
    target: { [kind]: id, key: KEY, namespaceSelector: `trust=${id}`, ...target },
    ...rest,
  });
  const main = { ...(via ?? own), credentials: own.credentials };
  const cli = await createOperator(plane.folder, { main }, { trustBundles: [bundle()] });

  async function requestsDuring(command: string) {
    const all = () => plane.requests(user);
    const before = (await all()).length;
    await cli.run(command);
    const requests = (await all()).slice(before);
    if (requests.length === 0) throw new Error('The audit log shows no request from the CLI');
    return requests;
  }
  return {
    id,
    cli,
    path,
    namespace,
    addNamespace,
    bundle,
    configure: (...trustBundles: object[]) => cli.configure({ trustBundles }),
    relabel: (name: string, trust: string) =>
      admin.merge(namespace(name), { metadata: { labels: { trust } } }),
    make: (name: string, body: object) =>
      admin.create(`${namespace(name)}/${plural}`, { metadata: { name: id }, ...body }),
    read: (name: string) => admin.get(path(name)),
    exists: async (name: string) => (await admin.send('GET', path(name))).status === 200,
    held: async (name: string, key = KEY) => {
      const value = (await admin.get(path(name))).data[key];
      return fingerprints(kind === 'secret' ? decode(value) : value);
    },
    writesDuring: async (command: string) => (await requestsDuring(command)).filter(isWrite),
    /** A sweep makes two lists and nothing else. */
    async expectSettled() {
      const requests = await requestsDuring('reconcile');
      expect(requests.map(({ verb, resource }) => `${verb} ${resource}`)).toEqual([
        'list namespaces',
        `list ${plural}`,
      ]);
    },
  };
}

test.concurrent.for(['configMap', 'secret'] as const)(
  'a %s reaches each live namespace that matches, with one Event, and then costs two lists',
  async (kind) => {
    const t = await setUp(['a', 'b', 'leaving'], kind);
    await t.addNamespace('other', 'no');
    await admin.delete(t.namespace('leaving'));
    await t.configure(t.bundle(PKCS12));

    const writes = await t.writesDuring('reconcile');

    expect(writes.map(({ resource }) => resource === 'events')).toEqual([false, false, true]);
    for (const name of ['a', 'b']) expect(await t.held(name)).toEqual(fingerprints(first.cert));
    expect((await t.read('a'))[kind === 'secret' ? 'data' : 'binaryData']['store.p12']).toMatch(
      /^MI/,
    );
    expect([await t.exists('other'), await t.exists('leaving')]).toEqual([false, false]);
    const events = await admin.get(`/api/v1/events?fieldSelector=involvedObject.name=${t.id}`);
    expect(events.items).toMatchObject([{ reason: 'BundleWritten' }]);
    const { result } = await t.cli.succeed('status');
    expect(result).toMatchObject({ kind: 'TrustBundle', state: 'Healthy', reason: 'Synced' });
    await t.expectSettled();
  },
);

test.concurrent('plan lists the writes, and neither it nor status makes one', async () => {
  const t = await setUp(['a']);
  expect((await t.cli.run('plan')).result).toMatchObject({
    reason: 'OutOfSync',
    actions: [{ verb: 'create', object: `ConfigMap/${t.id}-a/${t.id}` }],
  });
  expect([await t.writesDuring('plan'), await t.writesDuring('status')]).toEqual([[], []]);
});

test.concurrent('reordered and repeated sources give the same bytes, PKCS#12 too', async () => {
  const t = await setUp(['a']);
  const sources = (...pems: string[]) => ({ sources: pems.map((inline) => ({ inline })) });
  await t.configure(t.bundle(PKCS12, sources(first.cert, second.cert)));
  await t.cli.succeed('reconcile');
  expect(await t.held('a')).toHaveLength(2);

  await t.configure(t.bundle(PKCS12, sources(second.cert, first.cert + second.cert)));

  await t.expectSettled();
});

test.concurrent('expired certificates are dropped once they are filtered', async () => {
  const t = await setUp(['a']);
  const sources = [{ inline: first.cert + (await makeCa({ days: [-9, -1] })).cert }];
  await t.configure(t.bundle({}, { sources }));
  await t.cli.run('reconcile');
  expect(await t.held('a')).toHaveLength(2);
  await t.configure(t.bundle({}, { sources, filterExpired: true }));
  await t.cli.succeed('reconcile');
  expect(await t.held('a')).toEqual(fingerprints(first.cert));
});

test.concurrent.for([
  ['is missing', undefined],
  ['is corrupt', second.cert.slice(0, 200)],
  ['holds a private key', second.cert + second.key],
] as const)('the last good bundle stays when a source %s', async ([, text]) => {
  const t = await setUp(['a', 'b']);
  const file = join(t.cli.folder, 'root.pem');
  await writeFile(file, second.cert);
  await t.configure(t.bundle({}, { sources: [{ inline: first.cert }, { file: './root.pem' }] }));
  await t.cli.succeed('reconcile');
  await t.relabel('b', 'no');

  await (text === undefined ? rm(file) : writeFile(file, text));

  expect(await t.writesDuring('reconcile')).toEqual([]);
  const { code, result } = await t.cli.run('reconcile');
  expect([code, result?.state]).toEqual([1, 'Broken']);
  expect(result?.message).toContain('root.pem');
  expect([(await t.held('a')).length, (await t.held('b')).length]).toEqual([2, 2]);
});

test.concurrent(
  'the public roots fit, and a bundle past the limit is refused with its size',
  async () => {
    const t = await setUp(['a']);
    await t.configure(t.bundle(PKCS12, { sources: [{ publicRoots: true }] }));
    await t.cli.succeed('reconcile');
    expect(await t.held('a')).toHaveLength(rootCertificates.length);

    const names = Array.from({ length: 3000 }, (_, index) => `${'x'.repeat(50)}.${index}.test`);
    const huge = await Promise.all(
      [1, 2, 3, 4, 5].map(() => makeCa({ subject: `CN=${names.join('')}` })),
    );
    await writeFile(join(t.cli.folder, 'huge.pem'), huge.map(({ cert }) => cert).join(''));
    await t.configure(t.bundle({}, { sources: [{ file: './huge.pem' }] }));

    expect((await t.cli.run('reconcile')).result).toMatchObject({
      state: 'Broken',
      message: expect.stringMatching(/\d (bytes|[KM]iB)/),
      actions: [],
    });
  },
);

test.concurrent.for([
  ['edited', { data: { [KEY]: second.cert } }],
  ['removed', { data: { [KEY]: null } }],
  ['moved to binaryData', { data: { [KEY]: null }, binaryData: { [KEY]: 'AAAA' } }],
  ['edited in its truststore', { binaryData: { 'store.p12': 'AAAA' } }],
  ['left with a damaged mark', { metadata: { annotations: { [MARK]: '{' } } }],
] as const)('a bundle that was %s by hand is restored', async ([, edit]) => {
  const t = await setUp(['a', 'b']);
  await t.configure(t.bundle(PKCS12));
  await t.cli.succeed('reconcile');
  await admin.merge(t.path('a'), edit);

  expect((await t.cli.succeed('reconcile')).result?.actions).toHaveLength(1);

  const { data, binaryData, metadata } = await t.read('b');
  expect(await t.read('a')).toMatchObject({
    data,
    binaryData,
    metadata: { annotations: metadata.annotations },
  });
  await t.expectSettled();
});

test.concurrent('a namespace that no longer matches loses only what we wrote', async () => {
  const names = ['ours', 'added-to', 'replaced', 'theirs', 'empty'];
  const t = await setUp(names);
  await t.make('theirs', { data: { note: 'kept' } });
  await t.make('empty', {});
  await t.cli.succeed('reconcile');
  expect(Object.keys((await t.read('theirs')).data)).toEqual([KEY, 'note']);
  await admin.merge(t.path('added-to'), { data: { note: 'kept' } });
  await admin.merge(t.path('replaced'), { data: { [KEY]: 'mine now' } });
  await Promise.all(names.map((name) => t.relabel(name, 'no')));
  await t.addNamespace('new');

  await t.cli.succeed('reconcile');

  expect([await t.exists('ours'), await t.exists('new')]).toEqual([false, true]);
  const left = await Promise.all(names.slice(1).map(t.read));
  expect(left.map(({ data }) => data)).toEqual([
    { note: 'kept' },
    { [KEY]: 'mine now' },
    { note: 'kept' },
    undefined,
  ]);
  expect(left.flatMap(({ metadata }) => metadata.annotations ?? [])).toEqual([]);
  await t.expectSettled();
});

test.concurrent(
  'a key that already holds the right bytes is adopted, and then watched',
  async () => {
    const t = await setUp(['a'], 'secret');
    await t.cli.succeed('reconcile');
    await t.addNamespace('b');
    await t.make('b', { data: (await t.read('a')).data });

    await t.cli.succeed('reconcile');
    await t.expectSettled();

    await admin.merge(t.path('b'), { data: { [KEY]: encode(second.cert) } });
    await t.cli.succeed('reconcile');
    expect(await t.held('b')).toEqual(fingerprints(first.cert));
  },
);

test.concurrent(
  'two bundles share an object, and a renamed key takes only itself away',
  async () => {
    const t = await setUp(['a']);
    const other = (target = {}) =>
      t.bundle(
        { key: 'other.crt', ...target },
        { name: 'other', sources: [{ inline: second.cert }] },
      );
    const keys = async () => {
      const { data, binaryData } = await t.read('a');
      return Object.keys({ ...data, ...binaryData });
    };
    await t.configure(t.bundle(PKCS12), other());
    await t.cli.succeed('reconcile');
    expect(await keys()).toEqual([KEY, 'other.crt', 'store.p12']);
    expect(await t.writesDuring('reconcile')).toEqual([]);

    await t.configure(t.bundle({ key: 'new.crt' }), other());
    await t.cli.succeed('reconcile');
    expect(await keys()).toEqual(['new.crt', 'other.crt']);

    await t.configure(t.bundle({ key: 'new.crt', namespaceSelector: 'nowhere' }), other());
    await t.cli.succeed('reconcile');
    expect(await keys()).toEqual(['other.crt']);
    expect(await t.held('a', 'other.crt')).toEqual(fingerprints(second.cert));
  },
);

test.concurrent('a namespace that moves to another bundle is never without the key', async () => {
  const t = await setUp(['a']);
  const next = t.bundle(
    { namespaceSelector: `trust=${t.id}-next` },
    { name: 'next', sources: [{ inline: second.cert }] },
  );
  await t.configure(t.bundle(), next);
  await t.cli.succeed('reconcile');
  await t.relabel('a', `${t.id}-next`);

  const writes = await t.writesDuring('reconcile');

  expect(writes.map(({ verb, resource }) => `${verb} ${resource}`)).toEqual([
    'patch configmaps',
    'create events',
  ]);
  expect(await t.held('a')).toEqual(fingerprints(second.cert));
});

test.concurrent('an immutable object and a refusing namespace fail alone', async () => {
  const t = await setUp(['frozen', 'full', 'open']);
  await t.make('frozen', { immutable: true, data: { [KEY]: 'old' } });
  const quotas = `${t.namespace('full')}/resourcequotas`;
  const hard = { configmaps: '0' };
  await admin.create(quotas, { metadata: { name: 'none' }, spec: { hard } });
  await admin.merge(`${quotas}/none/status`, { status: { hard, used: hard } });
  await eventually('the quota is in force', async () => {
    const probe = { metadata: { name: 'probe' } };
    return (
      (await admin.send('POST', `${t.namespace('full')}/configmaps?dryRun=All`, probe)).status ===
      403
    );
  });

  const { code, result } = await t.cli.run('reconcile');

  expect([code, result?.state, result?.reason]).toEqual([1, 'Broken', 'TargetImmutable']);
  expect(result?.message).toMatch(/2 namespaces:\n.*frozen.*immutable.*\n.*full.*quota/);
  expect(await t.held('open')).toEqual(fingerprints(first.cert));
});

test.concurrent(
  'an object that appears or changes just before our write keeps its keys',
  async ({ proxy }) => {
    const interruptions: (() => Promise<unknown>)[] = [];
    const via = await proxy({
      before: async ({ mutates }) => void (mutates && (await interruptions.shift()?.())),
    });
    const t = await setUp(['a'], 'configMap', via);
    interruptions.push(
      () => t.make('a', { data: { one: '1' } }),
      () => admin.merge(t.path('a'), { data: { two: '2' } }),
    );

    await t.cli.succeed('reconcile');

    expect(Object.keys((await t.read('a')).data)).toEqual([KEY, 'one', 'two']);
  },
);
