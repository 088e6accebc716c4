import { createServer, type RequestListener } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import type { Selection, Shard } from '../../../lib/clusters/selection.js';
import type { Config } from '../../../lib/config/config.js';
import type { Result } from '../../../lib/job/result.js';
import { createMonitor, registryOf } from '../../../lib/service/observers/monitor.js';
import { pushMetrics } from '../../../lib/service/observers/push.js';
import type { ResultCache } from '../../../lib/service/observers/result-cache.js';
import { embeddedMetrics, sweepMetricsOf } from '../../../lib/service/observers/sweep-metrics.js';
import { createLog, type Service } from '../../../lib/service/service.js';
import { DAY } from '../../../lib/util/time.js';
import { result } from '../../support/events.js';
import { listen } from '../kube/stand-in.js';

const results = [
  { state: 'Healthy', notAfter: 90_000, actions: [] },
  { state: 'Due', notAfter: 62_000, actions: [] },
  { state: 'Unreachable', actions: [] },
] as unknown as Result[];
const swept = { results, unreached: ['far'], startedAt: 0, endedAt: 2000 };

async function push(
  gateway: RequestListener,
  timeout?: number,
  shard?: Shard,
  selection?: Selection,
) {
  const { port } = await listen(createServer(gateway));
  const config = { metrics: { pushgateway: `http://me:hush@127.0.0.1:${port}` } } as Config;
  let logged = '';
  const log = createLog({ write: (line) => (logged += line) });
  await pushMetrics({ config, log, shard }, sweepMetricsOf(swept), { timeout, selection });
  return logged;
}

test('the embedded line gives a value for each metric that it declares', () => {
  const line = JSON.parse(embeddedMetrics(sweepMetricsOf(swept)));
  const [{ Namespace, Metrics }] = line._aws.CloudWatchMetrics;
  expect(Namespace).toBe('certrotor');
  expect(line).toMatchObject({ SecondsToExpiry: 60, Failures: 1, Unreached: 1, Broken: 0 });
  for (const { Name } of Metrics) expect(line[Name]).toBeTypeOf('number');
});

test('an unknown expiry is left out', () => {
  expect(embeddedMetrics(sweepMetricsOf({ ...swept, results: [] }))).not.toContain('Expiry');
});

const restarting = {
  kind: 'Certificate',
  state: 'Rotating',
  actions: ['Restarted', 'Restarted', 'RecordUpdated'].map((reason) => ({ reason })),
} as unknown as Result;

test("a sweep's restarts are counted apart from its other writes", async () => {
  const shown = (results: Result[]) => registryOf(sweepMetricsOf({ ...swept, results })).metrics();
  expect(await shown(results)).toContain('certrotor_sweep_restarts 0\n');
  expect(await shown([restarting])).toContain('certrotor_sweep_restarts 2\n');
});

test('the counter of restarts starts at zero, so that a rate shows the first', async () => {
  const listeners: ((results: Result[]) => unknown)[] = [];
  const monitor = createMonitor();
  monitor.follow({ config: {} as Config, listen: (listener) => void listeners.push(listener) }, {
    results: () => [],
    coverage: () => ({ clusters: [] }),
  } as unknown as ResultCache);
  const shown = () =>
    monitor.registry({ named: true }).getSingleMetricAsString('certrotor_writes_total');
  expect(await shown()).toContain('{kind="Certificate",reason="Restarted"} 0');
  for (const listener of listeners) listener([restarting]);
  expect(await shown()).toContain('{kind="Certificate",reason="Restarted"} 2');
});

test.for([
  ['Certificate', 'RenewalDue', -84, 6, 1],
  ['Certificate', 'Expired', -90, -1, 1],
  ['Certificate', 'Valid', -0.5, 0.5, 0],
  ['Certificate', 'RenewalDue', -3650, 8, 0],
  ['Credential', 'CredentialExpiring', -1, 13, 1],
  ['Credential', 'CredentialValid', -1, 13, 0],
  ['Credential', 'NotRenewable', undefined, 6, 1],
  ['TrustBundle', 'Synced', -90, -1, 0],
] as const)(
  'a %s that is %s, from day %s to day %s, counts as %s expiring',
  ([kind, reason, from, to, count]) => {
    const dates = { notBefore: from && from * DAY, notAfter: to * DAY };
    const results = [result({ kind, reason, ...dates })];
    expect(sweepMetricsOf({ ...swept, results }).expiring).toBe(count);
  },
);

