import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import { connect, createServer as createTcpServer } from 'node:net';
import { describe, expect, test, vi } from 'vitest';
import { MAX_IN_FLIGHT } from '../../../lib/kube/transport/pool.js';
import { makeCa, makeLeaf } from '../../support/pki.js';
import * as s from './stand-in.js';

const { at, secrets, object, failure, status, inTurn, ok, hang } = s;
const times = <T>(length: number, make: () => T) => Array.from({ length }, make);
const impatient = { requestTimeout: 1500 };

describe.each(['http1', 'http2'] as const)('over %s', (protocol) => {
  const standIn = (handler?: s.Handler) =>
    s.standIn(handler, protocol === 'http2' ? {} : undefined);
  const atOnce = MAX_IN_FLIGHT[protocol];
  /** The sockets for so many requests at once. Over HTTP/1.1, one more asks whether there is HTTP/2. */
  const needed = (requests: number) => (protocol === 'http2' ? 1 : requests + 1);

  describe('connections', () => {
    test('reads and writes in sequence share one, which close() ends', async () => {
      const { client, sockets } = await standIn();
      const api = client();
      for (let i = 0; i < 20; i++) {
        await api.get(secrets, at);
        await api.create(secrets, {}, { padding: 'x'.repeat(100_000) });
      }
      expect(sockets).toHaveLength(needed(1));
      api.close();
      await vi.waitUntil(() => sockets.every(({ closed }) => closed), 30_000);
      expect((await failure(api.get(secrets, at))).code).toBe('Cancelled');
    });

    test('requests in parallel are bounded', async () => {
      const held: ServerResponse[] = [];
      const { client, sockets } = await standIn(
        (r) => held.push(r) === atOnce && held.splice(0).map(ok),
      );
      const api = client();
      await Promise.all(times(3 * atOnce, () => api.get(secrets, at)));
      expect(sockets).toHaveLength(needed(atOnce));
    });

    test('a header that would split the request is not sent', async () => {
      const { client, requests } = await standIn();
      for (const token of ['a\r\nb: c', 'a\0b']) {
        const api = client({ login: { kind: 'token', token } });
        expect((await failure(api.get(secrets, at))).code).toBe('BadCredentials');
      }
      expect(requests).toEqual([]);
    });

    test('credentials that make no header fail their requests, and not the connecting', async () => {
      const { client } = await standIn();
      const api = client({ impersonate: { user: 'a', groups: [], extra: { '\ud800': ['b'] } } });
      await expect(api.get(secrets, at)).rejects.toThrow('URI malformed');
    });

    test('replies that arrive together share the limit on size', async () => {
      const { client } = await standIn((r) => r.write(' '.repeat(600)));
      const api = client({}, { maxReplyBytes: 1000 });
      const first = await Promise.race(times(2, () => failure(api.get(secrets, at))));
      expect(first.message).toMatch(/over 1000 bytes/);
    });

    test('an HTTP proxy is asked for one tunnel', async () => {
      const { client, port } = await standIn();
      const targets: unknown[] = [];
      const proxy = createServer().on('connect', (request, socket) => {
        targets.push(request.url);
        socket.write('HTTP/1.1 200 OK\r\n\r\n');
        socket.pipe(connect(port, '127.0.0.1').on('error', hang)).pipe(socket.on('error', hang));
      });
      const api = client({ proxyUrl: `http://127.0.0.1:${(await s.listen(proxy)).port}` });
      for (let i = 0; i < 3; i++) expect(await api.get(secrets, at)).toEqual(object);
      expect(targets).toEqual(times(needed(1), () => `127.0.0.1:${port}`));
    });

    test('a SOCKS proxy is asked for one tunnel', async () => {
      const { client, port } = await standIn();
      const proxy = await s.listen(
        createTcpServer(async (socket) => {
          for (const reply of [
            [5, 0],
            [5, 0, 0, 1, 127, 0, 0, 1, 0, 0],
          ]) {
            await once(socket, 'data');
            socket.write(Buffer.from(reply));
          }
          socket.pipe(connect(port, '127.0.0.1').on('error', hang)).pipe(socket.on('error', hang));
        }),
      );
      const api = client({ proxyUrl: `socks5h://127.0.0.1:${proxy.port}` });
      for (let i = 0; i < 3; i++) expect(await api.get(secrets, at)).toEqual(object);
      expect(proxy.sockets).toHaveLength(needed(1));
    });
  });

  describe('TLS', () => {
    test('another CA or another name fails before anything is sent', async () => {
      const { client, requests } = await standIn();
      const stranger = { text: (await makeCa()).cert };
      for (const wrong of [{ ca: stranger }, { ca: undefined }, { serverName: 'other.test' }]) {
        expect((await failure(client(wrong).get(secrets, at))).code).toBe('TlsFailed');
      }
      expect(requests).toEqual([]);
    });

    test('a server name, or skipping the check, is honoured', async () => {
      const { client } = await standIn();
      for (const right of [
        { serverName: 'api.test' },
        { ca: undefined, insecureSkipTlsVerify: true },
      ]) {
        expect(await client(right).get(secrets, at)).toEqual(object);
      }
    });

    test('a client certificate is presented, and one with the wrong key is refused', async () => {
      const { client, requests } = await standIn();
      const pair = await makeLeaf(s.ca, { subject: 'CN=bot', usage: 'clientAuth' });
      const using = (key: string) =>
        client({ client: { cert: { text: pair.cert }, key: { text: key } } });
      await using(pair.key).get(secrets, at);
      expect(requests[0]?.peer).toBe('bot');
      expect((await failure(using(s.ca.key).get(secrets, at))).code).toBe('BadCredentials');
    });
  });

  describe('retries', () => {
    test('a 429, a 503 and a reset are outlasted, with growing pauses', async () => {
      const { client, pauses } = await standIn(
        inTurn(status(429), status(503), (r) => r.destroy(), ok),
      );
      expect(await client().get(secrets, at)).toEqual(object);
      expect(pauses.map((pause) => Math.floor(Math.log2(pause / 100)))).toEqual([0, 1, 2]);
    });

    test('a 429 is retried ten times, which leaves the retries for other faults', async () => {
      const { client, requests, pauses } = await standIn((response, _, count) =>
        status(count === 6 ? 503 : 429)(response),
      );
      expect((await failure(client().get(secrets, at))).code).toBe('ServerError');
      expect(requests).toHaveLength(12);
      expect(Math.max(...pauses)).toBeLessThanOrEqual(2000);
    });

    test('a reply that is cut short is asked for again', async () => {
      const { client } = await standIn(
        inTurn((r) => r.write('{', () => r.destroy(new Error())), ok),
      );
      expect(await client().get(secrets, at)).toEqual(object);
    });

    test('there are four attempts at most, and one when asked for no retry', async () => {
      const { client, requests } = await standIn(status(500));
      expect((await failure(client().get(secrets, at))).code).toBe('ServerError');
      expect(requests).toHaveLength(4);
      await failure(client().create(secrets, {}, {}, { retry: false }));
      expect(requests).toHaveLength(5);
    });

    test.each([
      ['3', 3],
      [new Date(7000).toUTCString(), 7],
      ['86400', 30],
      ['soon', 0],
    ])('Retry-After: %s is a pause of %i s', async (header, seconds) => {
      const { client, pauses } = await standIn(
        inTurn(status(429, '', { 'retry-after': header }), ok),
      );
      await client().get(secrets, at);
      expect(pauses.map((pause) => Math.floor(pause / 1000))).toEqual([seconds]);
    });

    test('a refused connection is not retried', async () => {
      const { client, server, pauses } = await standIn();
      await new Promise((closed) => server.close(closed));
      expect((await failure(client().get(secrets, at))).code).toBe('ConnectionFailed');
      expect(pauses).toEqual([]);
    });
  });

  describe('deadlines', () => {
    test('a cluster that never answered gets no retry, and its queue fails with it', async () => {
      const { client, sockets, pauses } = await standIn(hang);
      const api = client({}, impatient);
      const errors = await Promise.all(times(3 * atOnce, () => failure(api.get(secrets, at))));
      expect(errors.map(({ code }) => code)).toEqual(times(3 * atOnce, () => 'Timeout'));
      expect(sockets).toHaveLength(needed(atOnce));
      expect(pauses).toEqual([]);
    });

    test('a cluster that has answered gets one retry, and a body that trickles is cut off', async () => {
      const trickle: s.Handler = (response) => {
        const timer = setInterval(() => response.write(' '), 50);
        response.on('close', () => clearInterval(timer));
      };
      const { client, requests } = await standIn(inTurn(ok, trickle));
      const api = client({}, impatient);
      await api.get(secrets, at);
      expect((await failure(api.get(secrets, at))).code).toBe('Timeout');
      expect(requests).toHaveLength(3);
    });

    test('time in the queue does not count', async () => {
      const { client, pauses } = await standIn((r) => setTimeout(ok, 200, r));
      const api = client({}, impatient);
      expect(await Promise.all(times(10 * atOnce, () => api.get(secrets, at)))).toHaveLength(
        10 * atOnce,
      );
      expect(pauses).toEqual([]);
    });

    test('a proxy that never opens the tunnel times out', async () => {
      const { client } = await standIn();
      const proxyUrl = `http://127.0.0.1:${(await s.listen(createTcpServer())).port}`;
      const api = client({ proxyUrl }, { requestTimeout: 100 });
      expect((await failure(api.get(secrets, at))).code).toBe('Timeout');
    });

    test('a signal ends requests under way and in the queue', async () => {
      const { client, requests } = await standIn(hang);
      const controller = new AbortController();
      const api = client({}, { signal: controller.signal });
      const errors = Promise.all(times(atOnce + 4, () => failure(api.get(secrets, at))));
      await vi.waitUntil(() => requests.length === atOnce, 30_000);
      controller.abort();
      expect((await errors).map(({ code }) => code)).toEqual(times(atOnce + 4, () => 'Cancelled'));
      expect(requests).toHaveLength(atOnce);
    });
  });
});
