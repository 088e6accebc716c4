import { once } from 'node:events';
import { beforeEach, expect, test, vi } from 'vitest';
import type { TrustBundle } from '../../../lib/bundles/spec.js';
import * as job from '../../../lib/certificates/job.js';
import type { CertificateSpec } from '../../../lib/certificates/spec.js';
import type { Cluster } from '../../../lib/clusters/cluster.js';
import { createSessions } from '../../../lib/clusters/sessions.js';
import { intentOf, type Operation } from '../../../lib/job/operation.js';
import type { Result } from '../../../lib/job/result.js';
import type { Run } from '../../../lib/job/run.js';
import { refusedConnection } from '../../../lib/kube/client.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { collect, sweep, type SweepOptions } from '../../../lib/sweep/sweep.js';
import { parseSelector } from '../../../lib/util/selector.js';
import { standInCluster, standInFleet } from '../../support/fleet.js';
import { MemoryCluster } from '../../support/memory-api.js';
import { at, ca, failure, hang, secrets, standIn } from '../kube/stand-in.js';

const { certificatesJob } = job;
const reconcile = vi.fn<ReturnType<typeof certificatesJob>['reconcile']>();
vi.spyOn(job, 'certificatesJob').mockImplementation((settings) => ({
  ...certificatesJob(settings),
  reconcile,
}));
const DELAY = 120_000;

function answer(verdict: (run: Run) => Partial<Result> | Promise<Partial<Result>>) {
  reconcile.mockImplementation(async (run, sources) => {
    const base = { cluster: run.cluster.name, kind: 'Certificate', state: 'Healthy' } as const;
    const rest = { reason: 'Valid', message: '', actions: [], ...(await verdict(run)) };
    return sources.map(({ name }) => ({ ...base, name, ...rest }));
  });
}

const close = vi.fn();
const connect = vi.fn(() => ({
  ...refusedConnection(new KubeError('BadCredentials', 'none')),
  close,
}));
const cluster = (name: string, labels = {}): Cluster => ({
  name,
  labels,
  source: 'test',
  connect,
});
const certificate = (name: string, selector = '') =>
  ({
    name,
    propagationDelay: DELAY,
    clusterSelector: parseSelector(selector),
  }) as CertificateSpec;
const write = (reason: string) =>
  ({ verb: 'update', object: 'Secret', reason, message: '' }) as const;

interface Options extends SweepOptions {
  readonly operation?: Operation;
  readonly timeLimit?: number;
  readonly trustBundles?: readonly TrustBundle[];
}

function stream(
  { operation = { kind: 'reconcile' }, timeLimit, trustBundles, ...options }: Options,
  certificates = [certificate('web')],
) {
  let now = 0;
  const clock = { now: () => now, sleep: async (time: number) => void (now += time) };
  const config = { certificates, trustBundles, concurrency: 1 };
  const fleet = standInFleet({ clock, config, clusters: [cluster('a')] });
  const sessions = createSessions({ ...fleet.config, timeLimit });
  return sweep({ ...fleet, sessions }, operation, options);
}
const run = (...given: Parameters<typeof stream>) => collect(stream(...given));
const waiting = { kind: 'reconcile', wait: true } as const;

beforeEach(() => {
  vi.clearAllMocks();
  answer(() => ({}));
});

test('a cluster gets the certificates that select it, and no reconcile if there are none', async () => {
  const clusters = [cluster('a', { env: 'prod' }), cluster('b')];
  const certificates = [certificate('all'), certificate('prod', 'env=prod')];
  const pairs = async (only?: string) =>
    (
      await run(
        {
          clusters,
          operation: {
            kind: 'reconcile',
            focus: only ? { kind: 'certificate', name: only } : undefined,
          },
        },
        certificates,
      )
    ).map((each) => `${each.cluster}/${each.name}`);
  expect(await pairs()).toEqual(['a/all', 'a/prod', 'b/all']);
  expect(await pairs('prod')).toEqual(['a/prod']);
  expect(reconcile).toHaveBeenCalledTimes(3);
});

