import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { createServer as createTlsServer } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { servedChain } from '../../../lib/servers/handshake.js';
import { readCertificates } from '../../../lib/pki/certificate.js';
import { makeCa, makeLeaf } from '../../support/pki.js';
import { listen } from '../../support/programs/processes.js';

test('reads the whole chain under the given name, and sends no data', async () => {
  const ca = await makeCa({ subject: 'CN=issuer' });
  const leaf = await makeLeaf(ca, { names: ['a.b.svc'] });
  const names: string[] = [];
  const received: Buffer[] = [];
  const server = createTlsServer(
    {
      key: leaf.key,
      cert: `${leaf.cert}\n${ca.cert}`,
      SNICallback: (name, done) => (names.push(name), done(null)),
    },
    (socket) =>
      socket.on('data', (bytes: Buffer) => received.push(bytes)).on('error', () => undefined),
  );

  const chain = await servedChain(connect(await listen(server), '127.0.0.1'), 'a.b.svc', 30_000);
  await once(server.close(), 'close');

  expect(chain.map(({ der }) => der)).toEqual(
    [leaf, ca].map(({ cert }) => readCertificates(cert)[0]?.der),
  );
  expect(names).toEqual(['a.b.svc']);
  expect(received).toEqual([]);
});

test('gives up on a silent server, and hangs up', async () => {
  const server = createServer((socket) => void buffer(socket).catch(() => undefined));
  onTestFinished(() => void server.close());
  const stream = connect(await listen(server), '127.0.0.1');

  await expect(servedChain(stream, 'a.b.svc', 50)).rejects.toThrow('no handshake within');
  expect(stream.destroyed).toBe(true);
});

test('a closed port fails with its cause', async () => {
  const server = createServer();
  const port = await listen(server);
  await once(server.close(), 'close');

  await expect(servedChain(connect(port, '127.0.0.1'), 'a.b.svc', 30_000)).rejects.toThrow(
    'ECONNREFUSED',
  );
});
