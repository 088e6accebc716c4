import { expect, test } from 'vitest';
import type { Cluster } from '../../../lib/clusters/cluster.js';
import type { Result } from '../../../lib/job/result.js';
import { createMonitor } from '../../../lib/service/observers/monitor.js';
import { withResultCache } from '../../../lib/service/observers/result-cache.js';
import { sweepMetricsOf } from '../../../lib/service/observers/sweep-metrics.js';
import type { Service, SweepRequest } from '../../../lib/service/service.js';
import { NOW, resultOf } from '../../support/sample-fleet.js';

const focus = { kind: 'certificate', name: 'a' } as const;
const [a, b] = [resultOf('eu', 'a'), resultOf('eu', 'b')];
const broken: Result = { ...a, state: 'Broken' };
const away: Result = { ...a, state: 'Unreachable', notBefore: undefined, notAfter: undefined };

function setUp() {
  const fleet = [{ name: 'eu' }] as Cluster[];
  let next: Result[] | Promise<Result[]>;
  const { service, cache: board } = withResultCache({
    config: {},
    clock: { now: () => NOW },
    clusters: async () => fleet,
    async reconcile({ onBatch }: SweepRequest) {
      const results = await next;
      onBatch?.({ cluster: 'eu', results, complete: true });
      return results;
    },
    coverageGaps: () => [],
    listen() {},
  } as unknown as Service);
  const monitor = createMonitor();
  monitor.follow(service, board);
  return {
    fleet,
    service,
    board,
    monitor,
    scrape: () => monitor.registry({ named: true }).metrics(),
    shown: () => board.results().map(({ name, state }) => `${name} ${state}`),
    find(results: typeof next, request?: Partial<SweepRequest>) {
      next = results;
      return service.reconcile({ clusters: [...fleet], ...request });
    },
  };
}

test('an event changes its own result, and a whole visit drops what no longer applies', async () => {
  const { find, shown } = setUp();
  await find([a, b]);
  await find([broken], { focus });
  expect(shown()).toEqual(['a Broken', 'b Healthy']);
  await find([a]);
  expect(shown()).toEqual(['a Healthy']);
});

test('a visit that was stopped leaves what was known', async () => {
  const { find, shown } = setUp();
  await find([a, b]);
  await find([{ ...away, reason: 'Cancelled' }]);
  expect(shown()).toEqual(['a Healthy', 'b Healthy']);
});

test('a slow sweep does not undo what a later event found', async () => {
  const { find, shown } = setUp();
  let end = (_: Result[]) => void _;
  const sweep = find(new Promise((resolve) => (end = (results) => void resolve(results))));
  await find([broken], { focus });
  end([a, b]);
  await sweep;
  expect(shown()).toEqual(['a Broken', 'b Healthy']);
});

test('an unreachable certificate keeps its last known expiry', async () => {
  const { find, board } = setUp();
  for (const result of [a, away, away]) await find([result]);
  expect(board.results()).toMatchObject([{ state: 'Unreachable', notAfter: a.notAfter }]);
});

test('a cluster that leaves takes its series along, and a late result does not bring it back', async () => {
  const { find, fleet, service, scrape } = setUp();
  await find([a]);
  expect(await scrape()).toContain('cluster="eu"');
  fleet.pop();
  await service.clusters();
  await find([a]);
  expect(await scrape()).not.toContain('cluster="eu"');
});

test('a sweep that ran out of time, or reached nothing, is no success', async () => {
  const { monitor, scrape } = setUp();
  const swept = (endedAt: number, results: Result[], unreached: string[] = []) =>
    monitor.swept(sweepMetricsOf({ results, unreached, startedAt: 0, endedAt }));
  swept(1000, [b, away]);
  swept(2000, [away]);
  swept(3000, [a], ['us']);
  expect(await scrape()).toContain('certrotor_sweep_success_timestamp_seconds 1\n');
});

test('each queue has its own depth and workers', async () => {
  const { monitor, scrape } = setUp();
  monitor.addQueue('one', { depth: () => 7, active: () => 2 });
  monitor.addQueue('two', { depth: () => 0, active: () => 1 });
  expect((await scrape()).match(/^.*queue=.*/gm)).toEqual([
    'certrotor_queue_depth{queue="one"} 7',
    'certrotor_queue_depth{queue="two"} 0',
    'certrotor_active_workers{queue="one"} 2',
    'certrotor_active_workers{queue="two"} 1',
  ]);
});

const corp = resultOf('eu', 'corp', { kind: 'TrustBundle', reason: 'Synced', notAfter: 1 });
const refused: Result = { ...corp, state: 'Broken', reason: 'Forbidden' };
const within = (name: string) => ({ focus: { kind: 'namespace', name } as const });

