import { expect, it } from 'vitest';
import { sweepAndRollOut } from '../../../lib/sweep/rollout/rollout.js';
import { collect } from '../../../lib/sweep/sweep.js';
import { parseSelector } from '../../../lib/util/selector.js';
import { DAY, HOUR, MINUTE, SECOND } from '../../../lib/util/time.js';
import { Shop, SPEC } from '../../support/certificates.js';
import { standInCluster, standInFleet } from '../../support/fleet.js';
import { deploy, hookIn } from '../certificates/model/install.js';
import { generator } from '../certificates/model/scheduler.js';
import { PLAIN, type Shape } from '../certificates/model/shape.js';

/** The canary has just had its renewal, and its pods read their Secret once. */
async function fleetWith(shape: Partial<Shape>) {
  const [canary, prod] = [new Shop(), new Shop().runPod()];
  canary.now = prod.now = Math.floor(prod.now / SECOND) * SECOND;
  const pods = deploy(hookIn(canary), { ...PLAIN, loading: 'once', ...shape }, generator(1));
  for (const shop of [canary, prod]) await shop.run();
  const waves = [{ name: 'canary', selector: parseSelector('env=canary') }];
  const fleet = standInFleet({
    clock: canary.clock,
    config: { certificates: [SPEC], rollout: { waves, soak: HOUR } },
    clusters: [
      standInCluster('canary', () => canary.api(), { env: 'canary' }),
      standInCluster('prod', () => prod.api()),
    ],
  });
  async function sweepAfter(time: number) {
    pods.catchUp();
    canary.now = prod.now += time;
    pods.catchUp();
    const results = await collect(sweepAndRollOut(fleet, { kind: 'reconcile' }));
    return Object.fromEntries(results.map((result) => [result.cluster, result]));
  }
  const { leaf } = prod;
  await sweepAfter(300 * DAY);
  return { canary, sweepAfter, hasProdRotated: () => prod.leaf !== leaf };
}

it('a later wave waits for the pods of the canary, and for a soak from their restart', async () => {
  const { canary, sweepAfter, hasProdRotated } = await fleetWith({ startup: MINUTE });
  const restarting = await sweepAfter(2 * HOUR);
  const restartedAt = canary.now;
  expect(restarting.canary?.actions.map(({ reason }) => reason)).toContain('Restarted');
  for (const { prod } of [restarting, await sweepAfter(MINUTE)])
    expect(prod?.message).toContain('canary has yet to finish');

  expect(await sweepAfter(58 * MINUTE)).toMatchObject({
    canary: { state: 'Healthy' },
    prod: { reason: 'RolloutDeferred', heldUntil: restartedAt + HOUR },
  });
  expect(hasProdRotated()).toBe(false);
  await sweepAfter(MINUTE);
  expect(hasProdRotated()).toBe(true);
});

it('a later wave waits for a canary whose restart is held, until its own leaf is urgent', async () => {
  const { sweepAfter, hasProdRotated } = await fleetWith({ strategy: 'paused' });
  expect(await sweepAfter(30 * DAY)).toMatchObject({
    canary: { state: 'Due', reason: 'StaleCertificateServed' },
    prod: { reason: 'RolloutDeferred' },
  });
  expect(hasProdRotated()).toBe(false);
  await sweepAfter(34 * DAY);
  expect(hasProdRotated()).toBe(true);
});

it('a restart that is stuck in the canary halts the later waves', async () => {
  const { sweepAfter, hasProdRotated } = await fleetWith({ startup: DAY });
  await sweepAfter(HOUR);
  expect(await sweepAfter(2 * HOUR)).toMatchObject({
    canary: { state: 'Broken', reason: 'RestartFailed' },
    prod: { reason: 'RolloutHalted' },
  });
  expect(hasProdRotated()).toBe(false);
});
