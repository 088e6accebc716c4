import { expect } from 'vitest';
import { isWrite } from '../../support/cluster/audit.js';
import type { Json } from '../../support/cluster/client.js';
import { killAfterWrite, type Faults } from '../../support/cluster/proxy.js';
import { confinedUser } from '../../support/cluster/rbac.js';
import { createOperator } from '../../support/operator.js';
import { DAY, makeLeaf } from '../../support/pki.js';
import { verdictOf } from '../../support/runs.js';
import { useSharedCluster } from '../../support/scenario.js';
import {
  deployShop,
  DUE,
  operatorOf,
  PAST_RELOAD,
  restartedBy,
  runDeployment,
} from '../../support/webhook/deployment.js';

const { plane, admin, test } = await useSharedCluster();
const POLICIES = [
  ['auto', 'auto'],
  ['a list', ['deployment/web']],
] as const;

/** A review only asks a question. */
async function writesBy(user: string): Promise<string[]> {
  return (await plane.requests(user))
    .filter((request) => isWrite(request) && request.resource !== 'selfsubjectaccessreviews')
    .map(({ verb, uri }) => `${verb} ${uri}`);
}

test.concurrent(
  'a pod that does not reload is restarted once, as plan foretells and an Event tells',
  async ({ onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished, { leaf: DUE });
    const cli = await operatorOf(plane, shop);
    const web = `Deployment/${shop.namespace}/web`;
    const renewed = await cli.succeed('reconcile');
    expect([verdictOf(renewed), restartedBy(renewed)]).toEqual(['Rotating AwaitingReload', []]);

    cli.advance(PAST_RELOAD);
    const before = await writesBy(cli.user);
    expect(restartedBy(await cli.succeed('plan'))).toEqual([web]);
    expect(verdictOf(await cli.succeed('status'))).toBe('Rotating RestartPending');
    expect(await writesBy(cli.user)).toEqual(before);

    const restarted = await cli.succeed('reconcile');
    expect(restartedBy(restarted)).toEqual([web]);
    expect(verdictOf(restarted)).toBe('Rotating RestartPending');
    expect(verdictOf(await cli.succeed('reconcile'))).toBe('Rotating RestartPending');
    await shop.web.roll();
    expect(verdictOf(await cli.succeed('reconcile'))).toBe('Healthy Valid');
    expect([await shop.web.changes(), shop.web.serving()]).toEqual([1, await shop.stored()]);
    const { items } = await admin.get(`${shop.base}/events`);
    expect(items.filter(({ reason }: Json) => reason === 'Restarted')).toMatchObject([
      { involvedObject: { kind: 'Secret', name: 'tls' }, message: expect.stringContaining(web) },
    ]);
  },
);

test.concurrent(
  'plan foretells the restart that follows a planned renewal, where the mount is a subPath',
  async ({ onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished, { leaf: DUE, intake: 'subPath' });
    const cli = await operatorOf(plane, shop);
    const planned = await cli.succeed('plan');
    expect(verdictOf(planned)).toBe('Due RenewalDue');
    expect(restartedBy(planned)).toEqual([`Deployment/${shop.namespace}/web`]);
    expect(await writesBy(cli.user)).toEqual([]);
    expect(restartedBy(await cli.succeed('reconcile'))).toEqual(restartedBy(planned));
  },
);

test.concurrent('a pod that reloads in time is never restarted', async ({ onTestFinished }) => {
  const shop = await deployShop(plane, onTestFinished, { leaf: DUE });
  const cli = await operatorOf(plane, shop);
  await cli.succeed('reconcile');
  await shop.web.reload();
  cli.advance(PAST_RELOAD);
  expect(verdictOf(await cli.succeed('reconcile'))).toBe('Healthy Valid');
  expect(await shop.web.changes()).toBe(0);
});

test.concurrent.for(POLICIES)(
  'under %s, a run that is killed after any write neither loses nor repeats a restart',
  async ([, restart], { onTestFinished, proxy }) => {
    const shop = await deployShop(plane, onTestFinished, { intake: 'subPath' });
    let faults: Faults = {};
    const via = await proxy({ after: (request) => faults.after?.(request) });
    const { access, grant } = await confinedUser(plane, shop.namespace, { token: true });
    const cli = await createOperator(
      plane.folder,
      { main: { ...via, credentials: access.credentials } },
      { certificates: [{ ...shop.certificate, restart }] },
      grant,
    );
    await cli.succeed('reconcile');

    const changesAtDeath = new Set<number>();
    for (let write = 1; ; write++) {
      const kill = new AbortController();
      faults = killAfterWrite(write, kill);
      await cli.run('rotate shop', kill.signal);
      faults = {};
      if (!kill.signal.aborted) break;
      changesAtDeath.add((await shop.web.changes()) - (write - 1));

      await cli.succeed('reconcile');
      await shop.web.roll();
      const verdict = verdictOf(await cli.succeed('reconcile'));
      expect([verdict, await shop.web.changes()], `write ${write}`).toEqual([
        'Healthy Valid',
        write,
      ]);
      expect(shop.web.serving()).toBe(await shop.stored());
    }
    expect([...changesAtDeath]).toEqual([0, 1]);
  },
);

