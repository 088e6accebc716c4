import { expect } from 'vitest';
import { useSharedCluster } from '../../support/scenario.js';
import { underTraffic } from '../../support/webhook/traffic.js';

const { test } = await useSharedCluster();

// The control for zero-downtime.test.ts: the same pods and traffic do see a careless rotator.
for (const lag of [2000, 'never'] as const) {
  test.concurrent(
    `swapping the leaf and the CA at once fails calls (lag: ${lag})`,
    async ({ scenario }) => {
      const { shop } = await scenario({
        lag,
        targets: ['validating', 'mutating', 'crd', 'apiservice'],
      });
      await shop.untilWorking();
      const calls = Object.values(shop.calls);
      expect((await underTraffic(calls, async () => undefined)).failures).toEqual([]);

      const { failures } = await underTraffic(calls, async () => {
        const next = await shop.render();
        await shop.writePair(next);
        await shop.setBundles(next.ca.cert);
        await (lag === 'never' ? shop.untilRefused() : shop.untilReloaded());
      });

      expect(failures).toContainEqual(expect.stringMatching(/configmaps.*unknown authority/));
      expect(failures).toContainEqual(expect.stringMatching(/prices: 503/));
      await shop.pod.restart();
      await shop.untilWorking();
    },
  );
}
