import { expect, onTestFinished } from 'vitest';
import { encode } from '../../support/cluster/client.js';
import { isWrite } from '../../support/cluster/audit.js';
import { startSink } from '../../support/events.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { install } from '../../support/webhook/install.js';
import { targetFor } from '../../support/webhook/targets.js';

const { test, plane, admin } = await useCluster();

test('a cluster is logged, counted, shown and published while another still hangs', async ({
  proxy,
}) => {
  const shop = await install(plane);
  onTestFinished(shop.remove);
  await shop.setBundles('', ['validating']);
  const cli = await createOperator(
    plane.folder,
    { healthy: plane.product, hanging: await proxy({ before: () => 'hang' }) },
    { certificates: [shop.certificate], requestTimeout: '10m', sweepTimeout: '20m' },
  );
  const sink = await startSink();
  const serve = await startServe([], { ...cli, env: { K_SINK: sink.url } });
  onTestFinished(serve.kill);

  await eventually('the repair is logged', () =>
    serve.logs.some(({ cluster, reason }) => cluster === 'healthy' && reason === 'TrustRepaired'),
  );
  const status = await fetch(`${serve.url}/status`, { headers: { accept: 'application/json' } });
  expect(await status.json()).toMatchObject({ results: [{ cluster: 'healthy', name: 'shop' }] });
  const metrics = await (await fetch(`${serve.url}/metrics`)).text();
  expect(metrics).toContain('certrotor_state{cluster="healthy"');
  expect(metrics).toContain('writes_total{kind="Certificate",reason="TrustRepaired"} 1\n');
  await eventually('it is published', () => sink.received.length);
  expect(sink.received).toMatchObject([{ type: 'certrotor.repaired', cluster: 'healthy' }]);

  expect(metrics).not.toContain('certrotor_sweep_results');
  expect(serve.matching(/^swept/)).toEqual([]);
});

test('six caBundles wiped in a row, under watch, cost six writes', async ({ scenario }) => {
  const { shop, cli, user } = await scenario({ targets: [] });
  const service = { namespace: shop.namespace, name: 'webhook', port: shop.pod.port };
  const { collection, pointer, manifest } = targetFor(
    'validating',
    service,
    encode(shop.original.ca.cert),
  );
  const names = [1, 2, 3, 4, 5, 6].map((index) => `${shop.namespace}-${index}`);
  for (const name of names) await admin.create(collection, { ...manifest, metadata: { name } });
  await cli.configure({ schedule: 'off', certificates: [shop.certificate] });
  await cli.settle();
  const serve = await startServe(['--watch'], cli);
  await serve.logged(/^swept/);
  const before = (await plane.requests(user)).length;

  const paths = names.map((name) => `${collection}/${name}`);
  for (const path of paths) await admin.patch(path, [{ op: 'remove', path: pointer }]);
  for (const path of paths)
    await eventually(
      'repair',
      async () => (await admin.get(path)).webhooks[0].clientConfig.caBundle,
    );
  expect(await serve.stop()).toBe(0);

  const written = (await plane.requests(user))
    .slice(before)
    .filter((request) => isWrite(request) && request.uri.startsWith(collection));
  expect(written.map(({ uri }) => uri.split('?')[0]).sort()).toEqual(paths);
  expect(serve.logs.filter(({ reason }) => reason === 'TrustRepaired')).toHaveLength(6);
});
