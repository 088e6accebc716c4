import { afterAll, expect } from 'vitest';
import { isWrite } from '../../support/cluster/audit.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { confinedUser } from '../../support/cluster/rbac.js';
import { eventually } from '../../support/eventually.js';
import { createOperator } from '../../support/operator.js';
import { trusts } from '../../support/pki.js';
import { expectNewPodToWork, useCluster } from '../../support/scenario.js';
import { install } from '../../support/webhook/install.js';

const [{ plane: east, test }, west] = await Promise.all([useCluster(), startControlPlane()]);
afterAll(() => west.stop());

async function installInBoth(namespace: string) {
  const shops = await Promise.all(
    [east, west].map((plane) => install(plane, { namespace, secret: 'empty' })),
  );
  const settings = { certificates: [shops[0].certificate] };
  const users = await Promise.all([east, west].map((plane) => confinedUser(plane, namespace)));
  const cli = await createOperator(
    east.folder,
    { east: users[0].access, west: users[1].access },
    settings,
    (folder) => Promise.all(users.map(({ grant }) => grant(folder))),
  );
  return {
    shops,
    cli,
    remove: () => Promise.all(shops.map((shop) => shop.remove())).then(() => undefined),
  };
}

test('each cluster gets its own CA, and a run that finds nothing new writes nothing', async ({
  onTestFinished,
}) => {
  const { shops, cli, remove } = await installInBoth('twice');
  onTestFinished(remove);

  await cli.succeed('reconcile');
  await Promise.all(shops.map(expectNewPodToWork));
  expect(trusts(await shops[0].bundle('validating'), (await shops[1].stored()).cert)).toBe(false);

  // This one notes the new pods.
  const { results } = await cli.succeed('reconcile');
  expect(results.map(({ state }) => state)).toEqual(['Healthy', 'Healthy']);

  const before = await Promise.all([east.requests('twice'), west.requests('twice')]);
  await cli.succeed('reconcile');
  for (const [index, plane] of [east, west].entries()) {
    const second = (await plane.requests('twice')).slice(before[index].length);
    expect(before[index].some(isWrite)).toBe(true);
    expect(second.length).toBeGreaterThan(0);
    expect(second.filter(isWrite)).toEqual([]);
    expect(second).not.toContainEqual(
      expect.objectContaining({ verb: 'list', resource: 'secrets' }),
    );
  }
});

test('a cluster that is down fails alone, and is put right when it is back', async ({
  onTestFinished,
}) => {
  const { shops, cli, remove } = await installInBoth('outage');
  onTestFinished(remove);

  await west.restart(async () => {
    expect(await cli.run('reconcile')).toMatchObject({
      code: 1,
      results: expect.arrayContaining([
        expect.objectContaining({ cluster: 'east', reason: 'Starting' }),
        expect.objectContaining({ cluster: 'west', state: 'Unreachable' }),
      ]),
    });
  });

  expect((await cli.succeed('reconcile --cluster w*')).results).toMatchObject([
    { cluster: 'west', reason: 'Starting' },
  ]);
  await Promise.all(shops.map(expectNewPodToWork));
  expect((await cli.succeed('status')).results).toMatchObject([
    { state: 'Healthy' },
    { state: 'Healthy' },
  ]);
});

test('slow, forbidden and unauthorized clusters neither hold back nor fail a good one', async ({
  scenario,
  proxy,
}) => {
  const { shop } = await scenario({ secret: 'empty' });
  const good = await confinedUser(east, 'among-bad');
  const clusters = {
    'a-slow': await proxy({ before: () => 'hang' }),
    'b-forbidden': await west.limitedUser('nobody', []),
    'c-unauthorized': { ...west.product, credentials: { token: 'revoked-token' } },
    good: good.access,
  };
  const cli = await createOperator(
    east.folder,
    clusters,
    {
      certificates: [shop.certificate],
      requestTimeout: '10s',
    },
    good.grant,
  );

  const { code, results, stdout, stderr } = await cli.run('reconcile');

  expect(code).toBe(1);
  expect(Object.fromEntries(results.map((result) => [result.cluster, result]))).toMatchObject({
    'a-slow': { state: 'Unreachable', reason: 'Timeout' },
    'b-forbidden': {
      reason: 'Forbidden',
      message: expect.stringMatching(/(get|list)\b.*(secrets|webhookconfigurations)/),
    },
    'c-unauthorized': { state: 'Unreachable', reason: 'Unauthorized' },
    good: { state: 'Unknown', reason: 'Starting' },
  });
  expect(stdout + stderr).not.toContain('revoked-token');
  await expectNewPodToWork(shop);
});

test('a good cluster is finished while one before it has yet to answer', async ({
  scenario,
  proxy,
}) => {
  const { shop } = await scenario({ secret: 'empty' });
  const good = await confinedUser(east, 'behind-blocked');
  const waiting = await proxy({
    async before() {
      await eventually('the good cluster has its leaf', async () => (await shop.stored()).cert);
      return 401;
    },
  });
  const cli = await createOperator(
    east.folder,
    { blocked: waiting, good: good.access },
    { certificates: [shop.certificate] },
    good.grant,
  );

  const { results } = await cli.run('reconcile');

  expect(results.map(({ reason }) => reason).sort()).toEqual(['Starting', 'Unauthorized']);
});
