import { setImmediate as tick } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { createDispatcher } from '../../../lib/service/triggers/dispatcher.js';
import { scopesOf } from '../../../lib/service/triggers/route.js';
import { standInService } from '../../support/events.js';

const csr = (name: string, version = 'v1') => ({
  apiVersion: `certificates.k8s.io/${version}`,
  kind: 'CertificateSigningRequest',
  name,
});
const secret = { apiVersion: 'v1', kind: 'Secret', namespace: 'shop', name: 'tls' };
const rule = { name: 'nodes', preset: 'kubelet-serving' };
const approving = { csrApprovals: [rule] };
const ordering = {
  defaults: { issuer: { signerName: 'example.com/a', caBundle: { configMap: 'a/b', key: 'c' } } },
};
const OWN = 'certrotor-shop-0123456789abcdef';
const shop = { kind: 'certificate', name: 'shop' };

function setUp(settings: object) {
  const { service, reconcile, fleet } = standInService(settings);
  return {
    service,
    dispatcher: createDispatcher(service),
    reconcile,
    eu: fleet[0]!,
    us: fleet[1]!,
  };
}

test.each([
  [approving, csr('a'), [{ kind: 'request', name: 'a' }]],
  [approving, csr('a', 'v1beta1'), [{ kind: 'request', name: 'a' }]],
  [ordering, csr(OWN), [shop]],
  [ordering, csr('certrotor-shop-two-0123456789abcdef'), []],
  [{ ...approving, ...ordering }, csr(OWN), [shop, { kind: 'request', name: OWN }]],
  [{ csrApprovals: [{ ...rule, clusterSelector: 'name=prod-us' }] }, csr('a'), []],
  [{}, csr(OWN), []],
])('under %j a change to %j is routed to %j', async (settings, object, foci) => {
  const { dispatcher, reconcile, eu } = setUp(settings);
  await dispatcher.changed(eu, object);
  const seen = reconcile.mock.calls.map(([{ focus }]) => focus!);
  expect(seen.sort((a, b) => a.kind.localeCompare(b.kind))).toEqual(foci);
});

test.each([
  [{}, 0],
  [ordering, 1],
  [{ ...approving, ...ordering }, 1],
])('%j has %i watch of requests', (settings, count) => {
  const { service, eu } = setUp(settings);
  const kinds = scopesOf(service.config, eu).map(({ resource }) => resource.kind);
  expect(kinds.filter((kind) => kind === 'CertificateSigningRequest')).toHaveLength(count);
});

test('a full queue of requests refuses more, holds up no repair, and drains', async () => {
  const { dispatcher, reconcile, eu, us } = setUp({ ...approving, concurrency: 1 });
  let release = (): void => undefined;
  const stuck = new Promise<[]>((resolve) => (release = () => resolve([])));
  reconcile.mockImplementation(async ({ focus }) => (focus?.kind === 'request' ? stuck : []));
  for (let n = 0; n < 200; n++) void dispatcher.changed(eu, csr(`r${n}`));
  await expect(dispatcher.changed(eu, csr('late'))).rejects.toMatchObject({ status: 503 });
  void dispatcher.changed(us, csr('elsewhere'));
  await tick();

  await dispatcher.changed(eu, secret);
  const { approvals } = dispatcher;
  expect([approvals.active(), approvals.depth(), dispatcher.depth()]).toEqual([1, 200, 0]);

  const drained = dispatcher.drain();
  await expect(dispatcher.changed(us, csr('after'))).rejects.toThrow('shutting down');
  release();
  await drained;
  expect([reconcile.mock.calls.length, approvals.depth()]).toEqual([202, 0]);
});

test("a cluster's requests start 50 ms apart, even when each waits for the last", async () => {
  const { service, dispatcher, eu, us } = setUp(approving);
  const sleep = vi.spyOn(service.clock, 'sleep');
  for (const name of ['a', 'b', 'c']) await dispatcher.changed(eu, csr(name));
  await dispatcher.changed(us, csr('a'));
  await dispatcher.changed(eu, secret);
  expect(sleep.mock.calls.map(([time]) => time)).toEqual([50, 100]);
});
