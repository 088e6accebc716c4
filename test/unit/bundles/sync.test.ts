import { expect, test } from 'vitest';
import type { Content } from '../../../lib/bundles/sources.js';
import type { BundleTarget } from '../../../lib/bundles/spec.js';
import { syncBundles } from '../../../lib/bundles/sync.js';
import type { Run } from '../../../lib/job/run.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { readCertificates } from '../../../lib/pki/certificate.js';
import { parseSelector } from '../../../lib/util/selector.js';
import { standInRun } from '../../support/fleet.js';
import { type Gate, isWrite, MemoryCluster } from '../../support/memory-api.js';
import { makeCa } from '../../support/pki.js';

const OLD = (await makeCa({ days: [-1, 10] })).cert;
const NEW = (await makeCa()).cert;
const OTHER = (await makeCa()).cert;
const MISSING: Content = {
  usable: false,
  problem: { state: 'Broken', reason: 'SourceMissing', message: 'gone' },
};

const idsOf = (pem: string) => new Set(readCertificates(pem).map(({ fingerprint }) => fingerprint));

function contentOf(pem: string, warnings?: string[]): Content {
  const pkcs12 = Buffer.from(`store of ${pem}`);
  return {
    usable: true,
    pem,
    pkcs12,
    certificates: readCertificates(pem),
    withheld: new Set(),
    warnings,
  };
}

interface Options extends Partial<Pick<Run, 'mode' | 'focus'>> {
  /** What the sources hold by now. */
  readonly fresh?: () => Content;
  readonly gate?: Gate;
  readonly warnings?: string[];
}

function setUp(namespaces = ['a', 'b'], more: Partial<BundleTarget> = {}) {
  const cluster = new MemoryCluster();
  const label = (name: string, trust: string) =>
    cluster.put('namespaces', { metadata: { name, labels: { trust } } });
  for (const name of namespaces) label(name, 'yes');
  const namespaceSelector = parseSelector('trust=yes');
  const target = { kind: 'ConfigMap', name: 'ca', key: 'pem', namespaceSelector, ...more } as const;
  const bundle = { name: 'corp', sources: [], filterExpired: false, target };

  async function sync(pem: string, { mode = 'apply', focus, fresh, gate, warnings }: Options = {}) {
    let freshReads = 0;
    const run = standInRun({
      name: 'main',
      api: cluster.api(gate),
      clock: cluster.clock,
      mode,
      focus,
    });
    const [outcome] = await syncBundles(run, [bundle], {
      async content(_bundle, _destination, options) {
        if (!options?.fresh) return contentOf(pem, warnings);
        freshReads++;
        return fresh?.() ?? contentOf(pem);
      },
    });
    return { ...outcome, freshReads };
  }
  const held = (namespace: string) => cluster.get('configmaps', `${namespace}/ca`)?.data.pem;
  return { cluster, label, sync, held };
}

test('a first sync delivers, gives the soonest expiry, and adds to no existing object', async () => {
  const { sync } = setUp();
  const { result, delivered, added, freshReads } = await sync(NEW + OLD);
  expect(result).toMatchObject({ reason: 'Synced', notAfter: readCertificates(OLD)[0]?.notAfter });
  expect([delivered?.pem, added, freshReads]).toEqual([NEW + OLD, new Set(), 0]);
});

test('what a source left out is a warning, and the bundle is healthy', async () => {
  const { result } = await setUp().sync(NEW, { warnings: ['Left out: CN=Odd'] });
  expect(result).toMatchObject({ state: 'Healthy', warnings: ['Left out: CN=Odd'] });
});

test('only what an object lacked counts as added, and only once', async () => {
  const { sync } = setUp(['a'], { pkcs12: { key: 'p12', password: 'x' } });
  await sync(OLD);
  expect(await sync(OLD + NEW)).toMatchObject({ added: idsOf(NEW), freshReads: 0 });
  expect((await sync(OLD + NEW)).added).toEqual(new Set());
});

test('a truststore that was edited counts as having lacked everything', async () => {
  const { cluster, sync } = setUp(['a'], { pkcs12: { key: 'p12', password: 'x' } });
  await sync(OLD + NEW);
  cluster.edit('configmaps', 'a/ca', (object) => (object.binaryData.p12 = 'AAAA'));
  expect((await sync(OLD + NEW)).added).toEqual(idsOf(OLD + NEW));
});

test('a patch whose reply was lost still counts as added', async () => {
  const { sync } = setUp(['a']);
  await sync(OLD);
  const gate: Gate = async (request, perform) => {
    const reply = perform();
    if (request.verb === 'patch') throw new KubeError('Stale', 'the retry came second');
    return reply;
  };
  expect(await sync(OLD + NEW, { gate })).toMatchObject({
    added: idsOf(NEW),
    delivered: { pem: OLD + NEW },
  });
});

test('a stale run does not strip a CA that was staged since', async () => {
  const { cluster, sync, held } = setUp();
  await sync(OLD + NEW);
  cluster.writes.length = 0;
  const { delivered } = await sync(OLD, { fresh: () => contentOf(OLD + NEW) });
  expect([held('a'), delivered?.pem, cluster.writes]).toEqual([OLD + NEW, OLD + NEW, []]);
});

