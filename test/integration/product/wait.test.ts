import { join } from 'node:path';
import { expect } from 'vitest';
import { runCli } from '../../support/cli.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { useSharedCluster } from '../../support/scenario.js';
import { mount } from '../../support/cluster/volume.js';

const { test, plane } = await useSharedCluster();

test.concurrent('a certificate is ready in the middle of a CA rotation', async ({ scenario }) => {
  const { cli } = await scenario({ settings: { propagationDelay: '1h' } });
  await cli.succeed('rotate shop --ca');

  expect((await cli.succeed('wait shop')).result?.state).toBe('Rotating');
});

test.concurrent(
  'at the timeout it names what is lacking, having written nothing',
  async ({ scenario }) => {
    const { shop, cli, writesDuring } = await scenario();
    await shop.setBundles('', ['mutating']);

    const writes = await writesDuring(async () => {
      const { code, stdout, stderr } = await runCli(['wait', 'shop', '--timeout', '10s'], cli);
      expect(code).toBe(1);
      expect(stdout).toMatch(/main +shop +Broken +CABundleMismatch/);
      expect(stderr).toContain('error: not ready after 10s: shop in main (CABundleMismatch)');
    });
    expect(writes).toEqual([]);
  },
);

test.concurrent('it outlasts an outage and a missing namespace', async ({ scenario, proxy }) => {
  let down = true;
  let refusals = 0;
  let sawNamespace = false;
  const access = await proxy({
    before: () => (down ? (refusals++, 503) : undefined),
    after: ({ path }) => void (sawNamespace ||= path.includes('/namespaces/late')),
  });
  const certificates = [{ name: 'shop', secret: 'late/tls', service: 'late/webhook' }];
  const waiter = await createOperator(plane.folder, { main: access }, { certificates });
  const waiting = waiter.run('wait shop');
  await eventually('its retries are used up', () => refusals > 60);
  down = false;
  await eventually('it has looked for the namespace', () => sawNamespace);

  const { cli } = await scenario({ namespace: 'late', secret: 'absent' });
  await cli.succeed('reconcile');

  const { code, result, stderr } = await waiting;
  // The pod may be the very one that waits.
  expect({ code, reason: result?.reason }).toEqual({ code: 0, reason: 'Starting' });
  expect(stderr).toContain('(ServerError)');
});

test.concurrent(
  'one cluster that hangs fails the wait, at its timeout',
  async ({ scenario, proxy }) => {
    const { shop } = await scenario();
    const clusters = { good: plane.product, hung: await proxy({ before: () => 'hang' }) };
    const settings = { certificates: [shop.certificate], requestTimeout: '10m' };
    const cli = await createOperator(plane.folder, clusters, settings);

    const { code, results } = await cli.run('wait shop --timeout 10s');

    expect(code).toBe(1);
    expect(results).toMatchObject([
      { cluster: 'hung', state: 'Unreachable', reason: 'Timeout' },
      { cluster: 'good' },
    ]);
    await cli.succeed('wait shop --cluster good');
    expect(await cli.attempt('wait shop --cert-dir certs')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('one cluster, and 2 have it'),
    });
  },
);

test.concurrent('--cert-dir waits for kubelet to swap in the new pair', async ({ scenario }) => {
  const { shop, cli } = await scenario({ secret: 'absent' });
  await cli.succeed('reconcile');
  await mount(join(cli.folder, 'certs'), await shop.data());
  await cli.succeed('rotate shop');

  const stale = await cli.run('wait shop --cert-dir certs --timeout 10s');
  expect(stale).toMatchObject({ code: 1, result: { reason: 'NotMounted' } });

  const { cert, key } = await shop.stored();
  await mount(join(cli.folder, 'certs'), { 'server.pem': cert, 'server.key': key });
  await cli.succeed('wait shop --cert-dir certs');
});

test.concurrent('bad usage is refused at once', async ({ scenario }) => {
  const { cli } = await scenario();
  for (const [command, complaint] of Object.entries({
    'wait shpo': 'no certificate is named "shpo"',
    'wait shop --timeout 30': '30 has no unit',
    'wait shop --timeout 0s': 'must be above 0',
    'wait shop --timeout 30d': 'at most 24 days',
    'wait shop --cert-dir=': 'is empty',
  })) {
    const stderr = expect.stringContaining(complaint);
    expect(await cli.attempt(command)).toMatchObject({ code: 2, stderr });
  }
});