test.concurrent.for(POLICIES)(
  "under %s, Flux's forced apply and Argo CD's replace cause no further restart",
  async ([, restart], { onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished, { intake: 'subPath' });
    const { web } = shop;
    const flux = () => admin.apply(web.path, 'kustomize-controller&force=true', web.manifest);
    const argo = async () =>
      expect((await admin.send('PUT', web.path, web.manifest)).status).toBe(200);
    const cli = await operatorOf(plane, shop, { restart });
    await flux();
    await cli.succeed('reconcile');
    expect(restartedBy(await cli.succeed('rotate shop'))).toHaveLength(1);

    for (const sync of [flux, argo, flux]) {
      await sync();
      await web.roll();
      const outcome = await cli.succeed('reconcile');
      expect([verdictOf(outcome), restartedBy(outcome)]).toEqual(['Healthy Valid', []]);
      cli.advance(2 * DAY);
    }
    // The second is the replace, which takes the annotations off.
    expect(await web.changes()).toBe(2);
  },
);

test.concurrent(
  'a restart that is undone before a pod is replaced is made again only after a pause',
  async ({ onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished, { leaf: DUE, intake: 'subPath' });
    const { web } = shop;
    const cli = await operatorOf(plane, shop);
    expect(restartedBy(await cli.succeed('reconcile'))).toHaveLength(1);
    await admin.send('PUT', web.path, web.manifest);
    await web.roll();

    cli.advance(PAST_RELOAD);
    const undone = await cli.succeed('reconcile');
    expect([verdictOf(undone), restartedBy(undone)]).toEqual(['Due StaleCertificateServed', []]);
    expect(undone.result?.message).toContain("took certrotor's annotations off");
    cli.advance(10 * DAY);
    expect(restartedBy(await cli.succeed('reconcile'))).toHaveLength(1);
  },
);

test.concurrent(
  'a further leaf gives no further time to a pod that has not reloaded',
  async ({ onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished, { leaf: DUE });
    const cli = await operatorOf(plane, shop);
    await cli.succeed('reconcile');

    cli.advance(PAST_RELOAD);

    expect(restartedBy(await cli.succeed('rotate shop'))).toHaveLength(1);
  },
);

test.concurrent(
  'a pod of another instance behind the Service is never restarted',
  async ({ onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished, { leaf: DUE });
    const serves = await makeLeaf(shop.ca, { names: [shop.host] });
    const other = await runDeployment(plane, shop, { name: 'web-b', secret: 'other', serves });
    const cli = await operatorOf(plane, shop);
    await cli.succeed('reconcile');
    cli.advance(PAST_RELOAD);
    expect(restartedBy(await cli.succeed('reconcile'))).toEqual([
      `Deployment/${shop.namespace}/web`,
    ]);
    await shop.web.roll();
    cli.advance(30 * DAY);
    expect(restartedBy(await cli.succeed('reconcile'))).toEqual([]);
    expect(await other.changes()).toBe(0);
  },
);

test.concurrent('a stuck rollout is Broken, with its condition', async ({ onTestFinished }) => {
  const shop = await deployShop(plane, onTestFinished, { leaf: DUE, intake: 'env' });
  const cli = await operatorOf(plane, shop);
  await cli.succeed('reconcile');
  const message = 'ReplicaSet "web-2" has timed out progressing.';
  const conditions = [{ type: 'Progressing', status: 'False', message }];
  await shop.web.report({ replicas: 2, conditions });

  for (const command of ['status', 'reconcile']) {
    const stuck = await cli.run(command);
    expect([stuck.code, verdictOf(stuck)]).toEqual([1, 'Broken RestartFailed']);
    expect(stuck.result?.message).toContain(`Progressing is False: ${message}`);
  }
  await shop.web.roll();
  expect(verdictOf(await cli.succeed('reconcile'))).toBe('Healthy Valid');
  expect(await shop.web.changes()).toBe(1);
});

test.concurrent.for([
  ['subPath', 'at once', 1],
  ['volume', 'only near the end of the leaf that it may serve', 0],
] as const)(
  'under live: false, a pod with a %s mount is restarted %s, and never contacted',
  async ([intake, , atOnce], { onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished, { leaf: { days: [-10, 30] }, intake });
    const cli = await operatorOf(plane, shop, {}, { live: false });
    await cli.succeed('reconcile');
    await cli.succeed('rotate shop');
    cli.advance(PAST_RELOAD);
    await cli.succeed('reconcile');
    expect(await shop.web.changes()).toBe(atOnce);
    if (!atOnce) {
      cli.advance(29 * DAY);
      expect(verdictOf(await cli.succeed('reconcile'))).toBe('Rotating RestartPending');
    }

    await shop.web.roll();
    expect(verdictOf(await cli.succeed('reconcile'))).toBe('Healthy Valid');
    expect([await shop.web.changes(), shop.web.serving()]).toEqual([1, await shop.stored()]);
    const contacts = (await plane.requests(cli.user)).filter(({ uri }) =>
      /\/(proxy|portforward)\b/.test(uri),
    );
    expect(contacts).toEqual([]);
  },
);
