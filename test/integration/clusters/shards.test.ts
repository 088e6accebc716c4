import { afterAll, expect, onTestFinished, test } from 'vitest';
import { shardOf } from '../../../lib/clusters/selection.js';
import { runCli } from '../../support/cli.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { event, post, startSink } from '../../support/events.js';
import { createOperator, type Operator } from '../../support/operator.js';
import { fingerprints, trusts } from '../../support/pki.js';
import { startServe } from '../../support/serve.js';
import { install } from '../../support/webhook/install.js';

const [home, away] = await Promise.all([startControlPlane(), startControlPlane()]);
afterAll(() => Promise.all([home.stop(), away.stop()]));

const [HOME, AWAY, EMPTY] = [shardOf('home', 16), shardOf('away', 16), 15].map(
  (index) => `--shard ${index}/16`,
);
const PING = event({ type: 'dev.knative.sources.ping' });

/** A server in `home`, and a bundle with its CAs in a namespace of one of the two clusters. */
async function fleet(name: string, clients: typeof home, source: object, settings: object = {}) {
  const shop = await install(home, { secret: 'empty', lag: 0 });
  onTestFinished(shop.remove);
  await clients.admin.create('/api/v1/namespaces', { metadata: { name, labels: { name } } });
  const target = { configMap: name, key: 'ca.crt', namespaceSelector: `name=${name}` };
  const cli = await createOperator(
    home.folder,
    { home: home.product, away: away.product },
    {
      certificates: [{ ...shop.certificate, ca: { nameConstraints: true } }],
      trustBundles: [{ name, sources: [{ certificate: 'shop', ...source }], target }],
      ...settings,
    },
  );
  const bundle = async (): Promise<string> =>
    (await clients.admin.get(`/api/v1/namespaces/${name}/configmaps/${name}`)).data['ca.crt'];
  return { shop, cli, bundle };
}

async function serve({ folder }: Operator, shard: string) {
  const serving = await startServe(shard.split(' '), { folder });
  onTestFinished(async () => void (await serving.stop()));
  await serving.logged(/^swept/);
  const send = (sent: object) => fetch(serving.url, { method: 'POST', ...post(sent) });
  return { ...serving, send };
}

test('the shards together reconcile each cluster exactly once', async () => {
  const names = Array.from({ length: 12 }, (_, index) => `member-${index}`);
  const cli = await createOperator(
    home.folder,
    Object.fromEntries(names.map((name) => [name, home.product])),
    { certificates: [{ name: 'shop', secret: 'absent/tls', service: 'absent/hook' }] },
  );
  const runs = await Promise.all([0, 1, 2].map((i) => cli.succeed(`reconcile --shard ${i}/3`)));
  const parts = runs.map(({ results }) => results.map(({ cluster }) => cluster));
  expect(parts.flat().sort()).toEqual(names.toSorted());
  expect(parts).not.toContainEqual([]);
});

test('a CA is not used until another shard has put it in its bundle, and the delay has passed', async () => {
  const { shop, cli, bundle } = await fleet('spanning', away, { clusterSelector: '' });
  const reconcile = (shard: string) => cli.succeed(`reconcile ${shard}`);
  await reconcile(HOME);
  await shop.untilReloaded();
  await reconcile(AWAY);
  const { cert } = await shop.stored();
  expect(trusts(await bundle(), cert)).toBe(true);

  await cli.succeed(`rotate shop --ca ${HOME}`);
  cli.advance();
  expect((await reconcile(HOME)).result).toMatchObject({ cluster: 'home', state: 'Rotating' });
  expect(fingerprints(await bundle())).toHaveLength(1);

  await reconcile(AWAY);
  expect(fingerprints(await bundle())).toHaveLength(2);
  await reconcile(HOME);
  expect((await shop.stored()).cert).toBe(cert);

  cli.advance();
  await reconcile(HOME);
  const renewed = (await shop.stored()).cert;
  expect(renewed).not.toBe(cert);
  expect([trusts(await bundle(), renewed), trusts(await bundle(), cert)]).toEqual([true, true]);
});

test('a shard with no cluster has nothing to do', async () => {
  const { cli } = await fleet('empty', home, {});
  for (const command of ['reconcile', 'status', 'clusters', 'rotate shop'])
    expect(await cli.run(`${command} ${EMPTY}`)).toMatchObject({ code: 0, results: [] });
});

test("a shard handles an event about another's cluster, and reports only its own", async () => {
  const { shop, cli, bundle } = await fleet('events', home, {});
  const { url, send } = await serve(cli, AWAY);
  expect((await shop.stored()).cert).toBeFalsy();

  expect((await send(event({ cluster: 'home' }))).status).toBe(204);
  expect(trusts(await bundle(), (await shop.stored()).cert)).toBe(true);
  expect(await (await send(event())).text()).toContain('names no cluster');
  const ping = await send(PING);
  expect([ping.status, await ping.text()]).toEqual([422, expect.stringContaining('events.fanOut')]);

  const index = shardOf('away', 16);
  const read = async (path: string) => (await fetch(new URL(path, url))).text();
  const metrics = await read('/metrics');
  expect(metrics).toContain(`certrotor_shards{shard="${index}"} 16`);
  expect(metrics).toContain('cluster="away"');
  expect(metrics).not.toContain('cluster="home"');
  expect(await read('/status')).toContain(`the clusters outside shard ${index}/16`);
  const json = await fetch(new URL('/status', url), { headers: { accept: 'application/json' } });
  expect(json.headers.get('certrotor-shard')).toBe(`${index}/16`);
});

test("a shard's fan-out covers every shard", async () => {
  const sink = await startSink();
  const { cli } = await fleet('fan', home, {}, { events: { fanOut: true, sink: sink.url } });
  const { send } = await serve(cli, EMPTY);
  expect((await send(PING)).status).toBe(204);
  expect(sink.received.map(({ cluster }) => cluster).sort()).toEqual(['away', 'home']);
});

test('what a shard cannot do is refused, unless it is the only one', async () => {
  const certificates = [{ name: 'shop', secret: 'absent/tls', service: 'absent/hook' }];
  const settings = { certificates, rollout: { maxClusters: 1 } };
  const cli = await createOperator(home.folder, { home: home.product }, settings);
  async function expectRefusal(command: string, cause: string): Promise<void> {
    const exit = await runCli([...command.split(' '), '--shard', '0/2'], cli);
    expect(exit).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
  }

  for (const command of ['reconcile', 'plan', 'serve --port 0'])
    await expectRefusal(command, 'cannot be combined with "rollout"');
  for (const command of ['discover', 'manifests', 'wait shop'])
    await expectRefusal(command, 'does not take --shard');
  await cli.succeed('status --shard 0/2');
  await cli.succeed('reconcile --shard 0/1');

  await cli.configure({ certificates, schedule: 'off' });
  await expectRefusal('serve --port 0', 'cannot be combined with "schedule: off"');
});
