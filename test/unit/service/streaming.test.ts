import { setImmediate } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import type { Cluster } from '../../../lib/clusters/cluster.js';
import * as sources from '../../../lib/clusters/fleet.js';
import { parseConfig } from '../../../lib/config/load.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { withResultCache } from '../../../lib/service/observers/result-cache.js';
import { createLog, createService, type SweepRequest } from '../../../lib/service/service.js';
import { createScheduler } from '../../../lib/service/triggers/scheduler.js';
import { DAY } from '../../../lib/util/time.js';
import { Shop } from '../../support/certificates.js';
import { standInCluster } from '../../support/fleet.js';
import { type Gate, isWrite } from '../../support/memory-api.js';

const SHOP = { name: 'shop', secret: 'shop/tls', service: 'shop/hook' };
const MESH = {
  certificates: [{ ...SHOP, ca: { nameConstraints: true } }],
  trustBundles: [
    {
      name: 'mesh',
      sources: [{ certificate: 'shop', clusterSelector: 'name=a' }],
      target: { configMap: 'mesh', key: 'pem' },
    },
  ],
};
const until = (check: () => void) => vi.waitFor(check, { timeout: 20_000 });

/** A real service over the stand-in clusters a and b, after one sweep. */
async function setUp(settings: object = {}) {
  const shops = { a: new Shop().runPod(), b: new Shop().runPod() };
  const gates = new Map<string, Gate>();
  const clusters: Cluster[] = Object.entries(shops).map(([name, shop]) =>
    standInCluster(name, () => shop.api(gates.get(name)), { name }),
  );
  vi.spyOn(sources, 'readSources').mockResolvedValue({ all: clusters, gaps: [] });
  const config = parseConfig(JSON.stringify({ certificates: [SHOP], ...settings }), 'c.yaml');
  const logs: { cluster?: string; reason?: string; object?: string }[] = [];
  const log = createLog({ write: (line) => void logs.push(JSON.parse(line)) });
  const { service, cache } = withResultCache(
    createService({ config, clock: shops.a.clock, log, env: {} }),
  );
  await service.clusters();
  const run = (request?: Partial<SweepRequest>) => service.reconcile({ clusters, ...request });
  await run();
  logs.length = 0;

  /** Holds the cluster's next visit until what it gives is called. */
  function hold(name: string): () => void {
    let release = () => {};
    const released = new Promise<void>((resolve) => (release = resolve));
    gates.set(name, (_, perform) => released.then(perform));
    return () => (gates.delete(name), release());
  }
  const shown = () =>
    cache.results().map(({ cluster, name, reason }) => `${cluster} ${name} ${reason}`);
  return { ...shops, service, clusters, gates, logs, run, hold, shown };
}

test('a bundle waits for the clusters that it gathers from, and for no other', async () => {
  const { run, hold } = await setUp(MESH);
  const ended: string[] = [];
  const onBatch: SweepRequest['onBatch'] = ({ cluster, complete }) => {
    if (complete) ended.push(cluster);
  };
  const release = hold('b');
  const sweep = run({ onBatch });
  await until(() => expect(ended).toEqual(['a']));
  release();
  await sweep;
  expect(ended).toEqual(['a', 'b']);
});

test("each of a rotation's writes to a bundle is logged once, and nothing shown is lost", async () => {
  const { a, run, logs, shown } = await setUp(MESH);
  a.now += 3640 * DAY;
  const results = await run();
  const writes = results.flatMap(({ cluster, actions }) =>
    actions.map(({ object, reason }) => `${cluster} ${object} ${reason}`),
  );
  const logged = logs.flatMap(({ cluster, object, reason }) =>
    object ? `${cluster} ${object} ${reason}` : [],
  );
  expect(writes).toContain('b ConfigMap/shop/mesh BundleWritten');
  expect(logged.sort()).toEqual(writes.sort());
  expect(shown()).toHaveLength(4);
});

test('a deferred cluster shows its repair while another hangs, and logs it once', async () => {
  const { a, run, hold, logs, shown } = await setUp({ rollout: { maxClusters: 1 } });
  a.now += 300 * DAY;
  a.setBundles('', ['apiservices']);
  const release = hold('b');
  const sweep = run({ rollout: {} });
  await until(() => expect(shown()).toContain('a shop RolloutDeferred'));
  const repairs = () => logs.filter(({ reason }) => reason === 'TrustRepaired');
  expect(repairs()).toHaveLength(1);
  release();
  await sweep;
  expect(shown().sort()).toEqual(['a shop Valid', 'b shop RolloutDeferred']);
  expect(repairs()).toHaveLength(1);
});

test('a halt stays on show throughout a sweep, and ends with the sweep that finds it over', async () => {
  const { a, gates, run, shown } = await setUp({ rollout: { maxClusters: 1 } });
  a.now += 300 * DAY;
  await run({ rollout: {} });
  a.setBundles('', ['apiservices']);
  gates.set('a', async (request, perform) => {
    if (isWrite(request) && request.plural === 'apiservices')
      throw new KubeError('Forbidden', 'no');
    return perform();
  });
  await run({ rollout: {} });

  const seen = new Set<string>();
  await run({ rollout: {}, onBatch: () => shown().forEach((row) => seen.add(row)) });
  expect([...seen].filter((row) => row.startsWith('b'))).toEqual(['b shop RolloutHalted']);
  gates.clear();
  await run({ rollout: {} });
  expect(shown()).toContain('b shop Valid');
});

test('a sweep that comes to a cluster after an event has the last word', async () => {
  const { clusters, gates, run, hold, shown } = await setUp({ concurrency: 1 });
  const release = hold('a');
  const refuse: Gate = () => Promise.reject(new KubeError('Unauthorized', 'no'));
  const sweep = run({ clusters: [clusters[0]!, clusters[0]!, clusters[0]!, clusters[1]!] });
  const event = run({ clusters: [clusters[1]!], onBatch: () => gates.set('b', refuse) });
  await setImmediate();
  release();
  await Promise.all([sweep, event]);
  expect(shown()).toContain('b shop Unauthorized');
});

test('a wake-up waits neither for a sweep nor for another wake-up that hangs', async () => {
  const { a, service, hold, logs } = await setUp({ schedule: 'off' });
  const scheduler = createScheduler(service, { onSwept: async () => undefined });
  let visits = 0;
  service.listen((results) => void (visits += results.length));
  const release = hold('b');
  const sweep = scheduler.sweep();
  scheduler.wake('a');
  scheduler.wake('b');
  await until(() => expect(visits).toBe(2));

  a.setBundles('', ['apiservices']);
  scheduler.wake('a');
  await until(() =>
    expect(logs).toContainEqual(expect.objectContaining({ reason: 'TrustRepaired' })),
  );
  release();
  await Promise.all([sweep, scheduler.stop()]);
});