test('one namespace neither erases the verdict on a bundle nor hides a failure elsewhere', async () => {
  const { find, shown } = setUp();
  await find([refused]);
  await find([], within('a'));
  await find([corp], within('a'));
  expect(shown()).toEqual(['corp Broken']);
});

test('a failure in one namespace shows until that namespace is mended', async () => {
  const { find, shown } = setUp();
  await find([corp]);
  await find([refused], within('a'));
  await find([corp], within('b'));
  expect(shown()).toEqual(['corp Broken']);
  await find([corp], within('a'));
  expect(shown()).toEqual(['corp Healthy']);
});

test('a bundle has a Synced gauge, and its expired root is no expiry', async () => {
  const { find, scrape } = setUp();
  await find([corp, { ...refused, name: 'other' }]);
  const text = await scrape();
  expect(text).toContain('certrotor_bundle_synced{cluster="eu",name="corp",reason="Synced"} 1');
  expect(text).toContain('certrotor_bundle_synced{cluster="eu",name="other",reason="Forbidden"} 0');
  expect(text).not.toContain('certrotor_expiry_timestamp_seconds{');
  const swept = { results: [corp, a], unreached: [], startedAt: NOW, endedAt: NOW };
  expect(sweepMetricsOf(swept).soonestExpiry).toBe(a.notAfter);
});

const request = (name: string, state: Result['state']): Result => ({
  ...a,
  kind: 'CertificateSigningRequest',
  name,
  state,
});

test('a flood of requests leaves ten rows, the failure among them, and one series', async () => {
  const { find, shown, scrape } = setUp();
  const hear = (name: string, ...results: Result[]) =>
    find(results, { focus: { kind: 'request', name } });
  await find([a]);
  await hear('bad', request('bad', 'Broken'));
  for (let n = 0; n < 100; n++) await hear(`r${n}`, request(`r${n}`, 'Healthy'));

  expect(shown()).toHaveLength(11);
  expect(shown()).toEqual(expect.arrayContaining(['a Healthy', 'bad Broken', 'r99 Healthy']));
  expect((await scrape()).match(/^certrotor_state.*Request.*/gm)).toEqual([
    expect.stringContaining('name="*",state="Broken"'),
  ]);
  await hear('bad');
  expect(shown()).not.toContain('bad Broken');
});

test("a credential's expiry has series of its own", async () => {
  const { find, scrape } = setUp();
  await find([{ ...a, kind: 'Credential', notBefore: 1000, notAfter: 5000 }]);
  expect((await scrape()).match(/^certrotor_\w*(expiry|issued).*/gm)).toEqual([
    'certrotor_credential_expiry_timestamp_seconds{cluster="eu"} 5',
    'certrotor_credential_issued_timestamp_seconds{cluster="eu"} 1',
  ]);
});

test('a search drops what it no longer finds, within its own namespace alone', async () => {
  const { find, shown } = setUp();
  const found = (name: string, of = a): Result => ({ ...of, name, discovered: true });
  const within = (namespace?: string) => ({ focus: { kind: 'discovery', namespace } as const });
  await find([a, found('shop/hook'), found('shop-2/hook'), found('cart/hook')]);

  await find([found('shop/*', away)], within('shop'));
  expect(shown()).toContain('shop/hook Unreachable');
  await find([], within('shop'));
  expect(shown()).toEqual(['a Healthy', 'shop-2/hook Healthy', 'cart/hook Healthy']);
  await find([found('cart/hook')], within());
  expect(shown()).toEqual(['a Healthy', 'cart/hook Healthy']);
});

test('a search of a namespace drops a result that is in it, whatever that is named', async () => {
  const { find, shown } = setUp();
  const found = (name: string, namespace?: string): Result => ({
    ...a,
    name,
    namespace,
    discovered: true,
  });
  await find([found('shop.example', 'shop'), found('cart.example', 'cart'), found('far.example')]);
  await find([], { focus: { kind: 'discovery', namespace: 'shop' } });
  expect(shown()).toEqual(['cart.example Healthy', 'far.example Healthy']);
});

test('a gap in coverage does not make a success of a sweep that reached no cluster', () => {
  const gap: Result = { ...a, kind: 'Cluster', state: 'Unknown', reason: 'NothingMatches' };
  const succeeded = (...results: Result[]) =>
    sweepMetricsOf({ results, unreached: [], startedAt: NOW, endedAt: NOW }).succeeded;
  expect([succeeded(gap, away), succeeded(gap, away, b), succeeded(gap)]).toEqual([
    false,
    true,
    true,
  ]);
});
