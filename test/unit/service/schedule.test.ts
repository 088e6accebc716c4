import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import type { Cluster } from '../../../lib/clusters/cluster.js';
import { parseConfig } from '../../../lib/config/load.js';
import type { Result } from '../../../lib/job/result.js';
import { refusedConnection } from '../../../lib/kube/client.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { createLog, createService } from '../../../lib/service/service.js';
import { scheduledSweep } from '../../../lib/service/triggers/scheduled-sweep.js';
import { createScheduler } from '../../../lib/service/triggers/scheduler.js';
import { systemClock } from '../../../lib/util/time.js';

const configWith = (yaml: string) =>
  parseConfig(`${yaml}\ncertificates: [{name: web, secret: a/tls, service: a/web}]`, 'c.yaml');

/** Clusters that each take `takes` to refuse their credential, visited one at a time. */
function fleet(size: number, takes: number, yaml = '') {
  const visits: string[] = [];
  const clusters = Array.from({ length: size }, (_, index): Cluster => {
    const name = `c${index}`;
    const connect: Cluster['connect'] = ({ signal }) => {
      let refusal: Promise<never> | undefined;
      const ask = () =>
        (refusal ??= new Promise<never>((_, reject) => {
          const cancel = () => reject(new KubeError('Cancelled', 'stopped'));
          if (signal?.aborted) return cancel();
          visits.push(name);
          signal?.addEventListener('abort', cancel);
          setTimeout(reject, takes, new KubeError('Unauthorized', 'no'));
        }));
      const unused = refusedConnection(new KubeError('Rejected', 'unused'));
      return { ...unused, get: ask, list: ask };
    };
    return { name, labels: {}, source: 'test', connect };
  });
  const logs: { level: string; msg: string; cluster?: string }[] = [];
  const log = createLog({ write: (line) => logs.push(JSON.parse(line)) });
  const config = configWith(`concurrency: 1\n${yaml}`);
  const base = createService({ config, clock: systemClock, log, env: {} });
  return { service: { ...base, clusters: async () => clusters }, visits, logs };
}
const pass = (time: number) => vi.advanceTimersByTimeAsync(time);
const onSwept = async () => undefined;

beforeEach(() => void vi.useFakeTimers({ now: Date.UTC(2030, 0, 1, 0, 0, 30) }));
afterEach(() => void vi.useRealTimers());

test('a sweep ends before its deadline, and tells of no failure where it did not reach', async () => {
  const { service, logs } = fleet(10, 300);
  const heard: string[] = [];
  service.listen((results) => void heard.push(...results.map(({ cluster }) => cluster)));
  service.listen(() => new Promise(() => undefined));
  const deadline = Date.now() + 1000;
  const sweep = scheduledSweep(service, { deadline });
  await pass(1000);

  const { results, unreached, endedAt } = await sweep;
  expect(endedAt).toBeLessThan(deadline);
  expect([results.length, unreached.length]).toEqual([2, 8]);
  expect(heard).toEqual(results.map(({ cluster }) => cluster));
  expect(logs.flatMap(({ cluster }) => cluster ?? [])).toEqual(heard);
  expect(logs.at(-1)).toMatchObject({ level: 'warn', unreached });
});

test('no cluster starves, although each run has time for a third and starts at the same time', async () => {
  const reached = new Set<string>();
  // The chance that a fair order misses a cluster 60 times is below 1 in a billion.
  for (let run = 0; run < 60; run++) {
    vi.setSystemTime(0);
    const sweep = scheduledSweep(fleet(6, 300).service, { deadline: 1000 });
    await pass(1000);
    for (const { cluster } of (await sweep).results) reached.add(cluster);
  }
  expect(reached.size).toBe(6);
});

test('the schedule sweeps at start, then in its time zone', async () => {
  const { service, visits } = fleet(1, 10, 'schedule: 0 2 * * *\ntimeZone: Europe/Berlin');
  const scheduler = createScheduler(service, { onSwept });
  scheduler.start();
  await pass(59 * 60_000);
  expect(visits).toHaveLength(1);
  await pass(60_000);
  expect(visits).toHaveLength(2);
  await scheduler.stop();
});

test('neither a tick nor a ping overlaps a sweep', async () => {
  const { service, visits, logs } = fleet(1, 2500, 'schedule: "* * * * * *"');
  const scheduler = createScheduler(service, { onSwept });
  scheduler.start();
  await pass(2200);
  const ping = scheduler.sweep();
  await pass(400);
  expect((await ping).results).toHaveLength(1);
  expect(visits).toHaveLength(1);
  expect(logs.filter(({ msg }) => msg.includes('skipped'))).toHaveLength(2);
  await scheduler.stop();
});

test('a wake-up, even months off, visits only its cluster, and retries a bounded number of times', async () => {
  const { service, visits } = fleet(3, 10, 'schedule: off');
  const scheduler = createScheduler(service, { onSwept });
  scheduler.start();
  scheduler.wake('c1', Date.now() + 2 ** 32);
  await pass(2 ** 32 - 1);
  expect(visits).toEqual([]);
  await pass(100);
  expect(visits).toEqual(['c1']);
  await pass(3_600_000);
  expect(visits).toEqual(Array(7).fill('c1'));
});

test.each([
  ['at its revisitAt', { revisitAt: 90_000 }, 90_000],
  ['at the earlier of revisitAt and resumeAt', { revisitAt: 90_000, resumeAt: 40_000 }, 40_000],
  ['after a pause, if revisitAt has passed', { revisitAt: -5000 }, 1000],
])('a result wakes its cluster alone, %s', async (_, times, wait) => {
  vi.setSystemTime(0);
  const { service, visits } = fleet(3, 10, 'schedule: off');
  const listen = vi.fn<typeof service.listen>();
  const scheduler = createScheduler({ ...service, listen }, { onSwept });
  await listen.mock.calls[0]![0]([{ cluster: 'c1', ...times } as Result]);
  await pass(wait - 1);
  expect(visits).toEqual([]);
  await pass(100);
  expect(visits).toEqual(['c1']);
  await scheduler.stop();
});

test.each([
  ['', '*/5 * * * *'],
  ['schedule: off', undefined],
  ['schedule: false', undefined],
  ['schedule: 0/10 * * * *', '0/10 * * * *'],
  ['schedule: "@hourly"', '@hourly'],
  ['schedule: 0 0 29 2 *', '0 0 29 2 *'],
])('"%s" gives the schedule %s', (yaml, schedule) => {
  expect(configWith(yaml).schedule).toBe(schedule);
});

test.each([
  ['schedule: 0 0 30 2 *', /never comes/],
  ['schedule: 61 * * * *', /is not a schedule/],
  ['schedule: 5m', /5 fields/],
  ['schedule: true', /cron expression/],
  ['schedule: "2030-01-01T00:00:00"', /5 fields/],
  ['timeZone: Mars/Olympus', /not a time zone/],
  ['metrics: {pushgateway: "gateway:9091"}', /must be an address/],
])('"%s" is refused with its cause', (yaml, cause) => {
  expect(() => configWith(yaml)).toThrow(cause);
});
