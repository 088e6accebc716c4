import { expect } from 'vitest';
import { backUp } from '../../support/backup.js';
import { runCli } from '../../support/cli.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { createOperator } from '../../support/operator.js';
import { DAY, makeCa, trusts } from '../../support/pki.js';
import {
  holdInHub,
  HUB,
  reconcilePastEveryWait,
  verdictOf,
  warningsOf,
} from '../../support/runs.js';
import { type Scenario, useSharedCluster } from '../../support/scenario.js';
import { admissionChecks } from '../../support/webhook/callers.js';
import { install } from '../../support/webhook/install.js';

const { plane, admin, test } = await useSharedCluster();
const { admission, expectAdmitted, expectOldAndNewPodAdmitted } = admissionChecks(admin);

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;

function pathsOf({ shop }: Scenario, what: string): string[] {
  return [
    ...(what.includes('Secret') ? [shop.secretPath] : []),
    ...(what.includes('record') ? [shop.recordPath] : []),
  ];
}

async function replaceCa({ shop, cli }: Scenario): Promise<void> {
  await cli.succeed('rotate shop --ca');
  await cli.settle();
  await shop.pod.restart();
}

test.concurrent.for(['Secret and record', 'Secret', 'record'])(
  'restoring the %s to before a CA rotation fails no pod, however long it lags',
  async (what, { scenario }) => {
    const given = await scenario({ secret: 'empty' });
    const { shop, cli } = given;
    await cli.succeed('reconcile');
    const first = await shop.stored();
    const restore = await backUp(admin, pathsOf(given, what));
    await replaceCa(given);

    await restore();
    await reconcilePastEveryWait(cli);

    await expectOldAndNewPodAdmitted(shop);
    expect(verdictOf(await cli.run('reconcile'))).toBe('Healthy Valid');
    await shop.serve(first);
    await expectAdmitted(shop, 'a pod from before the rotation');
  },
);

test.concurrent.for([
  ['record', 'the rotation'],
  ['record', 'retire'],
  ['Secret and record', 'the rotation'],
])(
  'a retired CA stays out after a restore of the %s to before %s',
  async ([what, moment], { scenario }) => {
    const given = await scenario({ secret: 'empty' });
    const { shop, cli } = given;
    await cli.succeed('reconcile');
    const leaked = await shop.stored();
    const beforeRotation = await backUp(admin, pathsOf(given, what));
    await replaceCa(given);
    const beforeRetire = await backUp(admin, pathsOf(given, what));
    await cli.succeed('retire shop --force');

    await (moment === 'retire' ? beforeRetire : beforeRotation)();
    await cli.run('reconcile');
    const trustedAtFirst = trusts((await shop.bundles()).join(''), leaked.cert);
    cli.advance();
    await cli.settle();

    await expectOldAndNewPodAdmitted(shop);
    await shop.serve(leaked);
    expect(await admission(shop)).toContain('unknown authority');
    const everywhere = [...(await shop.bundles()), (await shop.stored()).ca].join('');
    expect([trustedAtFirst, trusts(everywhere, leaked.cert)]).toEqual([false, false]);
  },
);

test.concurrent.for(['retire shop', 'retire shop --force'])(
  '%s is refused while the CA that is being replaced still signs the leaf',
  async (command, { scenario }) => {
    const { shop, cli } = await scenario({ settings: { propagationDelay: '1h' } });
    await cli.succeed('rotate shop --ca');

    const outcome = await cli.run(command);

    await expectOldAndNewPodAdmitted(shop);
    expect(outcome).toMatchObject({ code: 1, result: { reason: 'RetireRefused' } });
  },
);

test.concurrent.for(['rotate shop', 'reconcile'])(
  'with our clock two hours ahead, %s makes a leaf that works now, and reports the clock',
  async (command, { scenario }) => {
    const { shop, cli } = await scenario({ secret: 'empty' });
    if (command !== 'reconcile') await cli.succeed('reconcile');
    const { cert } = await shop.stored();

    cli.skew(2 * HOUR);
    const outcome = await cli.succeed(command);

    await shop.pod.restart();
    await expectAdmitted(shop, 'a new pod');
    expect((await shop.stored()).cert).not.toBe(cert);
    expect(warningsOf(outcome)).toMatch(/clock/i);
    const table = await runCli(['status'], { folder: cli.folder, clockSkew: 2 * HOUR });
    expect(table.stdout).toMatch(/clock/i);
  },
);

test.concurrent.for([300, -2])(
  'a clock that is off by %i days finds a healthy certificate healthy, and leaves it',
  async (days, { scenario }) => {
    const { shop, cli, observe } = await scenario();
    expect(warningsOf(await cli.succeed('reconcile'))).toBe('');

    cli.skew(days * DAY);
    const { outcome, written } = await observe(() => cli.run('reconcile'));

    await expectOldAndNewPodAdmitted(shop);
    expect([outcome.result?.state, written]).toEqual(['Healthy', []]);
    expect(warningsOf(outcome)).toMatch(/clock/i);
  },
);

