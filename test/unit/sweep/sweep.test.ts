import { beforeEach, expect, test, vi } from 'vitest';
import { reconcileCertificates } from '../../../lib/certificates/apply/reconcile.js';
import type { CertificateConfig } from '../../../lib/certificates/job.js';
import type { Cluster } from '../../../lib/clusters/cluster.js';
import { surroundingsOf } from '../../../lib/clusters/fleet.js';
import type { Result } from '../../../lib/job/result.js';
import type { Run } from '../../../lib/job/run.js';
import { refusedConnection } from '../../../lib/kube/client.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { sweep, type SweepOptions } from '../../../lib/sweep/sweep.js';
import { parseSelector } from '../../../lib/util/selector.js';
import { at, failure, hang, secrets, standIn } from '../kube/stand-in.js';

vi.mock('../../../lib/certificates/apply/reconcile.js', () => ({ reconcileCertificates: vi.fn() }));
const reconcile = vi.mocked(reconcileCertificates);
const DELAY = 120_000;

function answer(verdict: (run: Run) => Partial<Result> | Promise<Partial<Result>>) {
  reconcile.mockImplementation(async (run, policies) => {
    const base = { cluster: run.cluster, kind: 'Certificate', state: 'Healthy' } as const;
    const rest = { reason: 'Valid', message: '', actions: [], ...(await verdict(run)) };
    return policies.map(({ name }) => ({ ...base, name, ...rest }));
  });
}

const close = vi.fn();
const cluster = (name: string, labels = {}): Cluster => ({
  name,
  labels,
  source: 'test',
  connect: () => ({ ...refusedConnection(new KubeError('BadCredentials', 'none')), close }),
});
const certificate = (name: string, selector = '') =>
  ({
    name,
    propagationDelay: DELAY,
    clusterSelector: parseSelector(selector),
  }) as CertificateConfig;
const write = (reason: string) =>
  ({ verb: 'update', object: 'Secret', reason, message: '' }) as const;

function run(options: Partial<SweepOptions>, certificates = [certificate('web')]) {
  let now = 0;
  const clock = { now: () => now, sleep: async (time: number) => void (now += time) };
  const config = { certificates, concurrency: 1, requestTimeout: 30_000 };
  return sweep({
    config,
    clusters: [cluster('a')],
    surroundings: surroundingsOf({}, {}, []),
    mode: 'apply',
    clock,
    ...options,
  });
}

beforeEach(() => {
  vi.clearAllMocks();
  answer(() => ({}));
});

test('a cluster gets the certificates that select it, and no visit if there are none', async () => {
  const clusters = [cluster('a', { env: 'prod' }), cluster('b')];
  const certificates = [certificate('all'), certificate('prod', 'env=prod')];
  const pairs = async (only?: string) =>
    (
      await run(
        { clusters, focus: only ? { kind: 'certificate', name: only } : undefined },
        certificates,
      )
    ).map((each) => `${each.cluster}/${each.name}`);
  expect(await pairs()).toEqual(['a/all', 'a/prod', 'b/all']);
  expect(await pairs('prod')).toEqual(['a/prod']);
  expect(reconcile).toHaveBeenCalledTimes(3);
});

test('an exception fails its own cluster, and every connection is closed', async () => {
  answer(({ cluster }) => (cluster === 'a' ? Promise.reject(new TypeError('oops')) : {}));
  const onProgress = vi.fn();
  expect(await run({ clusters: [cluster('a'), cluster('b')], onProgress })).toMatchObject([
    { cluster: 'a', name: 'web', state: 'Broken', reason: 'InternalError' },
    { cluster: 'b', state: 'Healthy' },
  ]);
  expect(close).toHaveBeenCalledTimes(2);
  expect(onProgress.mock.calls.map(([{ done }]) => done)).toEqual([0, 1, 2]);
});

test('a hanging cluster lets the next one by, and keeps its place in the results', async () => {
  let finishFirst = () => {};
  answer(({ cluster }) => {
    if (cluster === 'a') return new Promise((resolve) => (finishFirst = () => resolve({})));
    setTimeout(finishFirst);
    return {};
  });
  const results = await run({ clusters: [cluster('a'), cluster('b')] });
  expect(results.map(({ cluster }) => cluster)).toEqual(['a', 'b']);
});

test.each([
  ['Timeout', { visitTimeout: 100 }],
  ['Cancelled', { signal: AbortSignal.abort() }],
])("a visit's requests end with %s", async (reason, options) => {
  const { client } = await standIn(hang);
  answer(async ({ api }) => ({ reason: (await failure(api.get(secrets, at))).code }));
  const clusters: Cluster[] = [{ ...cluster('a'), connect: (given) => client({}, given) }];
  expect(await run({ clusters, ...options })).toMatchObject([{ reason }]);
});

test('waiting gives the last verdict and every write, under the same intent', async () => {
  answer(({ clock }) =>
    clock.now() < DELAY
      ? { state: 'Rotating', resumeAt: DELAY, actions: [write('Stage')] }
      : { actions: [write('Switch')] },
  );
  const intent = { kind: 'rotate', scope: 'ca', requestId: '1' } as const;
  expect(await run({ wait: true, intent })).toMatchObject([
    { state: 'Healthy', actions: [write('Stage'), write('Switch')] },
  ]);
  expect(reconcile.mock.calls.map(([visit]) => visit.intent)).toEqual([intent, intent]);
});

test.each<[string, Partial<SweepOptions>, number, number]>([
  ['a wait that keeps restarting ends', { wait: true }, DELAY, 10],
  ['a step that is a day off is not waited for', { wait: true }, 86_400_000, 1],
  ['a plan does not wait', { wait: true, mode: 'plan' }, DELAY, 1],
  ['nothing waits unasked', {}, DELAY, 1],
  ['a stopped sweep keeps what it has', { wait: true, signal: AbortSignal.abort() }, DELAY, 1],
])('%s', async (_, options, away, visits) => {
  answer(({ clock }) => ({ state: 'Rotating', resumeAt: clock.now() + away }));
  expect(await run(options)).toMatchObject([{ state: 'Rotating' }]);
  expect(reconcile).toHaveBeenCalledTimes(visits);
});
