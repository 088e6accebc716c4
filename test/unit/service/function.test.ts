import { setImmediate as tick } from 'node:timers/promises';
import { CloudEvent, HTTP } from 'cloudevents';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import type { Sweep } from '../../../lib/job/run.js';
import { createEventFunction, MAX_BODY_BYTES } from '../../../lib/service/cloudevents/function.js';
import {
  makeRequestEvent,
  parseRequestEvent,
} from '../../../lib/service/cloudevents/request-event.js';
import { event, post, replay, result, standInService, startSink } from '../../support/events.js';

const PING = event({ type: 'dev.knative.sources.ping' });
const cluster = 'prod-eu';

async function setUp(settings = {}, names?: string[]) {
  const standIn = standInService(settings, names);
  const sweep = vi.fn<Sweep>(async () => (await tick(), { results: [], unreached: [] }));
  return { ...standIn, sweep, ...(await createEventFunction(standIn.service, { env: {}, sweep })) };
}

test("Knative's recorded requests reconcile the target, the certificate, and nothing", async () => {
  const { handle, reconcile } = await setUp();
  for (const index of [0, 1, 2])
    expect(await handle(replay(index))).toEqual({ status: 204, headers: {}, body: '' });
  expect(reconcile.mock.calls.map(([{ focus }]) => focus)).toEqual([
    { kind: 'target', target: { kind: 'ValidatingWebhookConfiguration', name: 'shop' } },
    { kind: 'certificate', name: 'shop' },
  ]);
});

const data = { certificate: 'shop' };
const asked = event({ cluster, data });
const binary = HTTP.binary(new CloudEvent(asked));
const resource = { apiVersion: 'v1', kind: 'Secret', metadata: { namespace: 'shop', name: 'tls' } };

test.each(
  Object.entries({
    binary: { url: '/', headers: binary.headers, body: Buffer.from(String(binary.body)) },
    structured: post(asked, '/', { 'content-type': 'Application/CloudEvents+JSON;charset=UTF-8' }),
    batch: post([asked, asked, event({ type: 'certrotor.rotated' })]),
    base64: post(event({ cluster, data_base64: btoa(JSON.stringify(data)) })),
    'UTF-16': { ...post(asked), body: Buffer.from(`\ufeff${JSON.stringify(asked)}`, 'utf16le') },
    'an older source': replay(1, { 'ce-apiversion': undefined }),
    'percent-encoding': replay(1, { 'ce-cluster': 'prod%2Deu' }),
    'quoted headers': replay(1, { 'ce-cluster': '"pro\\d%2Deu"', 'ce-specversion': '"1.0"' }),
    'Resource mode': post(
      event({ cluster, type: 'dev.knative.apiserver.resource.add', data: resource }),
    ),
  }),
)('an event is understood: %s', async (_, request) => {
  const { handle, reconcile } = await setUp();
  expect((await handle(request)).status).toBe(204);
  expect(reconcile.mock.calls).toMatchObject([
    [{ clusters: [{ name: cluster }], focus: { name: 'shop' } }],
  ]);
});

test.each([
  [400, 'id is missing', replay(1, { 'ce-id': undefined })],
  [400, 'specversion must be 1.0', post(event({ specversion: '0.3' }))],
  [400, 'time must match', post(event({ time: 'noon' }))],
  [400, 'the body is not valid JSON', { ...post({}), body: Buffer.from('{"a": x') }],
  [400, 'batch[1]: the event: must be a JSON object', post([asked, null])],
  [400, 'only key is certificate', post(event({ cluster, data: { cert: 'shop' } }))],
  [400, 'kind is missing', post(event({ type: 'dev.knative.apiserver.ref.add' }))],
  [413, 'over 1048576 bytes', { ...post({}), body: Buffer.alloc(MAX_BODY_BYTES + 1) }],
  [415, 'not a CloudEvent', post(asked, '/', { 'content-type': 'application/json' })],
  [415, 'compressed', post(asked, '/', { 'content-encoding': 'gzip' })],
  [422, 'no cluster "lab"', post(event({ cluster: 'lab' }))],
  [422, 'no cluster "\\"prod-eu\\""', replay(1, { 'ce-cluster': '%22prod-eu%22' })],
  [422, 'names no cluster', post(event())],
  [422, 'no certificate "x"', post(event({ cluster, data: { certificate: 'x' } }))],
])('%i: %s', async (status, cause, request) => {
  const { handle, reconcile } = await setUp();
  expect(await handle(request)).toMatchObject({ status, body: expect.stringContaining(cause) });
  expect(reconcile).not.toHaveBeenCalled();
});

