import { setImmediate as tick } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createDispatcher } from '../../../lib/service/triggers/dispatcher.js';
import { result, standInService } from '../../support/events.js';

const secret = { apiVersion: 'v1', kind: 'Secret', namespace: 'shop', name: 'tls' };
const crd = (name: string) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  name,
});

function setUp(settings = {}) {
  const { service, reconcile, fleet } = standInService(settings);
  return { dispatcher: createDispatcher(service), reconcile, eu: fleet[0]!, us: fleet[1]! };
}

test.each([
  [secret, { kind: 'certificate', name: 'shop' }],
  [
    { ...secret, name: 'tls-certrotor' },
    { kind: 'certificate', name: 'shop' },
  ],
  [crd('a'), { kind: 'target', target: { kind: 'CustomResourceDefinition', name: 'a' } }],
  [{ ...secret, namespace: 'other' }, undefined],
  [{ ...secret, kind: 'ConfigMap' }, undefined],
  [{ ...secret, kind: 'constructor' }, undefined],
  [{ apiVersion: 'pkg.crossplane.io/v1', kind: 'Provider', name: 'aws' }, undefined],
])('a change to %j is routed to %j', async (object, focus) => {
  const { dispatcher, reconcile, eu } = setUp();
  await dispatcher.changed(eu, object);
  expect(reconcile.mock.calls).toMatchObject(
    focus ? [[{ focus, clusters: [eu], keepWarm: true }]] : [],
  );
});

test('a cluster that the selector leaves out costs nothing', async () => {
  const { dispatcher, reconcile, us } = setUp({ defaults: { clusterSelector: 'name=prod-eu' } });
  await dispatcher.changed(us, secret);
  await dispatcher.changed(us, crd('a'));
  expect(reconcile).not.toHaveBeenCalled();
});

test('10,000 events during a reconcile share one more, even if the first one throws', async () => {
  const { dispatcher, reconcile, eu } = setUp();
  let fail = (): void => undefined;
  reconcile.mockReturnValueOnce(new Promise((_, reject) => (fail = () => reject(new Error('x')))));
  const first = dispatcher.changed(eu, secret);
  await tick();
  const later = new Set(Array.from({ length: 10_000 }, () => dispatcher.changed(eu, secret)));
  expect([later.size, dispatcher.active(), dispatcher.depth()]).toEqual([1, 1, 1]);
  fail();
  await expect(first).rejects.toThrow('x');
  await Promise.all(later);
  expect([reconcile.mock.calls.length, dispatcher.active(), dispatcher.depth()]).toEqual([2, 0, 0]);
});

test('in any order of events, each is answered by a reconcile that began after it', async () => {
  const property = fc.asyncProperty(fc.array(fc.nat(3), { maxLength: 30 }), async (steps) => {
    const { dispatcher, reconcile, eu } = setUp();
    let version = 0;
    reconcile.mockImplementation(async () => {
      expect(dispatcher.active()).toBe(1);
      const seen = result({ notAfter: version });
      await tick();
      await tick();
      return [seen];
    });
    const answers = [];
    for (const ticks of steps) {
      version++;
      answers.push(dispatcher.changed(eu, secret));
      for (let count = 0; count < ticks; count++) await tick();
    }
    for (const [index, [seen]] of (await Promise.all(answers)).entries())
      expect(seen?.notAfter).toBeGreaterThan(index);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test('a hanging cluster fills its own queue and holds no other back', async () => {
  const { dispatcher, reconcile, eu, us } = setUp();
  reconcile.mockImplementation(({ clusters }) =>
    clusters[0] === eu ? new Promise(() => undefined) : Promise.resolve([result()]),
  );
  for (let index = 0; index < 1004; index++) {
    void dispatcher.changed(eu, crd(`${index}`));
    if (index === 10) await tick();
  }
  await expect(dispatcher.changed(eu, crd('more'))).rejects.toMatchObject({ status: 503 });
  expect(await dispatcher.request(us)).toHaveLength(1);
  expect([dispatcher.active(), dispatcher.depth()]).toEqual([4, 1000]);
});

test('draining finishes what was taken, refuses the rest, and can be cut short', async () => {
  const { dispatcher, reconcile, eu } = setUp();
  reconcile.mockImplementationOnce(
    ({ signal }) => new Promise((done) => signal?.addEventListener('abort', () => done([]))),
  );
  void dispatcher.request(eu);
  await tick();
  void dispatcher.request(eu);
  const stop = new AbortController();
  const drained = dispatcher.drain(stop.signal);
  await expect(dispatcher.request(eu)).rejects.toMatchObject({ status: 503 });
  stop.abort();
  await drained;
  expect([reconcile.mock.calls.length, dispatcher.active()]).toEqual([2, 0]);
});

test('a changed Service has its namespace searched, and many at once share one search', async () => {
  const { dispatcher, reconcile, eu } = setUp({ discovery: {} });
  const changed = (namespace: string) =>
    dispatcher.changed(eu, { apiVersion: 'v1', kind: 'Service', namespace, name: 'hook' });
  await Promise.all(Array.from({ length: 2000 }, (_, index) => changed(`team-${index}`)));
  expect(reconcile.mock.calls.map(([{ focus }]) => focus)).toEqual([
    ...[0, 1, 2, 3].map((index) => ({ kind: 'discovery', namespace: `team-${index}` })),
    { kind: 'discovery' },
  ]);
});
