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

test('reads a certificate that is sent beside the path, unless the path is enough', async () => {
  const [leaf, other] = [
    await makeLeaf(await makeCa(), { names: ['a.b.svc'] }),
    await makeCa({ subject: 'CN=other' }),
  ];
  const server = createTlsServer({ key: leaf.key, cert: `${leaf.cert}\n${other.cert}` });
  onTestFinished(() => void server.close());
  const port = await listen(server);

  expect(await servedChain(connect(port, '127.0.0.1'), 'a.b.svc', 30_000)).toHaveLength(2);
  expect(await servedChain(connect(port, '127.0.0.1'), 'a.b.svc', 30_000, () => true)).toHaveLength(
    1,
  );
});

test.for(['TLSv1.2', 'TLSv1.3'] as const)(
  'reads the chain of a %s server that demands a client certificate',
  async (maxVersion) => {
    const { key, cert } = await makeLeaf(await makeCa(), { names: ['a.b.svc'] });
    const server = createTlsServer({ key, cert, maxVersion, requestCert: true });
    onTestFinished(() => void server.close());

    const chain = await servedChain(connect(await listen(server), '127.0.0.1'), 'a.b.svc', 30_000);
    expect(chain.map(({ der }) => der)).toEqual([readCertificates(cert)[0]?.der]);
  },
);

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
