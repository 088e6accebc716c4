import { createServer } from 'node:https';
import { expect, type TestContext } from 'vitest';
import { encode } from '../../support/cluster/client.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { listen } from '../../support/programs/processes.js';
import { useCluster } from '../../support/scenario.js';
import { VALIDATING } from '../../support/webhook/callers.js';
import { install } from '../../support/webhook/install.js';
import { webhookEntry } from '../../support/webhook/targets.js';

const { plane, admin, test } = await useCluster();

/** Two certificates that are due, and somebody else's webhook that hangs on the Secrets of one. */
async function fleet(onTestFinished: TestContext['onTestFinished'], settings: object) {
  const due = { leaf: { days: [-360, 5] }, targets: ['validating'] } as const;
  const [held, free] = await Promise.all([install(plane, due), install(plane, due)]);
  const certificates = [
    { ...held.certificate, name: 'held' },
    { ...free.certificate, name: 'free' },
  ];
  // With the default timeout, which the webhook outlasts.
  const config = { certificates, requestTimeout: undefined };
  const cli = await createOperator(plane.folder, { main: plane.product }, config);

  let [hangs, calls] = [false, 0];
  const server = createServer(plane.serving, (_, response) => {
    calls++;
    if (!hangs) response.destroy();
  });
  const clientConfig = {
    url: `https://127.0.0.1:${await listen(server)}/`,
    caBundle: encode(plane.ca.cert),
  };
  const entry = webhookEntry('hangs.example.com', held.namespace, clientConfig, 'secrets');
  await admin.create(VALIDATING, {
    metadata: { name: `hangs-${held.namespace}` },
    webhooks: [{ ...entry, ...settings }],
  });
  onTestFinished(async () => {
    server.close().closeAllConnections();
    await Promise.all([held.remove(), free.remove()]);
  });
  await eventually('the webhook is called', async () => {
    const secrets = `/api/v1/namespaces/${held.namespace}/secrets?dryRun=All`;
    await admin.send('POST', secrets, { metadata: { name: 'probe' } });
    return calls > 0;
  });
  [hangs, calls] = [true, 0];

  async function reconcile() {
    const { results } = await cli.run('reconcile');
    return Object.fromEntries(results.map((result) => [result.name, result]));
  }
  const renewed = () =>
    Promise.all(
      [held, free].map(async (each) => (await each.stored()).cert !== each.original.leaf.cert),
    );
  return { cli, reconcile, renewed, calls: () => calls };
}

test.concurrent(
  'a renewal outlasts a webhook that hangs and is ignored',
  async ({ onTestFinished }) => {
    const { cli, reconcile, renewed, calls } = await fleet(onTestFinished, {
      failurePolicy: 'Ignore',
      timeoutSeconds: 12,
    });
    const staged = await reconcile();
    expect([staged.held?.state, staged.free?.state]).toEqual(['Rotating', 'Rotating']);
    cli.advance();
    await reconcile();
    expect(await renewed()).toEqual([true, true]);
    expect(calls()).toBeGreaterThan(1);
  },
);

test.concurrent(
  'one that fails closed costs its own certificate one attempt',
  async ({ onTestFinished }) => {
    const { cli, reconcile, renewed, calls } = await fleet(onTestFinished, { timeoutSeconds: 30 });
    const { held, free } = await reconcile();
    expect(held).toMatchObject({
      state: 'Broken',
      reason: 'WriteRejected',
      message: expect.stringContaining('failed calling webhook "hangs.example.com"'),
    });
    expect([free?.state, calls()]).toEqual(['Rotating', 1]);
    cli.advance();
    await reconcile();
    expect(await renewed()).toEqual([false, true]);
  },
);
