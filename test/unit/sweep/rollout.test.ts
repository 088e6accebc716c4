import { describe, expect, it } from 'vitest';
import type { Cluster } from '../../../lib/clusters/cluster.js';
import { surroundingsOf } from '../../../lib/clusters/fleet.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { type RolloutOptions, sweepAndRollOut } from '../../../lib/sweep/rollout.js';
import { sweep } from '../../../lib/sweep/sweep.js';
import { DAY } from '../../../lib/util/time.js';
import { POLICY, Shop } from '../../support/certificates.js';
import { type Gate, isWrite } from '../../support/memory-api.js';
import { trusts } from '../../support/pki.js';

/** Six clusters whose leaves expire a day apart, soonest first, and are all due. */
async function fleet(daysLater = 300) {
  const shops = Array.from({ length: 6 }, () => new Shop());
  for (const [index, shop] of shops.entries()) {
    shop.now += index * DAY;
    await shop.run();
  }
  const clock = shops[0]!.clock;
  shops[0]!.now += daysLater * DAY;
  const leaves = shops.map(({ leaf }) => leaf);
  const gates = new Map<number, Gate>();
  const clusters = shops.map(
    (shop, index) =>
      ({
        name: `c${index}`,
        labels: {},
        source: 'test',
        connect: () => ({ ...shop.api(gates.get(index)), close() {} }),
      }) as unknown as Cluster,
  );
  const options = (more: Partial<RolloutOptions> = {}, settings = {}) => ({
    config: {
      certificates: [{ ...POLICY, ...settings }],
      concurrency: 4,
      requestTimeout: 1000,
      rollout: { maxClusters: 3 },
    },
    clusters: clusters.toReversed(),
    surroundings: surroundingsOf({}, {}, clusters),
    mode: 'apply' as const,
    clock,
    ...more,
  });
  const rotated = () => shops.flatMap((shop, index) => (shop.leaf === leaves[index] ? [] : index));
  return { shops, gates, options, rotated };
}

const reasons = (results: { reason: string }[]) => results.map(({ reason }) => reason).toReversed();

describe('a rollout', () => {
  it('starts the soonest few in each sweep, and repairs them all', async () => {
    const { shops, options, rotated } = await fleet();
    shops[5]!.setBundles('');
    expect(reasons(await sweepAndRollOut(options())).slice(2, 4)).toEqual([
      'Valid',
      'RolloutDeferred',
    ]);
    expect([rotated(), trusts(shops[5]!.bundle(), shops[5]!.leaf)]).toEqual([[0, 1, 2], true]);
    await sweepAndRollOut(options());
    expect(rotated()).toHaveLength(6);
  });

  it('spreads out a changed setting too', async () => {
    const { options, rotated } = await fleet(10);
    await sweepAndRollOut(options({}, { dnsNames: ['new.example'] }));
    expect(rotated()).toEqual([0, 1, 2]);
  });

  it('holds back nothing that is about to expire', async () => {
    const { options, rotated } = await fleet(367.5);
    await sweep(options());
    expect(rotated()).toEqual([0, 1, 2, 3, 4]);
  });

  it('halts, in this sweep and the next, while a rotated certificate is broken', async () => {
    const { shops, gates, options, rotated } = await fleet();
    gates.set(0, async (request, perform) => {
      if (rotated().length > 0) shops[0]!.setBundles('', ['apiservices']);
      if (isWrite(request) && request.plural === 'apiservices')
        throw new KubeError('Forbidden', 'no');
      return perform();
    });
    for (const _ of ['this sweep', 'the next']) {
      expect(reasons(await sweepAndRollOut(options())).slice(0, 2), _).toEqual([
        'TargetUnwritable',
        'RolloutHalted',
      ]);
      expect(rotated()).toEqual([0]);
    }
    gates.clear();
    await sweepAndRollOut(options());
    expect(rotated()).toEqual([0, 1, 2, 3]);
  });

  it('is not stopped by a cluster that refuses every write', async () => {
    const { gates, options, rotated } = await fleet();
    gates.set(0, async (request, perform) => {
      if (isWrite(request)) throw new KubeError('Forbidden', 'no');
      return perform();
    });
    await sweepAndRollOut(options());
    expect(rotated()).toEqual([1, 2, 3]);
  });

  it('keeps its bound under fan-out, where workers start nothing and the dispatcher nothing else', async () => {
    const { shops, options, rotated } = await fleet();
    for (const cluster of options().clusters) await sweep(options({ clusters: [cluster] }));
    expect(rotated()).toEqual([]);
    shops[5]!.setBundles('');
    expect(await sweepAndRollOut(options({ startsOnly: true }))).toHaveLength(3);
    expect([rotated(), shops[5]!.bundle()]).toEqual([[0, 1, 2], '']);
  });

  it('shows in a plan', async () => {
    const { options, rotated } = await fleet();
    const plan = await sweepAndRollOut(options({ mode: 'plan' }));
    expect([plan.map(({ actions }) => actions.length).toReversed(), rotated()]).toEqual([
      [3, 3, 3, 0, 0, 0],
      [],
    ]);
  });
});
