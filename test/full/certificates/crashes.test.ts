import { expect } from 'vitest';
import { killAfterWrite } from '../../support/cluster/proxy.js';
import { isSettled } from '../../support/operator.js';
import { fingerprints } from '../../support/pki.js';
import {
  expectNewPodToWork,
  type ScenarioOptions,
  trustedEverywhere,
  useSharedCluster,
} from '../../support/scenario.js';

const { test } = await useSharedCluster();

const situations: Record<string, ScenarioOptions> = {
  'a first install': { secret: 'empty' },
  'a CA rotation': { ca: { days: [-3600, 50] }, leaf: { days: [-1, 50] } },
};

for (const [situation, options] of Object.entries(situations)) {
  test.concurrent(
    `killed after any one write of ${situation}, trust holds and the next run finishes`,
    async ({ scenario, proxy }) => {
      /** False when the work took fewer writes than that. */
      async function dieAfter(fatalWrite: number): Promise<boolean> {
        const kill = new AbortController();
        const access = await proxy(killAfterWrite(fatalWrite, kill));
        const { shop, cli } = await scenario({ ...options, access });
        const before = (await shop.stored()).cert;
        for (let run = 1; !kill.signal.aborted; run++) {
          expect(run, 'runs to finish').toBeLessThan(5);
          const { code, result } = await cli.run('reconcile', kill.signal);
          if (result && isSettled(result)) return false;
          expect([0, null]).toContain(code);
          cli.advance();
        }

        const served = [before, (await shop.stored()).cert].filter(Boolean);
        expect(await trustedEverywhere(shop, ...served), `after write ${fatalWrite}`).toBe(true);
        await cli.settle();
        const { cert } = await shop.stored();
        expect(cert).not.toBe(before);
        expect(await trustedEverywhere(shop, ...served, cert)).toBe(true);
        await expectNewPodToWork(shop);
        return true;
      }

      let deaths = 0;
      while (await dieAfter(deaths + 1)) deaths++;
      // At the least the record, the Secret and two targets.
      expect(deaths).toBeGreaterThanOrEqual(4);
    },
  );
}

test.concurrent('a write whose reply is lost is not made twice', async ({ scenario, proxy }) => {
  const dropped = new Set<string>();
  const access = await proxy({
    after({ mutates, path }) {
      if (!mutates || dropped.has(path)) return undefined;
      dropped.add(path);
      return 'drop';
    },
  });
  const { shop, cli } = await scenario({ secret: 'empty', access });

  // A lost reply may end a run, but each path loses only one.
  for (let run = 0; run <= dropped.size; run++) await cli.run('reconcile');
  await cli.settle();

  expect(dropped.size).toBeGreaterThanOrEqual(4);
  for (const bundle of await shop.bundles()) expect(fingerprints(bundle)).toHaveLength(1);
  await expectNewPodToWork(shop);
});

test.concurrent(
  'two runs that race on an empty Secret leave one CA, which every target trusts',
  async ({ scenario, proxy }) => {
    // The first write is held until the other run's arrives, so both have decided on an empty Secret.
    let release: (() => void) | undefined;
    const access = await proxy({
      async before({ mutates }) {
        if (mutates && release) release();
        else if (mutates) await new Promise<void>((resolve) => (release = resolve));
        return undefined;
      },
    });
    const { shop, cli } = await scenario({ secret: 'empty', access });

    await Promise.all([cli.succeed('reconcile'), cli.succeed('reconcile')]);

    const { ca } = await shop.stored();
    expect(fingerprints(ca)).toHaveLength(1);
    for (const bundle of await shop.bundles())
      expect(fingerprints(bundle)).toEqual(fingerprints(ca));
    await expectNewPodToWork(shop);
  },
);