test('no value of any attribute earns a retry', async () => {
  const { handle } = await setUp();
  const key = fc.constantFrom('id', 'source', 'time', 'cluster', 'data', 'data_base64', 'kind');
  const type = fc.constantFrom('certrotor.reconcile', 'dev.knative.apiserver.ref.add');
  const property = fc.asyncProperty(type, key, fc.jsonValue(), async (type, key, value) => {
    const { status } = await handle(post(event({ type, cluster, [key]: value })));
    expect([204, 400, 422]).toContain(status);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('an event that names no cluster means the only one', async () => {
  const { handle, reconcile } = await setUp({}, ['only']);
  expect((await handle(post(event()))).status).toBe(204);
  expect(reconcile.mock.calls).toMatchObject([[{ clusters: [{ name: 'only' }] }]]);
});

test('an unknown cluster in a batch does not cost the others their repair', async () => {
  const { handle, reconcile } = await setUp();
  expect((await handle(post([event({ cluster: 'lab' }), asked]))).status).toBe(422);
  expect(reconcile).toHaveBeenCalledOnce();
});

test('only what a retry can mend is a 503', async () => {
  const { handle, reconcile, service } = await setUp();
  const replyTo = (fields: object) => {
    reconcile.mockResolvedValueOnce([result({ state: 'Broken', ...fields })]);
    return handle(post(asked));
  };
  const resumeAt = service.clock.now() + 4200;
  expect((await replyTo({ state: 'Unreachable', reason: 'Timeout' })).status).toBe(503);
  expect(await replyTo({ reason: 'Conflict', resumeAt })).toMatchObject({
    status: 503,
    headers: { 'retry-after': '5' },
  });
  expect((await replyTo({ reason: 'Conflict' })).status).toBe(204);
  expect((await replyTo({ reason: 'SecretImmutable' })).status).toBe(204);
  expect((await replyTo({ state: 'Rotating', resumeAt })).status).toBe(204);
});

test("a caller's deadline ends its wait and not the reconcile", async () => {
  const { handle, reconcile } = await setUp();
  reconcile.mockReturnValue(new Promise(() => undefined));
  expect((await handle(post(asked), { signal: AbortSignal.timeout(20) })).status).toBe(503);
  expect(reconcile.mock.calls[0]?.[0].signal?.aborted).toBe(false);
});

test('pings at once share a sweep, and a sweep that ends early is a 503', async () => {
  const { handle, sweep } = await setUp();
  const replies = await Promise.all([handle(post(PING)), handle(post(PING))]);
  expect([...replies.map(({ status }) => status), sweep.mock.calls.length]).toEqual([204, 204, 1]);
  sweep.mockResolvedValue({ results: [], unreached: ['prod-us'] });
  expect((await handle(post(PING))).status).toBe(503);
});

test('with fanOut a ping sends a request for each cluster, and says if one was lost', async () => {
  const sink = await startSink(202, 202, 400);
  const { handle, sweep } = await setUp({ events: { fanOut: true, sink: sink.url } });
  expect((await handle(post(PING))).status).toBe(204);
  const requests = sink.received.map((each) => parseRequestEvent(JSON.stringify(each)));
  expect(requests.map((each) => each.cluster).sort()).toEqual(['prod-eu', 'prod-us']);
  expect(await handle(post(PING))).toMatchObject({
    status: 424,
    body: expect.stringContaining('1 of 2'),
  });
  expect(sweep).not.toHaveBeenCalled();
  await expect(setUp({ events: { fanOut: true } })).rejects.toThrow('needs a sink');
});

test('our own event reads back as it was made, and no other type passes for it', () => {
  expect(parseRequestEvent(JSON.stringify(makeRequestEvent('é/1', 'shop')))).toEqual({
    cluster: 'é/1',
    ...data,
  });
  expect(() => parseRequestEvent(JSON.stringify(PING))).toThrow('not certrotor.reconcile');
});