test('a CA that is staged between the fresh reading and the write survives too', async () => {
  const { sync, held } = setUp(['a']);
  await sync(OLD + OTHER);
  let truth = OLD;
  const gate: Gate = async (request, perform) => {
    if (request.verb === 'patch' && truth === OLD) await sync((truth = OLD + NEW));
    return perform();
  };
  const { delivered } = await sync(OLD, { gate, fresh: () => contentOf(truth) });
  expect([held('a'), delivered?.pem]).toEqual([OLD + NEW, OLD + NEW]);
});

test('one fresh reading does for a removal from many namespaces', async () => {
  const { sync, held } = setUp(Array.from({ length: 30 }, (_, index) => `n${index}`));
  await sync(OLD + NEW);
  expect((await sync(NEW)).freshReads).toBe(1);
  expect(held('n29')).toBe(NEW);
});

test('nothing is removed when the fresh content is unusable', async () => {
  const { label, sync, held } = setUp();
  await sync(OLD + NEW);
  label('b', 'no');
  const { result, delivered } = await sync(NEW, { fresh: () => MISSING });
  expect([result?.reason, delivered]).toEqual(['SourceMissing', undefined]);
  expect([held('a'), held('b')]).toEqual([OLD + NEW, OLD + NEW]);
});

test('a namespace that was labelled after it was listed keeps its bundle', async () => {
  const { label, sync, held } = setUp(['a']);
  await sync(OLD);
  label('a', 'no');
  const gate: Gate = async ({ plural }, perform) => {
    if (plural === 'configmaps') label('a', 'yes');
    return perform();
  };
  await sync(OLD, { gate });
  expect(held('a')).toBe(OLD);
});

test('a refused write withholds delivery, and a refused removal does not', async () => {
  const { label, sync } = setUp(['a']);
  await sync(OLD);
  const gate: Gate = async (request, perform) => {
    if (isWrite(request)) throw new KubeError('Rejected', 'denied');
    return perform();
  };
  const write = await sync(OLD + NEW, { gate });
  expect([write.result?.reason, write.delivered, write.added]).toEqual([
    'WriteRejected',
    undefined,
    new Set(),
  ]);
  label('a', 'no');
  const removal = await sync(OLD, { gate });
  expect([removal.result?.reason, removal.delivered?.pem]).toEqual(['WriteRejected', OLD]);
});

test.for(['plan', 'status'] as const)('%s neither writes nor delivers', async (mode) => {
  const { cluster, sync } = setUp();
  const { result, delivered } = await sync(OLD, { mode });
  expect([result?.reason, delivered, cluster.writes]).toEqual(['OutOfSync', undefined, []]);
  expect(result?.actions).toHaveLength(2);
});

test('a run on one namespace lists nothing, delivers nothing, and reports only news', async () => {
  const { sync, held } = setUp();
  const focus = { kind: 'namespace', name: 'a' } as const;
  const verbs = new Set<string>();
  const gate: Gate = async ({ verb }, perform) => (verbs.add(verb), perform());
  const { result, delivered } = await sync(OLD, { focus, gate });
  expect([result?.reason, delivered]).toEqual(['NamespaceSynced', undefined]);
  expect([held('a'), held('b'), [...verbs]]).toEqual([OLD, undefined, ['get', 'create']]);
  expect((await sync(OLD, { focus })).result).toBeUndefined();
});

test('an outage ends the sync, with the writes that were made', async () => {
  const { cluster, sync } = setUp(Array.from({ length: 50 }, (_, index) => `n${index}`));
  let attempts = 0;
  const gate: Gate = async (request, perform) => {
    if (isWrite(request) && ++attempts > 3) throw new KubeError('Timeout', 'no answer');
    return perform();
  };
  const { result, delivered } = await sync(OLD, { gate });
  expect([result?.state, result?.actions.length, delivered]).toEqual(['Unreachable', 3, undefined]);
  expect(cluster.writes).toHaveLength(3);
  expect(attempts).toBeLessThanOrEqual(3 + 8);
});

test('an object that never stops changing is given up on', async () => {
  const { cluster, sync } = setUp(['a']);
  await sync(OLD);
  const gate: Gate = async ({ verb }, perform) => {
    if (verb === 'patch') cluster.edit('configmaps', 'a/ca', () => undefined);
    return perform();
  };
  expect((await sync(OLD + NEW, { gate })).result?.reason).toBe('NotSettled');
});

test('a write that admission alters is a failure, and its mark vouches for nothing', async () => {
  const { cluster, sync } = setUp(['a']);
  const gate: Gate = async ({ verb, plural }, perform) => {
    const reply = perform();
    if (verb !== 'create' || plural !== 'configmaps') return reply;
    cluster.edit('configmaps', 'a/ca', (object) => (object.data.pem = OTHER));
    return cluster.get('configmaps', 'a/ca');
  };
  const { result, delivered } = await sync(OLD, { gate });
  expect([result?.reason, delivered]).toEqual(['WriteRejected', undefined]);
  const { annotations } = cluster.get('configmaps', 'a/ca').metadata;
  expect(JSON.parse(annotations['certrotor/bundle-keys']).pem.sha256).toBe('');
});
