import { writeFileSync } from 'node:fs';
import { constants, type Http2ServerResponse } from 'node:http2';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import type { Connection } from '../../../lib/kube/client.js';
import { createSockets } from '../../../lib/kube/transport/pool.js';
import { makeLeaf } from '../../support/pki.js';
import * as s from './stand-in.js';

const { at, secrets, object, inTurn, ok, hang } = s;
const streamOf = (response: unknown) => (response as Http2ServerResponse).stream;
/** Keeps a watch open, and answers anything else. */
const watchable: s.Handler = (response, { url }) =>
  url.includes('watch=true') ? response.write('\n') : ok(response);

function shared() {
  const sockets = createSockets();
  onTestFinished(() => sockets.close());
  return { sockets };
}

/** Resolves once the watch is open. */
async function watch(api: Connection) {
  let onEnd!: (error?: { code: string }) => void;
  const ended = new Promise<{ code?: string }>((resolve) => {
    onEnd = (error) => resolve(error ?? {});
  });
  let pinged: boolean | undefined;
  await api.watch(secrets, {
    since: '1',
    lasts: 3_600_000,
    onOpen: (isPinged) => (pinged = isPinged),
    onEnd,
    onVersion() {},
    onChange() {},
  });
  return { pinged, ended };
}

/** A relay that can start to lose all that its present connections carry, as a NAT that forgets them. */
async function lossyRelay(port: number) {
  const pairs: [Socket, Socket][] = [];
  const relay = await s.listen(
    createServer((near) => {
      const far = connect(port, '127.0.0.1').on('error', hang);
      near.on('error', hang).pipe(far).pipe(near);
      pairs.push([near, far]);
    }),
  );
  return {
    server: `https://127.0.0.1:${relay.port}`,
    forget: () => pairs.flat().forEach((socket) => socket.unpipe()),
  };
}

test('watches and requests share one connection, which outlasts each of them', async () => {
  const { client, sockets } = await s.standIn(watchable, {});
  const options = shared();
  const watcher = client({}, options);
  expect((await watch(watcher)).pinged).toBe(true);
  await Promise.all([watch(client({}, options)), client({}, options).get(secrets, at)]);
  watcher.close();
  expect(await client({}, options).get(secrets, at)).toEqual(object);
  expect(sockets).toHaveLength(1);
});

test("watches that use up the server's streams hold up no request", async () => {
  const { client, sockets } = await s.standIn(watchable, { settings: { maxConcurrentStreams: 2 } });
  const options = shared();
  for (let count = 0; count < 4; count++) await watch(client({}, options));
  expect(await client({}, options).get(secrets, at)).toEqual(object);
  expect(sockets).toHaveLength(3);
});

test('requests beyond a limit that was not known yet are made again', async () => {
  const { client } = await s.standIn(ok, { settings: { maxConcurrentStreams: 2 } });
  const api = client();
  const replies = await Promise.all(Array.from({ length: 14 }, () => api.get(secrets, at)));
  expect(replies).toEqual(Array(14).fill(object));
});

test('after a GOAWAY, what was begun is finished and the rest takes a new connection', async () => {
  const goAway: s.Handler = (response) => {
    streamOf(response).session!.goaway();
    setTimeout(ok, 50, response);
  };
  const { client, sockets, pauses } = await s.standIn(inTurn(goAway, ok), {});
  const api = client();
  expect([await api.get(secrets, at), await api.get(secrets, at)]).toEqual([object, object]);
  expect([sockets.length, pauses]).toEqual([2, []]);
});

test.each([
  [
    'refused',
    (r: unknown) => streamOf(r).on('error', hang).close(constants.NGHTTP2_REFUSED_STREAM),
  ],
  ['lost with its connection', (r: unknown) => streamOf(r).session!.destroy()],
])('a stream that is %s is asked for again', async (_, fault) => {
  const { client, requests } = await s.standIn(inTurn(fault, ok), {});
  expect(await client().get(secrets, at)).toEqual(object);
  expect(requests).toHaveLength(2);
});

test('a reply that is cut off where it happens to parse is not believed', async () => {
  const { client, sockets } = await s.standIn(
    inTurn((r) => r.write('{"metadata":{"name":"cut"}}', () => sockets[0]!.destroy()), ok),
    {},
  );
  expect(await client().get(secrets, at)).toEqual(object);
});

test('a dead connection is noticed by its pings, long before its watch was to end', async () => {
  const { client, port } = await s.standIn(watchable, {});
  const { server, forget } = await lossyRelay(port);
  const { ended } = await watch(client({ server }, { requestTimeout: 1500 }));
  forget();
  expect((await ended).code).toBe('ConnectionFailed');
});

test('a request that meets a dead connection is made again on a new one', async () => {
  const { client, port } = await s.standIn(ok, {});
  const { server, forget } = await lossyRelay(port);
  const options = { ...shared(), requestTimeout: 1500 };
  await client({ server }, options).get(secrets, at);
  forget();
  expect(await client({ server }, options).get(secrets, at)).toEqual(object);
});

test('a client certificate that changes on disk is used at once, and an open watch goes on', async () => {
  const { client, requests, sockets } = await s.standIn(watchable, {});
  const folder = s.folderWith();
  const files = { cert: { file: join(folder, 'crt') }, key: { file: join(folder, 'key') } };
  const options = shared();
  async function signInAs(name: string) {
    const pair = await makeLeaf(s.ca, { subject: `CN=${name}`, usage: 'clientAuth' });
    writeFileSync(files.cert.file, pair.cert);
    writeFileSync(files.key.file, pair.key);
  }
  const onEnd = vi.fn();

  await signInAs('old');
  void (await watch(client({ client: files }, options))).ended.then(onEnd);
  await client({ client: files }, options).get(secrets, at);
  await signInAs('new');
  await client({ client: files }, options).get(secrets, at);

  expect(requests.map(({ peer }) => peer)).toEqual(['old', 'old', 'new']);
  expect([sockets.length, onEnd.mock.calls]).toEqual([2, []]);
});

test('a connection that only watches reads its certificate files for each watch', async () => {
  const { client, requests } = await s.standIn(watchable, {});
  const folder = s.folderWith();
  const files = { cert: { file: join(folder, 'crt') }, key: { file: join(folder, 'key') } };
  const api = client({ client: files });
  for (const name of ['old', 'new']) {
    const pair = await makeLeaf(s.ca, { subject: `CN=${name}`, usage: 'clientAuth' });
    writeFileSync(files.cert.file, pair.cert);
    writeFileSync(files.key.file, pair.key);
    await watch(api);
  }
  expect(requests.map(({ peer }) => peer)).toEqual(['old', 'new']);
});

test('open watches use up no turn of the requests on their connection', async () => {
  const { client, sockets } = await s.standIn(watchable, {});
  const api = client();
  await Promise.all(Array.from({ length: 70 }, () => watch(api)));
  expect(await api.get(secrets, at)).toEqual(object);
  expect(sockets).toHaveLength(1);
});