test('what an uninstall has left behind raises no alert by expiring', async () => {
  const results = [
    result({ state: 'Skipped', reason: 'NotInstalled', notBefore: -9 * DAY, notAfter: -DAY }),
  ];
  expect(sweepMetricsOf({ ...swept, results })).toMatchObject({
    expiring: 0,
    soonestExpiry: undefined,
  });
  const monitor = createMonitor();
  const cache = {
    results: () => results.map((each) => ({ ...each, checkedAt: 0 })),
    coverage: () => ({ clusters: [] }),
  };
  monitor.follow(
    { config: {}, listen() {} } as unknown as Service,
    cache as unknown as ResultCache,
  );
  const scrape = await monitor.registry({ named: true }).metrics();
  expect(scrape.match(/^certrotor_(state|expiry\w+)(?=\{)/gm)).toEqual(['certrotor_state']);
});

test('a cluster with no result is checked by a sweep that had time for it, and by no other', async () => {
  const monitor = createMonitor();
  const cache = { results: () => [], coverage: () => ({ clusters: ['near', 'far', 'never'] }) };
  monitor.follow(
    { config: {}, listen() {} } as unknown as Service,
    cache as unknown as ResultCache,
  );
  monitor.swept(sweepMetricsOf({ ...swept, unreached: ['never'], endedAt: 1000 }));
  monitor.swept(sweepMetricsOf({ ...swept, unreached: ['never', 'far'], endedAt: 2000 }));
  const shown = (named: boolean) => monitor.registry({ named }).metrics();
  expect((await shown(true)).match(/(?<=^certrotor_cluster_checked\w+)\{.*/gm)).toEqual([
    '{cluster="near"} 2',
    '{cluster="far"} 1',
    '{cluster="never"} 0',
  ]);
  expect(await shown(false)).not.toContain('certrotor_cluster');
});

test('a push replaces the group of the job', async () => {
  let seen = '';
  const logged = await push(async (request, response) => {
    seen = `${request.method} ${request.url}\n${await text(request)}`;
    response.end();
  });
  expect(logged).toBe('');
  expect(seen).toMatch(/^PUT \/metrics\/job\/certrotor\n/);
  expect(seen).toContain('certrotor_soonest_expiry_timestamp_seconds 62\n');
});

test('each shard pushes to a group of its own', async () => {
  const paths: unknown[] = [];
  const gateway: RequestListener = ({ url }, response) => void (paths.push(url), response.end());
  for (const index of [0, 1]) await push(gateway, undefined, { index, count: 2 });
  expect(paths).toEqual(['/metrics/job/certrotor/shard/0', '/metrics/job/certrotor/shard/1']);
});

test('each selection pushes to a group of its own', async () => {
  const paths: string[] = [];
  const gateway: RequestListener = ({ url = '' }, response) =>
    void (paths.push(decodeURIComponent(url)), response.end());
  const selector = { text: 'a/b=c', requirements: [] };
  for (const selection of [{ globs: ['eu*'] }, { selector }, { globs: ['eu*'], selector }])
    await push(gateway, undefined, undefined, selection);
  expect(paths).toEqual([
    '/metrics/job/certrotor/clusters@base64/ZXUq',
    '/metrics/job/certrotor/selector@base64/YS9iPWM',
    '/metrics/job/certrotor/clusters@base64/ZXUq/selector@base64/YS9iPWM',
  ]);
});

test('a gateway that refuses or hangs is logged, without its password', async () => {
  const refused = await push((_, response) => response.writeHead(500).end('hush'));
  expect(refused).toContain('status 500');
  expect(refused).not.toContain('hush');
  expect(await push(() => undefined, 50)).toContain('no answer within 50ms');
});
