import { expect } from 'vitest';
import { trusts } from '../../support/pki.js';
import { expectNewPodToWork, useSharedCluster } from '../../support/scenario.js';
import { underTraffic } from '../../support/webhook/traffic.js';

const { test } = await useSharedCluster();
const targets = ['validating', 'mutating', 'crd', 'apiservice'] as const;

// webhook-pod.test.ts shows that the same pods and traffic count failures for a careless rotator.
for (const lag of [2000, 'never'] as const) {
  test.concurrent(
    `no call fails through leaf renewal and CA rotation (lag: ${lag})`,
    async ({ scenario }) => {
      const { shop, cli } = await scenario({
        lag,
        targets,
        leaf: { days: [-360, 5] },
        settings: { propagationDelay: '3s' },
      });
      await shop.untilWorking();
      const history = [await shop.stored()];

      const { requests, failures } = await underTraffic(Object.values(shop.calls), async () => {
        for (const command of ['reconcile --wait', 'rotate shop', 'rotate shop --ca --wait']) {
          await cli.succeed(command);
          history.push(await shop.stored());
          if (lag !== 'never') await shop.untilReloaded();
        }
      });

      expect(failures).toEqual([]);
      expect(requests).toBeGreaterThan(30);
      const [first, adopted, renewed, rotated] = history;
      expect(new Set(history.map(({ cert }) => cert)).size).toBe(4);
      expect(trusts(adopted.ca, renewed.cert)).toBe(true);
      expect(trusts(renewed.ca, rotated.cert)).toBe(false);
      expect(shop.pod.serving()).toBe(lag === 'never' ? first.cert : rotated.cert);
      await expectNewPodToWork(shop);
    },
  );
}

test.concurrent(
  'no call fails while three runs rotate the same CA at once',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({
      lag: 0,
      ca: { days: [-3600, 50] },
      leaf: { days: [-1, 50] },
      settings: { propagationDelay: '3s' },
    });
    await shop.untilWorking();

    const { failures } = await underTraffic([shop.calls.admission], async () => {
      await Promise.all([1, 2, 3].map(() => cli.succeed('reconcile --wait')));
      await shop.untilReloaded();
    });

    expect(failures).toEqual([]);
    expect(trusts(shop.original.ca.cert, (await shop.stored()).cert)).toBe(false);
  },
);
