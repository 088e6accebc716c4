import type { ServerResponse } from 'node:http';
import { describe, expect, it } from 'vitest';
import { IN_STEP } from '../../../lib/kube/transport/server-time.js';
import { at, failure, type Handler, hang, json, secrets, standIn, status } from './stand-in.js';

const POD = { namespace: 'shop', name: 'hook-1' };
const PATIENCE = 60_000;

const text = (code: number, body: string) => (response: ServerResponse) =>
  response.writeHead(code).end(body);
const proxyError = (cause: string) => `error trying to reach service: ${cause}`;
const call = async (handler: Handler, timeout = PATIENCE) =>
  (await standIn(handler)).client().callPod(POD, 9443, timeout);

describe("a pod's own reply", () => {
  const forbidden = 'forbidden: User "system:anonymous" cannot get path "/certrotor-probe"';

  it.for<[string, Handler]>([
    ['200 that is no JSON', text(200, 'ok')],
    ['redirect', (response) => response.writeHead(302, { location: '/login' }).end()],
    ['401', text(401, 'Unauthorized')],
    ['401 with a Status', status(401, 'Unauthorized')],
    ['403', text(403, 'Forbidden')],
    ['403 with a Status', status(403, forbidden)],
    ['404', text(404, '404 page not found')],
    ['404 with a Status', status(404, 'the server could not find the requested resource')],
    ['500', text(500, 'no body to decode')],
    ['500 with an AdmissionReview', json({ kind: 'AdmissionReview' }, 500)],
  ])('shows that the call arrived, and is asked for once: %s', async ([, handler]) => {
    const { client, requests } = await standIn(handler);
    expect(await client().callPod(POD, 9443, PATIENCE)).toEqual({ kind: 'arrived' });
    expect(requests.map(({ url }) => url)).toEqual([
      '/api/v1/namespaces/shop/pods/https%3Ahook-1%3A9443/proxy/certrotor-probe',
    ]);
  });

  it.for([200, 401, 403, 404, 500, 503])('with a %i never sets the clock', async (code) => {
    const date = 'Tue, 01 Jan 2030 00:00:00 GMT';
    const api = (await standIn(json({ metadata: at }, code, { date }))).client();
    await api.callPod(POD, 9443, PATIENCE).catch(() => undefined);
    expect(api.clockOffset()).toEqual(IN_STEP);

    await api.get(secrets, at).catch(() => undefined);
    expect(api.clockOffset().offset).toBe(Date.parse(date));
  });
});

describe("the API server's reply", () => {
  it.for([
    ['lost', 'dial tcp 192.0.2.1:9443: connect: connection refused'],
    ['lost', 'No agent available'],
    ['lost', 'net/http: TLS handshake timeout'],
    ['lost', 'tls: first record does not look like a TLS handshake'],
    ['unknown', 'EOF'],
    ['unknown', 'remote error: tls: certificate required'],
  ] as const)('is %s for: %s', async ([kind, cause]) => {
    const expected = kind === 'arrived' ? { kind } : { kind, cause };
    expect(await call(status(503, proxyError(cause)))).toEqual(expected);
    expect(await call(text(500, proxyError(cause)))).toEqual(expected);
  });

  const denied = 'pods "a" is forbidden: User "bot" cannot get resource "pods/proxy"';
  const gone = { kind: 'Status', message: 'pods "hook-1" not found', details: { kind: 'pods' } };

  it.for<[string, Handler]>([
    ['Forbidden', status(403, denied)],
    ['NotFound', json(gone, 404)],
    ['ServerError', status(500, 'etcdserver: leader changed')],
    ['ServerError', text(429, 'Too many requests')],
    ['ServerError', text(502, 'Bad Gateway')],
  ])('is a failure, and no word on the pod: %s (%#)', async ([code, handler]) => {
    expect(await failure(call(handler))).toMatchObject({ code });
  });
});

it('a call that is not answered in time is lost', async () => {
  expect(await call(hang, 200)).toEqual({ kind: 'lost', cause: 'no answer within 0.2s' });
});

it('a call that is stopped is not lost', async () => {
  const stop = new AbortController();
  const { client } = await standIn(() => stop.abort());
  const calling = client({}, { signal: stop.signal }).callPod(POD, 9443, PATIENCE);
  expect(await failure(calling)).toMatchObject({ code: 'Cancelled' });
});