test.concurrent('a clock that is behind does not hide an expired leaf', async ({ scenario }) => {
  const { shop, cli } = await scenario({ ca: { days: [-400, 3650] }, leaf: { days: [-365, -1] } });
  await shop.untilRefused();

  cli.skew(-200 * DAY);
  expect(verdictOf(await cli.run('status'))).toBe('Broken Expired');
  expect(verdictOf(await cli.run('reconcile'))).toBe('Broken BadCertificateServed');

  await shop.pod.restart();
  expect(await admission(shop)).toBe('admitted');
});

test.concurrent.for([
  ['second runner is ahead', 0, 3],
  ['first runner is behind', -3, 0],
] as const)(
  'the whole propagation delay passes when the %s by three minutes',
  async ([, first, second], { scenario }) => {
    const { shop, cli } = await scenario({ settings: { propagationDelay: '2m' } });
    cli.skew(first * MINUTE);
    await cli.succeed('rotate shop --ca');

    cli.skew(second * MINUTE);
    expect((await cli.succeed('reconcile')).result?.reason).toBe('AwaitingPropagation');
    expect((await shop.stored()).cert).toBe(shop.original.leaf.cert);

    cli.advance(2 * MINUTE + 5000);
    expect(verdictOf(await cli.run('reconcile'))).toBe('Rotating AwaitingReload');
    await expectOldAndNewPodAdmitted(shop);
    expect(verdictOf(await cli.run('status'))).toBe('Healthy Valid');
  },
);

test.concurrent.for(['cert-controller', 'plain'] as const)(
  'a CA that is not valid yet, in a %s Secret, is replaced by one that is',
  async (layout, { scenario }) => {
    const { shop, cli, observe } = await scenario({ layout, ca: { days: [1, 3650] } });
    await shop.untilRefused();

    const { written } = await observe(() => cli.repair());

    await shop.pod.restart();
    await expectAdmitted(shop, 'a new pod');
    expect(verdictOf(await cli.run('status'))).toBe('Healthy Valid');
    // One for the CA entry, and one for the leaf.
    expect(written.filter((path) => path === shop.secretPath).length).toBeLessThanOrEqual(2);
  },
);

test.concurrent("an organisation's CA signs nothing before it is valid", async ({ scenario }) => {
  const { shop } = await scenario();
  const issuer = await holdInHub(admin, await makeCa({ days: [1 / 24, 3650] }));
  const settings = { hub: HUB, certificates: [{ ...shop.certificate, issuer }] };
  const cli = await createOperator(plane.folder, { main: plane.product }, settings);

  cli.skew(2 * HOUR);
  const { result } = await reconcilePastEveryWait(cli);

  await expectOldAndNewPodAdmitted(shop);
  expect((await shop.stored()).cert).toBe(shop.original.leaf.cert);
  expect(result).toMatchObject({ reason: 'IssuerUnavailable' });
});

test('retire fails for the cluster that a rollout has left on a leaked CA', async ({
  onTestFinished,
}) => {
  const west = await startControlPlane();
  onTestFinished(() => west.stop());
  const options = { namespace: 'leak', secret: 'empty' } as const;
  const shops = { main: await install(plane, options), west: await install(west, options) };
  for (const shop of Object.values(shops)) onTestFinished(shop.remove);
  const leaked = await makeCa({ subject: 'CN=leaked' });
  const issuer = await holdInHub(admin, leaked, 'organisation');
  const cli = await createOperator(
    plane.folder,
    { main: plane.product, west: west.product },
    {
      hub: HUB,
      rollout: { maxClusters: 1 },
      certificates: [{ ...shops.main.certificate, issuer, propagationDelay: '1s' }],
    },
  );
  await cli.succeed('reconcile');
  const restartPods = () => Promise.all(Object.values(shops).map(({ pod }) => pod.restart()));
  await restartPods();

  await holdInHub(admin, await makeCa({ subject: 'CN=fresh' }), 'organisation');
  const { results } = await cli.succeed('reconcile --wait');
  const deferred = results.filter(({ reason }) => reason === 'RolloutDeferred');
  expect(deferred).toHaveLength(1);
  const [{ cluster }] = deferred;
  await restartPods();

  for (const command of [`retire shop --cluster ${cluster}`, 'retire shop --force']) {
    expect(await cli.run(command)).toMatchObject({
      code: 1,
      result: { cluster, reason: 'RetireRefused' },
    });
  }

  await cli.succeed('reconcile --wait');
  await restartPods();
  await cli.succeed('retire shop --force');
  for (const shop of Object.values(shops)) {
    expect((await shop.bundles()).join('')).not.toContain(leaked.cert);
    await shop.untilWorking();
  }
});
