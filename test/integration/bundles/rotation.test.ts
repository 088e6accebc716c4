import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'node:tls';
import { afterAll, expect, test } from 'vitest';
import type { Access } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { startProxy } from '../../support/cluster/proxy.js';
import { createOperator } from '../../support/operator.js';
import { fingerprints, trusts } from '../../support/pki.js';
import { install } from '../../support/webhook/install.js';

const [home, away] = await Promise.all([startControlPlane(), startControlPlane()]);
afterAll(() => Promise.all([home.stop(), away.stop()]));

/** A server in one cluster, and a bundle with its CAs in a namespace of the other. */
async function fleet(name: string, settings: object, awayAccess: Access = away.product) {
  const shop = await install(home, { secret: 'empty', lag: 0 });
  await away.admin.create('/api/v1/namespaces', { metadata: { name, labels: { client: name } } });
  const cli = await createOperator(
    home.folder,
    { home: home.product, away: awayAccess },
    {
      certificates: [{ ...shop.certificate, ca: { nameConstraints: true }, ...settings }],
      trustBundles: [
        {
          name,
          sources: [{ certificate: 'shop', clusterSelector: '!nowhere' }],
          target: { configMap: name, key: 'ca.crt', namespaceSelector: `client=${name}` },
        },
      ],
    },
  );
  const bundle = async (): Promise<string> =>
    (await away.admin.get(`/api/v1/namespaces/${name}/configmaps/${name}`)).data['ca.crt'];
  await cli.succeed('reconcile');
  await shop.untilReloaded();
  return { shop, cli, bundle };
}

test('a TLS client that trusts only the bundle, and sees it late, never fails through a CA rotation', async () => {
  const { shop, cli, bundle } = await fleet('client', { propagationDelay: '6s' });
  const first = await bundle();
  async function handshake(ca: string) {
    const socket = connect({
      host: '127.0.0.1',
      port: shop.pod.port,
      servername: shop.dnsName,
      ca,
    });
    await once(socket, 'secureConnect').finally(() => socket.destroy());
  }
  const failures: string[] = [];
  let [mounted, calls, calling] = [first, 0, true];
  const volume = (async () => {
    while (calling) mounted = await sleep(1000, await bundle());
  })();
  const client = (async () => {
    for (; calling; calls++)
      await sleep(20, await handshake(mounted).catch((error) => failures.push(String(error))));
  })();

  try {
    await cli.succeed('rotate shop --ca --wait');
    await shop.untilReloaded();
    await sleep(500);
  } finally {
    calling = false;
    await Promise.all([volume, client]);
  }

  expect([failures, calls > 20]).toEqual([[], true]);
  await expect(handshake(first)).rejects.toThrow();
  await shop.untilWorking();
  await cli.succeed('retire shop --force');
  expect(fingerprints(await bundle())).toHaveLength(1);
  await handshake(await bundle());
  await shop.remove();
});

test('the switch waits for a cluster whose bundle cannot be written, and then for the whole delay', async () => {
  let refusing = false;
  const proxy = await startProxy(away, {
    before: ({ mutates }) => (refusing && mutates ? 403 : undefined),
  });
  const { shop, cli, bundle } = await fleet('held', {}, proxy.access);
  const atHome = async (command: string) =>
    (await cli.run(command)).results.find(
      ({ cluster, kind }) => cluster === 'home' && kind === 'Certificate',
    );
  const { cert } = await shop.stored();

  refusing = true;
  await cli.run('rotate shop --ca');
  cli.advance();
  expect(await atHome('reconcile')).toMatchObject({
    reason: 'BundleNotSynced',
    message: expect.stringContaining('held in away'),
  });
  refusing = false;
  expect((await atHome('reconcile'))?.state).toBe('Rotating');
  expect((await shop.stored()).cert).toBe(cert);
  cli.advance();
  await atHome('reconcile');
  await shop.untilReloaded();
  expect((await atHome('status'))?.state).toBe('Healthy');

  const renewed = (await shop.stored()).cert;
  expect([renewed === cert, trusts(await bundle(), renewed), trusts(await bundle(), cert)]).toEqual(
    [false, true, true],
  );
  await Promise.all([shop.remove(), proxy.stop()]);
});