test('an exception fails its own cluster, and every connection is closed', async () => {
  answer(({ cluster }) => (cluster.name === 'a' ? Promise.reject(new TypeError('oops')) : {}));
  const onProgress = vi.fn();
  expect(await run({ clusters: [cluster('a'), cluster('b')], onProgress })).toMatchObject([
    { cluster: 'a', name: 'web', state: 'Broken', reason: 'InternalError' },
    { cluster: 'b', state: 'Healthy' },
  ]);
  expect([connect.mock.calls.length > 0, close.mock.calls.length]).toEqual([
    true,
    connect.mock.calls.length,
  ]);
  expect(onProgress.mock.calls.map(([{ done }]) => done)).toEqual([0, 1, 2]);
});

test('a hanging cluster holds up neither the next one nor its results', async () => {
  let finishFirst = () => {};
  answer(({ cluster }) =>
    cluster.name === 'a' ? new Promise((resolve) => (finishFirst = () => resolve({}))) : {},
  );
  const order: string[] = [];
  for await (const batch of stream({ clusters: [cluster('a'), cluster('b')] })) {
    order.push(batch.cluster);
    finishFirst();
  }
  expect(order).toEqual(['b', 'a']);
});

test('a sweep that nobody reads any more is stopped', async () => {
  const stopped = new Promise((resolve) =>
    answer(async ({ cluster, signal }) => {
      if (cluster.name === 'b') resolve(signal.aborted || (await once(signal, 'abort')).length > 0);
      return {};
    }),
  );
  for await (const batch of stream({ clusters: [cluster('a'), cluster('b')] })) {
    expect(batch.cluster).toBe('a');
    break;
  }
  expect(await stopped).toBe(true);
});

test.each([
  ['Timeout', { timeLimit: 100 }],
  ['Cancelled', { signal: AbortSignal.abort() }],
])("a visit's requests end with %s", async (reason, options) => {
  const { client } = await standIn(hang);
  answer(async ({ api }) => ({ reason: (await failure(api.get(secrets, at))).code }));
  const clusters: Cluster[] = [{ ...cluster('a'), connect: (given) => client({}, given) }];
  expect(await run({ clusters, ...options })).toMatchObject([{ reason }]);
});

test('a job that runs out of time leaves the next one its own', async () => {
  answer(async ({ signal }) => (await once(signal, 'abort'), { reason: 'Timeout' }));
  const shop = new MemoryCluster();
  shop.put('namespaces', { metadata: { name: 'shop' } });
  const connect: Cluster['connect'] = (options) =>
    standInCluster('a', () =>
      shop.api(async (_, perform) => (options.signal?.throwIfAborted(), perform())),
    ).connect(options);
  const target = { kind: 'ConfigMap', name: 'ca', key: 'pem' } as const;
  const trustBundles = [
    { name: 'roots', sources: [{ type: 'inline', pem: ca.cert }], filterExpired: false, target },
  ] as const;
  const results = await run({
    clusters: [{ ...cluster('a'), connect }],
    timeLimit: 2000,
    trustBundles,
  });
  expect(results.map(({ reason }) => reason)).toEqual(['Timeout', 'Synced']);
});

test('waiting gives the last verdict and every write, under the same intent', async () => {
  answer(({ clock }) =>
    clock.now() < DELAY
      ? { state: 'Rotating', resumeAt: DELAY, actions: [write('Stage')] }
      : { actions: [write('Switch')] },
  );
  const intent = { kind: 'rotate', scope: 'ca', requestId: '1' } as const;
  expect(
    await run({ operation: { kind: 'request', certificate: 'web', intent, wait: true } }),
  ).toMatchObject([{ state: 'Healthy', actions: [write('Stage'), write('Switch')] }]);
  expect(reconcile.mock.calls.map(([{ sweep }]) => intentOf(sweep.operation))).toEqual([
    intent,
    intent,
  ]);
});

test.each<[string, Options, number, number]>([
  ['a wait that keeps restarting ends', { operation: waiting }, DELAY, 10],
  ['a step that is a day off is not waited for', { operation: waiting }, 86_400_000, 1],
  ['a plan does not wait', { operation: { ...waiting, plan: true } }, DELAY, 1],
  ['nothing waits unasked', {}, DELAY, 1],
  [
    'a stopped sweep keeps what it has',
    { operation: waiting, signal: AbortSignal.abort() },
    DELAY,
    1,
  ],
])('%s', async (_, options, away, visits) => {
  answer(({ clock }) => ({ state: 'Rotating', resumeAt: clock.now() + away }));
  expect(await run(options)).toMatchObject([{ state: 'Rotating' }]);
  expect(reconcile).toHaveBeenCalledTimes(visits);
});
