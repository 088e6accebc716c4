import { X509Certificate } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { KubeError } from '../../../lib/kube/errors.js';
import { type RolloutOptions, sweepAndRollOut } from '../../../lib/sweep/rollout/rollout.js';
import { collect, sweep, type SweepConfig, type SweepOptions } from '../../../lib/sweep/sweep.js';
import { parseSelector } from '../../../lib/util/selector.js';
import { DAY, HOUR, SECOND } from '../../../lib/util/time.js';
import { foreignPair, Shop, SPEC } from '../../support/certificates.js';
import { standInCluster, standInFleet } from '../../support/fleet.js';
import { type Gate, isWrite } from '../../support/memory-api.js';
import { trusts } from '../../support/pki.js';

type Options = RolloutOptions & { config?: Partial<SweepConfig>; plan?: boolean; status?: boolean };

/** The canary's leaf is the last to expire. */
const ENVS = ['prod', 'prod', 'prod', 'staging', 'staging', 'canary'];

/** Six clusters whose leaves expire a day apart, soonest first, and are all due. */
async function fleet(daysLater = 300) {
  const shops = Array.from({ length: 6 }, () => new Shop().runPod());
  for (const [index, shop] of shops.entries()) {
    shop.now += index * DAY;
    await shop.run();
  }
  const clock = shops[0]!.clock;
  shops[0]!.now += daysLater * DAY;
  const leaves = shops.map(({ leaf }) => leaf);
  const gates = new Map<number, Gate>();
  const clusters = shops.map((shop, index) =>
    standInCluster(`c${index}`, () => shop.api(gates.get(index)), { env: ENVS[index] }),
  );
  const fleetWith = (config: Partial<SweepConfig> = {}) =>
    standInFleet({
      clock,
      clusters: clusters.toReversed(),
      config: { certificates: [SPEC], rollout: { maxClusters: 3 }, ...config },
    });
  const rollOut = async ({ config, plan, status, ...options }: Options = {}) => {
    const results = await collect(
      sweepAndRollOut(
        fleetWith(config),
        status ? { kind: 'status' } : { kind: 'reconcile', plan },
        options,
      ),
    );
    return results.sort((a, b) => a.cluster.localeCompare(b.cluster));
  };
  const sweepAlone = (options?: SweepOptions) =>
    collect(sweep(fleetWith(), { kind: 'reconcile' }, options));
  const rotated = () => shops.flatMap((shop, index) => (shop.leaf === leaves[index] ? [] : index));
  return { shops, gates, clusters, fleetWith, rollOut, sweepAlone, rotated };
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

const wavesOf = (...names: string[]) =>
  names.map((name) => ({ name, selector: parseSelector(name) }));
const WAVES = { config: { rollout: { waves: wavesOf('env=canary', 'env=staging'), soak: HOUR } } };

describe('waves', () => {
  it.each([false, true])('go in order, a soak apart (fan-out: %s)', async (startsOnly) => {
    const { shops, rollOut, rotated } = await fleet();
    for (const expected of [[5], [3, 4, 5], [0, 1, 2, 3, 4, 5]]) {
      for (const when of ['the soak begins', 'it has not ended']) {
        await rollOut({ ...WAVES, startsOnly });
        expect(rotated(), when).toEqual(expected);
        shops[0]!.now += 0.51 * HOUR;
      }
    }
  });

  it.each([{ plan: true }, { status: true }])('say what waits, and until when: %j', async (how) => {
    const { shops, rollOut, rotated } = await fleet();
    const before = await rollOut({ ...WAVES, ...how });
    expect(reasons(before).slice(4)).toEqual(['RolloutDeferred', 'RenewalDue']);
    expect([before[4]!.message, rotated()]).toEqual([
      expect.stringMatching(/env=canary, where c5 /),
      [],
    ]);
    await rollOut(WAVES);
    const [prod, , , staging] = await rollOut({ ...WAVES, ...how });
    expect(staging!.heldUntil).toBe(Math.ceil(shops[0]!.now / SECOND) * SECOND + HOUR);
    expect([prod!.heldUntil, prod!.message]).toEqual([
      undefined,
      expect.stringContaining('env=staging'),
    ]);
  });

  it('stop behind one that is unreachable, but for repairs and what is urgent', async () => {
    const { shops, gates, rollOut, rotated } = await fleet();
    gates.set(5, () => Promise.reject(new KubeError('ConnectionFailed', 'down')));
    shops[1]!.setBundles('');
    expect(reasons(await rollOut(WAVES)).slice(0, 5)).toEqual(Array(5).fill('RolloutHalted'));
    expect([rotated(), trusts(shops[1]!.bundle(), shops[1]!.leaf)]).toEqual([[], true]);
    shops[0]!.now += 63.5 * DAY;
    await rollOut(WAVES);
    expect(rotated()).toEqual([0]);
  });

  it('are not skipped by a run for a later one alone', async () => {
    const { shops, clusters, rollOut, rotated } = await fleet();
    const staging = { ...WAVES, clusters: clusters.slice(3, 5) };
    expect(reasons(await rollOut(staging))).toEqual(['RolloutDeferred', 'RolloutDeferred']);
    await rollOut({ ...WAVES, clusters: clusters.slice(5) });
    shops[0]!.now += 2 * HOUR;
    await rollOut(staging);
    expect(rotated()).toEqual([3, 4, 5]);
  });

  it('warn of a selector that matches nothing', async () => {
    const { rollOut } = await fleet();
    const [first] = await rollOut({ config: { rollout: { waves: wavesOf('env=canry') } } });
    expect(first!.warnings).toEqual([expect.stringContaining('env=canry')]);
  });
});

it('a freeze holds back no repair, and ends in the first window after it', async () => {
  const { shops, rollOut, rotated } = await fleet();
  const midnight = Math.ceil(shops[0]!.now / DAY) * DAY;
  const windows = [{ cron: '0 9 * * *', timeZone: 'UTC', duration: HOUR }];
  const config = { rollout: { windows, freezeUntil: midnight + 10 * HOUR } };
  shops[1]!.setBundles('');
  expect((await rollOut({ config }))[0]).toMatchObject({
    reason: 'RolloutDeferred',
    heldUntil: midnight + DAY + 9 * HOUR,
  });
  expect(trusts(shops[1]!.bundle(), shops[1]!.leaf)).toBe(true);
  for (const [hours, count] of [
    [9.5, 0],
    [32.9, 0],
    [34, 0],
    [57, 6],
  ] as const) {
    shops[0]!.now = midnight + hours * HOUR;
    await rollOut({ config });
    expect(rotated(), `after ${hours} hours`).toHaveLength(count);
  }
});

describe('an ordinary slip', () => {
  const intent = { kind: 'rotate', scope: 'leaf', requestId: 'leak-1' } as const;
  const rotateAll = { kind: 'request', certificate: undefined, intent } as const;
  const annotate = (shop: Shop, annotations: object) =>
    shop.edit('secrets', 'shop/tls', ({ metadata }) => {
      metadata.annotations = { ...metadata.annotations, ...annotations };
    });

  it('in a selector stops rotate --waves', async () => {
    const { fleetWith, rotated } = await fleet(10);
    const slipped = fleetWith({ rollout: { waves: wavesOf('env=canry') } });
    const batches = sweepAndRollOut(slipped, { ...rotateAll, inWaves: true });
    await expect(collect(batches)).rejects.toThrow('env=canry');
    expect(rotated()).toEqual([]);
  });

  it('that leaves one cluster paused takes no turn from the others', async () => {
    const { shops, rollOut, rotated } = await fleet();
    annotate(shops[0]!, { 'certrotor/paused': 'true' });
    for (let sweeps = 0; sweeps < 3; sweeps++)
      await rollOut({ config: { rollout: { maxClusters: 1 } } });
    expect(rotated()).toEqual([1, 2, 3]);
  });

  it('that leaves the canary paused does not hold the next wave', async () => {
    const { shops, rollOut, rotated } = await fleet();
    annotate(shops[5]!, { 'certrotor/paused': 'true' });
    await rollOut(WAVES);
    expect(rotated()).toEqual([3, 4]);
  });

  it('that leaves a canary to another owner holds back no later wave', async () => {
    const { shops, rollOut, rotated } = await fleet();
    const pair = await foreignPair();
    for (const name of ['tls', 'tls-certrotor']) shops[5]!.delete('secrets', `shop/${name}`);
    shops[5]!.setPair(pair);
    shops[5]!.setBundles(pair.leaf.cert);
    for (let sweeps = 0; sweeps < 3; sweeps++) {
      await rollOut(WAVES);
      shops[0]!.now += DAY;
    }
    expect(rotated()).toEqual(expect.arrayContaining([0, 1, 2, 3, 4]));
  });

  it('that makes the soak outlast a leaf does not hold the next wave until it is urgent', async () => {
    const { shops, rollOut, rotated } = await fleet();
    const certificates = [{ ...SPEC, duration: 7 * DAY }];
    const rollout = { waves: wavesOf('env=canary'), soak: 7 * DAY };
    for (let day = 0; day < 10; day++) {
      await rollOut({ config: { certificates, rollout } });
      shops[0]!.now += DAY;
    }
    expect(rotated()).toHaveLength(6);
  });

  it('that narrows a run does not pass a canary whose renewal is urgent', async () => {
    const { clusters, rollOut, rotated } = await fleet(363.5);
    Object.assign(clusters[0]!.labels, { first: 'true' });
    const config = { rollout: { waves: wavesOf('first=true'), soak: HOUR } };
    await rollOut({ config, clusters: [clusters[1]!] });
    expect(rotated()).toEqual([]);
  });

  it('that takes a name off the list drops none while Providers cannot be seen', async () => {
    const shop = new Shop({ dnsNames: ['provider.example'] });
    await shop.run();
    shop.put('customresourcedefinitions', {
      metadata: { name: 'providers.externaldata.gatekeeper.sh' },
      spec: {},
    });
    const gate: Gate = async (request, perform) =>
      request.plural === 'providers' ? Promise.reject(new KubeError('Forbidden', 'no')) : perform();
    shop.set({ dnsNames: [] });
    shop.now += 300 * DAY;
    const earlier = shop.leaf;
    expect(await shop.run({ gate })).toMatchObject({
      state: 'Unknown',
      reason: 'DiscoveryIncomplete',
    });
    expect(shop.leaf).not.toBe(earlier);
    expect(new X509Certificate(shop.leaf).subjectAltName).toContain('provider.example');
  });

  it('that pins a listed leaf does not let rotate --all pass over it', async () => {
    const { shops, fleetWith } = await fleet(0);
    const pair = await foreignPair();
    shops[0]!.delete('secrets', 'shop/tls-certrotor');
    shops[0]!.delete('secrets', 'shop/tls');
    shops[0]!.setPair(pair);
    shops[0]!.setBundles(pair.leaf.cert);
    const results = await collect(sweepAndRollOut(fleetWith(), rotateAll));
    expect(results.find(({ cluster }) => cluster === 'c0')).toMatchObject({
      state: 'Broken',
      reason: 'ManagedElsewhere',
    });
  });
});
