import { expect, onTestFinished } from 'vitest';
import { isWrite } from '../../support/cluster/audit.js';
import type { Access } from '../../support/cluster/client.js';
import { relay } from '../../support/cluster/relay.js';
import { createOperator, type Outcome } from '../../support/operator.js';
import { useCluster } from '../../support/scenario.js';
import { install } from '../../support/webhook/install.js';

const { plane, test } = await useCluster();

/** A product that has no certificate yet, a bundle of its CAs, and a rule for approvals. */
async function everyJob(access: Access) {
  const shop = await install(plane, { secret: 'empty' });
  onTestFinished(shop.remove);
  const clients = `${shop.namespace}-clients`;
  await plane.admin.create('/api/v1/namespaces', { metadata: { name: clients } });
  const namespaceSelector = `kubernetes.io/metadata.name=${clients}`;
  return createOperator(
    plane.folder,
    { main: access },
    {
      certificates: [shop.certificate],
      trustBundles: [
        {
          name: 'clients',
          sources: [{ certificate: 'shop' }],
          target: { configMap: shop.namespace, key: 'ca.crt', namespaceSelector },
        },
      ],
      csrApprovals: [{ name: 'kubelets', preset: 'kubelet-serving' }],
    },
  );
}

const written = ({ results }: Outcome) =>
  new Set(results.flatMap(({ actions }) => actions.map(({ verb, object }) => `${verb} ${object}`)));

test('a plan foretells what one job writes because of another, and writes nothing', async () => {
  const cli = await everyJob(await plane.certificateUser('planner'));

  const plan = await cli.run('plan');
  expect(written(await cli.run('status'))).toEqual(new Set());
  expect((await plane.requests('planner')).filter(isWrite)).toEqual([]);

  expect([...written(plan)]).toContainEqual(expect.stringMatching(/^create ConfigMap/));
  expect(written(plan)).toEqual(written(await cli.succeed('reconcile')));
});

test("a cluster's jobs share one connection", async () => {
  const link = await relay(plane.product);
  onTestFinished(link.close);
  const cli = await everyJob(link.access);
  await cli.settle();
  const before = link.connections.made;

  const { results } = await cli.succeed('reconcile');

  expect(results.map(({ kind }) => kind).sort()).toEqual(['Certificate', 'TrustBundle']);
  expect(link.connections.made - before).toBe(1);
});
