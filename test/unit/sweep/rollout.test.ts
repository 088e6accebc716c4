import { describe, expect, it } from 'vitest';
import { KubeError } from '../../../lib/kube/errors.js';
import { type RolloutOptions, sweepAndRollOut } from '../../../lib/sweep/rollout.js';
import { collect, sweep, type SweepConfig, type SweepOptions } from '../../../lib/sweep/sweep.js';
import { DAY } from '../../../lib/util/time.js';
import { Shop, SPEC } from '../../support/certificates.js';
import { standInCluster, standInFleet } from '../../support/fleet.js';
import { type Gate, isWrite } from '../../support/memory-api.js';
import { trusts } from '../../support/pki.js';

type Options = RolloutOptions & { config?: Partial<SweepConfig>; plan?: boolean };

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
  const clusters = shops.map((shop, index) =>
    standInCluster(`c${index}`, () => shop.api(gates.get(index))),
  );
  const fleetWith = (config: Partial<SweepConfig> = {}) =>
    standInFleet({
      clock,
      clusters: clusters.toReversed(),
      config: { certificates: [SPEC], rollout: { maxClusters: 3 }, ...config },
    });
  const rollOut = async ({ config, plan, ...options }: Options = {}) => {
    const results = await collect(
      sweepAndRollOut(fleetWith(config), { kind: 'reconcile', plan }, options),
    );
    return results.sort((a, b) => a.cluster.localeCompare(b.cluster));
  };
  const sweepAlone = (options?: SweepOptions) =>
    collect(sweep(fleetWith(), { kind: 'reconcile' }, options));
  const rotated = () => shops.flatMap((shop, index) => (shop.leaf === leaves[index] ? [] : index));
  return { shops, gates, clusters, rollOut, sweepAlone, rotated };
}

const reasons = (results: { reason: string }[]) => results.map(({ reason }) => reason);

describe('a rollout', () => {
  it('starts the soonest few in each sweep, and repairs them all', async () => {
    const { shops, rollOut, rotated } = await fleet();
    shops[5]!.setBundles('');
    expect(reasons(await rollOut()).slice(2, 4)).toEqual(['Valid', 'RolloutDeferred']);
    expect([rotated(), trusts(shops[5]!.bundle(), shops[5]!.leaf)]).toEqual([[0, 1, 2], true]);
    await rollOut();
    expect(rotated()).toHaveLength(6);
  });

  it('spreads out a changed setting too', async () => {
    const { rollOut, rotated } = await fleet(10);
    await rollOut({ config: { certificates: [{ ...SPEC, dnsNames: ['new.example'] }] } });
    expect(rotated()).toEqual([0, 1, 2]);
  });

  it('holds back nothing that is about to expire', async () => {
    const { sweepAlone, rotated } = await fleet(367.5);
    await sweepAlone();
    expect(rotated()).toEqual([0, 1, 2, 3, 4]);
  });

  it('halts, in this sweep and the next, while a rotated certificate is broken', async () => {
    const { shops, gates, rollOut, rotated } = await fleet();
    gates.set(0, async (request, perform) => {
      if (rotated().length > 0) shops[0]!.setBundles('', ['apiservices']);
      if (isWrite(request) && request.plural === 'apiservices')
        throw new KubeError('Forbidden', 'no');
      return perform();
    });
    for (const _ of ['this sweep', 'the next']) {
      expect(reasons(await rollOut()).slice(0, 2), _).toEqual([
        'TargetUnwritable',
        'RolloutHalted',
      ]);
      expect(rotated()).toEqual([0]);
    }
    gates.clear();
    await rollOut();
    expect(rotated()).toEqual([0, 1, 2, 3]);
  });

  it('is not stopped by a cluster that refuses every write', async () => {
    const { gates, rollOut, rotated } = await fleet();
    gates.set(0, async (request, perform) => {
      if (isWrite(request)) throw new KubeError('Forbidden', 'no');
      return perform();
    });
    await rollOut();
    expect(rotated()).toEqual([1, 2, 3]);
  });

  it('keeps its bound under fan-out, where workers start nothing and the dispatcher nothing else', async () => {
    const { shops, clusters, rollOut, sweepAlone, rotated } = await fleet();
    for (const cluster of clusters) await sweepAlone({ clusters: [cluster] });
    expect(rotated()).toEqual([]);
    shops[5]!.setBundles('');
    expect(await rollOut({ startsOnly: true })).toHaveLength(3);
    expect([rotated(), shops[5]!.bundle()]).toEqual([[0, 1, 2], '']);
  });

  it('shows in a plan', async () => {
    const { rollOut, rotated } = await fleet();
    const plan = await rollOut({ plan: true });
    expect([plan.map(({ actions }) => actions.length), rotated()]).toEqual([
      [3, 3, 3, 0, 0, 0],
      [],
    ]);
  });

  it('keeps in a plan the writes of a bundle that is named like the certificate', async () => {
    const { rollOut } = await fleet();
    const sources = [
      { type: 'certificate', name: 'shop', insecureAllowUnconstrained: false },
    ] as const;
    const target = { kind: 'ConfigMap', name: 'ca', key: 'pem' } as const;
    const trustBundles = [{ name: 'shop', sources, filterExpired: false, target }];
    const plan = await rollOut({ plan: true, config: { trustBundles } });
    const bundles = plan.filter(({ kind }) => kind === 'TrustBundle');
    expect(bundles.map(({ actions }) => actions.length)).toEqual([1, 1, 1, 1, 1, 1]);
  });
});
