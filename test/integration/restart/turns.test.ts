import { afterAll, expect } from 'vitest';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { confinedUser } from '../../support/cluster/rbac.js';
import { createOperator, type Outcome } from '../../support/operator.js';
import { DAY } from '../../support/pki.js';
import { verdictOf } from '../../support/runs.js';
import { useSharedCluster } from '../../support/scenario.js';
import {
  deployShop,
  DUE,
  operatorOf,
  PAST_RELOAD,
  restartedBy,
} from '../../support/webhook/deployment.js';

const [{ plane, test }, other] = await Promise.all([useSharedCluster(), startControlPlane()]);
afterAll(() => other.stop());

/** In the order of the clusters' names. */
const verdictsOf = ({ results }: Outcome) =>
  results
    .toSorted((a, b) => a.cluster.localeCompare(b.cluster))
    .map(({ state, reason }) => `${state} ${reason}`);

test.concurrent(
  'one workload of a cluster is restarted at a time, across namespaces and runs',
  async ({ onTestFinished }) => {
    const deploy = () => deployShop(plane, onTestFinished, { leaf: DUE, intake: 'subPath' });
    const shops = [await deploy(), await deploy()];
    const certificates = shops.map((shop) => ({ ...shop.certificate, name: shop.namespace }));
    const cli = await operatorOf(plane, shops[0], {}, { certificates });

    const restarted = restartedBy(await cli.succeed('reconcile'));
    expect(restarted).toHaveLength(1);
    const [first, second] = restarted[0].includes(shops[0].namespace) ? shops : shops.toReversed();
    // Before its controller has noticed, and while the old pod is still there.
    for (const meanwhile of [() => {}, () => first.web.report({ replicas: 2 })]) {
      await meanwhile();
      const waiting = await cli.succeed('reconcile');
      expect(restartedBy(waiting)).toEqual([]);
      expect(waiting.results.find(({ name }) => name === second.namespace)).toMatchObject({
        reason: 'RestartPending',
        message: expect.stringContaining(`It is restarted after ${restarted[0]}.`),
      });
    }
    expect(restartedBy(await cli.succeed(`rotate ${second.namespace}`))).toEqual([]);

    await first.web.roll();
    expect(restartedBy(await cli.succeed('reconcile'))).toEqual([
      `Deployment/${second.namespace}/web`,
    ]);
    await second.web.roll();
    expect(verdictsOf(await cli.succeed('reconcile'))).toEqual(['Healthy Valid', 'Healthy Valid']);
  },
);

test.concurrent('a freeze defers a restart until it is urgent', async ({ onTestFinished }) => {
  const shop = await deployShop(plane, onTestFinished, { leaf: { days: [-10, 30] } });
  const cli = await operatorOf(plane, shop, {}, { rollout: { freezeUntil: '2999-01-01' } });
  await cli.succeed('rotate shop');
  for (const wait of [PAST_RELOAD, 27 * DAY]) {
    cli.advance(wait);
    const frozen = await cli.succeed('reconcile');
    expect([verdictOf(frozen), await shop.web.changes()]).toEqual(['Due RolloutDeferred', 0]);
    expect(frozen.result?.message).toMatch(/2999-01-01.* it is urgent/s);
  }
  cli.advance(2 * DAY);
  expect(restartedBy(await cli.succeed('reconcile'))).toHaveLength(1);
});

test.concurrent('a canary whose pods lag holds the next wave', async ({ onTestFinished }) => {
  const canary = await deployShop(plane, onTestFinished, { leaf: DUE });
  const { namespace } = canary;
  const prod = await deployShop(other, onTestFinished, { leaf: DUE, namespace });
  const users = [await confinedUser(plane, namespace), await confinedUser(other, namespace)];
  const cli = await createOperator(
    plane.folder,
    { canary: users[0].access, prod: users[1].access },
    {
      clusters: ['canary', 'prod'].map((env) => ({
        kubeconfig: './kubeconfig',
        contexts: [env],
        labels: { env },
      })),
      rollout: { waves: ['env=canary'] },
      certificates: [canary.certificate],
    },
    (folder) => Promise.all(users.map(({ grant }) => grant(folder))),
  );

  for (const [wait, reason] of [
    [0, 'AwaitingReload'],
    [0, 'AwaitingReload'],
    [PAST_RELOAD, 'RestartPending'],
    [0, 'RestartPending'],
  ] as const) {
    cli.advance(wait);
    expect(verdictsOf(await cli.succeed('reconcile'))).toEqual([
      `Rotating ${reason}`,
      'Due RolloutDeferred',
    ]);
  }
  expect([await canary.web.changes(), await prod.stored()]).toEqual([1, prod.leaf.cert]);

  await canary.web.roll();
  expect(verdictsOf(await cli.succeed('reconcile'))[0]).toBe('Healthy Valid');
  expect(await prod.stored()).not.toBe(prod.leaf.cert);
});
