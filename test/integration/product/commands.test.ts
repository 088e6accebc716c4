import { expect } from 'vitest';
import type { Outcome } from '../../support/operator.js';
import { fingerprints, trusts } from '../../support/pki.js';
import { expectNewPodToWork, trustedEverywhere, useSharedCluster } from '../../support/scenario.js';

const { plane, admin, test } = await useSharedCluster();
const expired = { leaf: { days: [-10, -1] } } as const;
const objects = ({ result }: Outcome) =>
  result?.actions.map(({ verb, object }) => `${verb} ${object}`);

test.concurrent(
  'plan and status never write, and plan lists the writes that reconcile then makes',
  async ({ scenario }) => {
    const { cli, writesDuring } = await scenario(expired);
    let planned: string[] | undefined;

    const writes = await writesDuring(async () => {
      expect((await cli.run('status')).code).toBe(1);
      planned = objects(await cli.run('plan'));
    });

    expect(writes).toEqual([]);
    expect(planned?.length).toBeGreaterThan(0);
    expect(objects(await cli.repair())).toEqual(planned);
  },
);

test.concurrent('a paused Secret stops every write, and status says so', async ({ scenario }) => {
  const { shop, cli, writesDuring } = await scenario(expired);
  await admin.merge(shop.secretPath, { metadata: { annotations: { 'certrotor/paused': 'true' } } });
  await shop.setBundles('');

  expect(await writesDuring(() => cli.run('reconcile'))).toEqual([]);
  expect(await writesDuring(() => cli.run('rotate shop --ca'))).toEqual([]);
  const { result } = await cli.run('status');
  expect(`${result?.reason} ${result?.message}`).toMatch(/paused/i);
});

test.concurrent('monitor mode reports a fault and writes nothing', async ({ scenario }) => {
  const { cli, writesDuring } = await scenario({ ...expired, settings: { mode: 'monitor' } });

  const writes = await writesDuring(async () => {
    expect(await cli.run('reconcile')).toMatchObject({ code: 1, result: { reason: 'Expired' } });
  });

  expect(writes).toEqual([]);
});

test.concurrent('a missing namespace is Skipped and not created', async ({ scenario }) => {
  const { cli } = await scenario({
    settings: { secret: 'nowhere/tls', service: 'nowhere/webhook' },
  });

  expect((await cli.succeed('status')).result?.state).toBe('Skipped');
  expect((await cli.succeed('reconcile')).result?.state).toBe('Skipped');
  expect((await admin.send('GET', '/api/v1/namespaces/nowhere')).status).toBe(404);
});

test.concurrent('the same request ID twice rotates once', async ({ scenario }) => {
  const { shop, cli, writesDuring } = await scenario({ secret: 'empty' });
  await cli.succeed('reconcile');
  const leaves = new Set([(await shop.stored()).cert]);

  for (const id of ['one', 'two']) {
    await cli.succeed(`rotate shop --request-id ${id}`);
    leaves.add((await shop.stored()).cert);
    expect(await writesDuring(() => cli.succeed(`rotate shop --request-id ${id}`))).toEqual([]);
  }

  expect(leaves.size).toBe(3);
});

test.concurrent(
  'retire refuses just after a switch, and with --force drops the earlier CA',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ settings: { propagationDelay: '2m' } });
    const old = shop.original.leaf.cert;
    await cli.succeed('rotate shop --ca');
    cli.advance(121_000);
    await cli.succeed('reconcile');

    expect(await cli.run('retire shop')).toMatchObject({
      code: 1,
      result: { reason: 'RetireRefused' },
    });
    expect(await trustedEverywhere(shop, old)).toBe(true);

    expect(await cli.run('retire shop --force')).toMatchObject({
      code: 1,
      result: { reason: 'BadCertificateServed' },
    });
    for (const bundle of await shop.bundles()) {
      expect(fingerprints(bundle)).toHaveLength(1);
      expect(trusts(bundle, old)).toBe(false);
    }
    await shop.untilRefused();
    await expectNewPodToWork(shop);
  },
);

test.concurrent('issuing a certificate leaves an Event on its Secret', async ({ scenario }) => {
  const { shop, cli } = await scenario({ secret: 'empty' });

  await cli.succeed('reconcile');

  const { items } = await admin.get(`/api/v1/namespaces/${shop.namespace}/events`);
  expect(items).toContainEqual(
    expect.objectContaining({
      reason: expect.stringMatching(/^(LeafIssued|CASwitched)$/),
      involvedObject: expect.objectContaining({ kind: 'Secret', name: 'tls' }),
    }),
  );
});

for (const status of [403, 500]) {
  test.concurrent(`an Event refused with ${status} fails nothing`, async ({ scenario, proxy }) => {
    let refused = 0;
    const access = await proxy({
      before: ({ path }) => (path.includes('/events') && ++refused ? status : undefined),
    });
    const { shop, cli } = await scenario({ secret: 'empty', access });

    expect((await cli.succeed('reconcile')).result?.reason).toBe('Starting');

    expect(refused).toBeGreaterThan(0);
    await expectNewPodToWork(shop);
  });
}

const clash = { name: 'clash', secret: 'other/tls', service: 'other/webhook' };
const target = { targets: ['crd/widgets.example.com'] };
const refusals: Record<string, (shop: { secret: string }) => [object[], RegExp]> = {
  'renewBefore is not less than duration': (shop) => [
    [{ ...shop, duration: '30d', renewBefore: '30d' }],
    /renewBefore/,
  ],
  'two certificates claim one Secret': (shop) => [
    [shop, { ...clash, secret: shop.secret }],
    /secret/i,
  ],
  'two certificates claim one target': (shop) => [
    [
      { ...shop, ...target },
      { ...clash, ...target },
    ],
    /widgets\.example\.com/,
  ],
};

for (const [mistake, make] of Object.entries(refusals)) {
  test.concurrent(`no request is made when ${mistake}`, async ({ scenario }) => {
    const { shop, cli } = await scenario({ secret: 'empty' });
    const [certificates, cause] = make(shop.certificate);
    await cli.configure({ certificates });

    const { code, stderr } = await cli.attempt('reconcile');

    expect(code).toBe(2);
    expect(stderr).toMatch(/certrotor\.yaml:\d+/);
    expect(stderr).toMatch(cause);
    expect(await plane.requests(shop.namespace)).toEqual([]);
  });
}
