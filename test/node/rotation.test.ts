import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { installChart } from '../support/node/chart.js';
import { deployShop } from '../support/node/shop.js';
import { useNode } from '../support/node/use.js';
import { fingerprints, trusts } from '../support/pki.js';
import { DUE } from '../support/webhook/product-shapes.js';
import { underTraffic } from '../support/webhook/traffic.js';

const MINUTE = 60_000;
const node = await useNode();

// Nothing is hurried: the kubelet, propagationDelay and the schedule take their default times.
test(
  "from its chart, certrotor renews a two-replica webhook's leaf, replaces its CA and retires the old one, and no call fails",
  { timeout: 20 * MINUTE },
  async ({ annotate }) => {
    const shop = await deployShop(node, 'shop', DUE);
    const { ca, leaf } = shop.original;
    const pods = await shop.pods();
    const leafAfter = (earlier: string) =>
      eventually(
        'the Secret has a new leaf',
        async () => [await shop.stored()].find((cert) => cert !== earlier),
        7 * MINUTE,
      );
    const delays: number[] = [];
    async function served(cert: string): Promise<void> {
      const since = Date.now();
      await shop.untilAllServe(cert);
      delays.push(Math.round((Date.now() - since) / 1000));
    }

    async function rotate(): Promise<void> {
      const server = { enabled: true, watch: true, config: { certificates: [shop.certificate] } };
      const { exec, expectNoCrash } = await installChart(node, 'hub', { server }, [
        '--watch',
        '--live',
      ]);

      const renewed = await leafAfter(leaf.cert);
      expect(trusts(ca.cert, renewed)).toBe(true);
      await served(renewed);
      expect(await exec('status --live')).toMatchObject({ code: 0, state: 'Healthy' });

      expect(await exec('rotate shop --ca')).toMatchObject({ code: 0, state: 'Rotating' });
      expect(await exec('retire shop')).toMatchObject({ code: 1, reason: 'RetireRefused' });
      const switched = await leafAfter(renewed);
      expect(trusts(ca.cert, switched)).toBe(false);

      // Asked for at once and over again, so only certrotor's look at the pods keeps the old CA in.
      const retired = async () => {
        while ((await exec('retire shop')).code !== 0) await setTimeout(3000);
      };
      await Promise.all([served(switched), retired()]);

      expect(await exec('status --live')).toMatchObject({ code: 0, state: 'Healthy' });
      expect(await exec(`verify --absent-ca ${fingerprints(ca.cert)[0]}`)).toMatchObject({
        code: 0,
      });
      for (const bundle of await shop.bundles())
        expect([fingerprints(bundle).length, trusts(bundle, switched)]).toEqual([1, true]);
      await expectNoCrash();
    }

    const { requests, failures } = await underTraffic([shop.admit], rotate, 100);

    expect(failures).toEqual([]);
    expect(await shop.pods()).toEqual(pods);

    const bundles = await shop.bundles();
    await shop.wipeBundles();
    // Too soon for a sweep to be likely.
    await expect.poll(shop.bundles, { timeout: 10_000 }).toEqual(bundles);
    await annotate(`${requests} admissions; the volumes took ${delays.join(' s and ')} s`);
  },
);

test('the same traffic does see a CA that is dropped while the pods serve its leaf', async () => {
  const shop = await deployShop(node, 'careless');

  const { failures } = await underTraffic([shop.admit], async () => {
    await shop.wipeBundles();
    await eventually('a call fails', () => shop.admit().then(() => false, Boolean));
  });

  expect(failures).toContainEqual(expect.stringContaining('unknown authority'));
});
