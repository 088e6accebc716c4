import { expect } from 'vitest';
import { fingerprints, makeCa } from '../../support/pki.js';
import { expectNewPodToWork, trustedEverywhere, useSharedCluster } from '../../support/scenario.js';

const { admin, test } = await useSharedCluster();

const resets = {
  nothing: '',
  'the placeholder Cg==': '\n',
  junk: 'not a certificate',
  'an expired CA': (await makeCa({ days: [-365, -1] })).cert,
};

for (const [name, content] of Object.entries(resets)) {
  test.concurrent(
    `a caBundle reset to ${name} is restored with no reissue`,
    async ({ scenario }) => {
      const { shop, cli } = await scenario();
      const secret = await admin.get(shop.secretPath);
      await shop.setBundles(content);
      await shop.untilRefused();

      await cli.succeed('reconcile');

      await shop.untilWorking();
      expect(await admin.get(shop.secretPath)).toEqual(secret);
      for (const bundle of await shop.bundles())
        expect(fingerprints(bundle)).toEqual(fingerprints(shop.original.ca.cert));
    },
  );
}

test.concurrent(
  "a caBundle reset to a stranger's CA is restored at once, and that CA goes after the delay",
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ secret: 'empty', settings: { propagationDelay: '2m' } });
    await cli.succeed('reconcile');
    const { cert, ca } = await shop.stored();
    const stranger = await shop.render();
    await shop.setBundles(stranger.ca.cert);

    await cli.succeed('reconcile');
    expect(await trustedEverywhere(shop, cert, stranger.leaf.cert)).toBe(true);

    cli.advance(121_000);
    await cli.succeed('reconcile');
    for (const bundle of await shop.bundles())
      expect(fingerprints(bundle)).toEqual(fingerprints(ca));
    expect((await shop.stored()).cert).toBe(cert);
  },
);

test.concurrent(
  'a fail-closed webhook that guards Secrets is repaired before any Secret is written',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ guards: 'secrets', leaf: { days: [-360, 5] } });
    await shop.setBundles('');
    await shop.untilRefused();

    await cli.settle();

    expect((await shop.stored()).cert).not.toBe(shop.original.leaf.cert);
    await expectNewPodToWork(shop);
  },
);

test.concurrent(
  'the same webhook with an expired leaf is named as a deadlock, with the way out',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({
      guards: 'secrets',
      targets: ['validating'],
      leaf: { days: [-365, -1] },
    });
    const { path } = shop.target('validating');
    await shop.untilRefused();

    const { code, result } = await cli.run('reconcile');

    expect(code).toBe(1);
    expect(result).toMatchObject({ state: 'Broken', reason: 'AdmissionDeadlock' });
    expect((await admin.get(path)).webhooks[0].failurePolicy).toBe('Fail');

    const commands = (result?.message ?? '').matchAll(
      /kubectl .*patch validatingwebhookconfiguration (\S+) -p '(.*)'/g,
    );
    const [open, close] = [...commands].map(([, name, patch]) => ({
      name,
      patch: JSON.parse(patch),
    }));
    expect([open?.name, close?.name], result?.message).toEqual([shop.namespace, shop.namespace]);
    await admin.strategicMerge(path, open.patch);
    await cli.settle();
    await admin.strategicMerge(path, close.patch);
    expect((await admin.get(path)).webhooks[0].failurePolicy).toBe('Fail');
    await expectNewPodToWork(shop);
  },
);
