import { expect } from 'vitest';
import { encode } from '../support/client.js';
import { trusts } from '../support/pki.js';
import { expectNewPodToWork, trustedEverywhere, useCluster } from '../support/scenario.js';

const { admin, test } = await useCluster();

test.concurrent(
  'a writer that keeps reverting caBundle is named in a Conflict, and trust is still repaired',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ secret: 'empty', targets: ['validating'] });
    const { path, pointer } = shop.target('validating');
    await cli.succeed('reconcile');
    const results = [];

    for (let revert = 1; revert <= 3; revert++) {
      await admin.patch(`${path}?fieldManager=argocd-controller`, [
        { op: 'add', path: pointer, value: encode('\n') },
      ]);
      results.push((await cli.run('reconcile')).result);
      expect(await trustedEverywhere(shop, (await shop.stored()).cert)).toBe(true);
    }

    expect(results.map((result) => result?.reason)).toEqual(['Valid', 'Valid', 'Conflict']);
    expect(results[2]?.message).toContain('argocd-controller');
    expect(results[2]?.message).toContain('RespectIgnoreDifferences=true');
  },
);

test.concurrent(
  'a valid pair that another tool wrote is followed, and the old leaf stays trusted',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ secret: 'empty' });
    await cli.succeed('reconcile');
    const ours = (await shop.stored()).cert;
    const theirs = await shop.render();
    await shop.writePair(theirs);

    await cli.settle();

    expect((await shop.stored()).cert).toBe(theirs.leaf.cert);
    expect(await trustedEverywhere(shop, ours, theirs.leaf.cert)).toBe(true);
  },
);

test.concurrent(
  "a CA rotation completes beside a rotator that copies the Secret's CA over caBundle",
  async ({ scenario, proxy }) => {
    let copy: (() => Promise<void>) | undefined = undefined;
    const access = await proxy({
      async after({ mutates }) {
        if (mutates) await copy?.();
        return undefined;
      },
    });
    const { shop, cli } = await scenario({ layout: 'cert-controller', access });
    const trustHeld: boolean[] = [];
    copy = async () => {
      const { ca, cert } = await shop.stored();
      await shop.setBundles(ca);
      trustHeld.push(await trustedEverywhere(shop, shop.original.leaf.cert, cert));
    };

    await cli.succeed('rotate shop --ca');
    await cli.settle();

    expect(new Set(trustHeld)).toEqual(new Set([true]));
    expect(trusts(shop.original.ca.cert, (await shop.stored()).cert)).toBe(false);
    expect((await cli.succeed('reconcile')).result?.actions).toEqual([]);
    await expectNewPodToWork(shop);
  },
);

test.concurrent(
  'a mismatched pair under failurePolicy Ignore is Broken, though no request fails',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ targets: ['validating'] });
    await admin.patch(shop.target('validating').path, [
      { op: 'add', path: '/webhooks/0/failurePolicy', value: 'Ignore' },
    ]);
    await shop.setBundles((await shop.render()).ca.cert);

    expect(await cli.run('status')).toMatchObject({
      code: 1,
      result: { state: 'Broken', reason: 'CABundleMismatch' },
    });
  },
);
