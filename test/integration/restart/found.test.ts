import { expect } from 'vitest';
import { createTeam, INJECT, installCrds } from '../../support/cert-manager.js';
import { createEstate } from '../../support/discovery.js';
import { verdictOf } from '../../support/runs.js';
import { useSharedCluster } from '../../support/scenario.js';
import {
  deployShop,
  DUE,
  PAST_RELOAD,
  restartedBy,
  runDeployment,
} from '../../support/webhook/deployment.js';
import { runReplicas } from '../../support/webhook/replicas.js';
import { verdictIn } from '../../support/webhook/verdicts.js';

// These run one by one: whoever searches the whole cluster waits for any rollout in it.
const { plane, test } = await useSharedCluster();

test.for(['subPath', 'env'] as const)(
  'discovery renews the leaf of a server that has it by %s, and restarts it at once',
  async (intake, { onTestFinished }) => {
    const { cli, tenant } = await createEstate(plane, onTestFinished, { mode: 'manage' });
    const { namespace } = await tenant('shop');
    const shop = await deployShop(plane, onTestFinished, { namespace, intake, leaf: DUE });

    expect(restartedBy(await cli.succeed('reconcile'))).toEqual([`Deployment/${namespace}/web`]);
    await shop.web.roll();
    expect(verdictOf(await cli.succeed('reconcile'))).toBe('Healthy Valid');
    expect([await shop.web.changes(), shop.web.serving()]).toEqual([1, await shop.stored()]);
    expect(await shop.stored()).not.toBe(shop.leaf.cert);
  },
);

test("the pods of a cert-manager Certificate's Secret are restarted", async ({
  onTestFinished,
}) => {
  await installCrds(plane);
  const team = await createTeam(plane, onTestFinished);
  const { cli, namespace } = team;
  await team.issuer('self');
  await team.certificate('web', { secretName: 'tls' });
  const annotations = { [INJECT]: `${namespace}/web` };
  const server = await runReplicas(plane, namespace, { count: 0, annotations });
  onTestFinished(server.stop);
  const issued = await cli.run('reconcile');
  const { name } = issued.results.find(({ kind }) => kind === 'Certificate')!;
  const web = await runDeployment(plane, server);
  expect(verdictIn(await cli.succeed('reconcile'), name)).toBe('Healthy Valid');

  await cli.succeed(`rotate ${name}`);
  cli.advance(PAST_RELOAD);
  expect(restartedBy(await cli.succeed('reconcile'))).toEqual([`Deployment/${namespace}/web`]);
  expect(await team.ready('web')).toBe('True');
  await web.roll();
  expect(verdictIn(await cli.succeed('reconcile'), name)).toBe('Healthy Valid');
  expect([await web.changes(), web.serving()]).toEqual([1, (await team.stored('tls')).cert]);
});
