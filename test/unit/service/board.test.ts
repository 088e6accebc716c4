import { expect, test } from 'vitest';
import type { Cluster } from '../../../lib/fleet/cluster.js';
import { figuresOf } from '../../../lib/metrics/figures.js';
import { createMonitor } from '../../../lib/metrics/monitor.js';
import type { Result } from '../../../lib/report/result.js';
import { withBoard } from '../../../lib/service/board.js';
import type { Request, Service } from '../../../lib/service/service.js';
import { NOW, resultOf } from '../../support/sample-fleet.js';

const focus = { kind: 'certificate', name: 'a' } as const;
const [a, b] = [resultOf('eu', 'a'), resultOf('eu', 'b')];
const broken: Result = { ...a, state: 'Broken' };
const away: Result = { ...a, state: 'Unreachable', notBefore: undefined, notAfter: undefined };

function setUp() {
  const fleet = [{ name: 'eu' }] as Cluster[];
  let next: Result[] | Promise<Result[]>;
  const { service, board } = withBoard({
    clock: { now: () => NOW },
    clusters: async () => fleet,
    reconcile: async () => next,
    listen() {},
  } as unknown as Service);
  const monitor = createMonitor(service, board);
  return {
    fleet,
    service,
    board,
    monitor,
    scrape: () => monitor.registry({ named: true }).metrics(),
    shown: () => board.results().map(({ name, state }) => `${name} ${state}`),
    find(results: typeof next, request?: Partial<Request>) {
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
    monitor.swept(figuresOf({ results, unreached, startedAt: 0, endedAt }));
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
