import { X509Certificate } from 'node:crypto';
import { expect } from 'vitest';
import { encode } from '../../support/cluster/client.js';
import { certificatesIn, fingerprints, trusts } from '../../support/pki.js';
import { verdictOf } from '../../support/runs.js';
import { expectNewPodToWork, trustedEverywhere, useSharedCluster } from '../../support/scenario.js';
import type { InstallOptions } from '../../support/webhook/install.js';

const { admin, test } = await useSharedCluster();

const faults: Record<string, InstallOptions> = {
  NoSubjectAltName: { namespace: 'cn', leaf: { subject: 'CN=webhook.cn.svc', names: [] } },
  NameMissing: { leaf: { names: ['webhook.elsewhere.svc'] } },
  Expired: { leaf: { days: [-365, -1] } },
  NotYetValid: { leaf: { days: [2, 365] } },
  CAExpired: { ca: { days: [-365, -1] }, leaf: { days: [-30, 300] } },
};

for (const [reason, options] of Object.entries(faults)) {
  test.concurrent(
    `a leaf that the API server refuses is reported as ${reason} and reissued`,
    async ({ scenario }) => {
      const { shop, cli } = await scenario(options);
      await shop.untilRefused();
      expect(await cli.run('status')).toMatchObject({
        code: 1,
        result: { state: 'Broken', reason },
      });

      const repaired = await cli.run('reconcile');

      expect([repaired.code, verdictOf(repaired)]).toEqual([1, 'Broken BadCertificateServed']);
      await expectNewPodToWork(shop);
      expect(verdictOf(await cli.run('status'))).toBe('Healthy Valid');
    },
  );
}

test.concurrent('a leaf that does not match its key is reissued', async ({ scenario }) => {
  const { shop, cli } = await scenario();
  await admin.merge(shop.secretPath, {
    data: { 'tls.key': encode((await shop.render()).leaf.key) },
  });
  expect((await cli.run('status')).result).toMatchObject({
    state: 'Due',
    reason: 'KeyMismatch',
    message: expect.stringContaining('Once the pods load the Secret'),
  });
  expect(verdictOf(await cli.run('status --no-live'))).toBe('Broken KeyMismatch');

  await cli.run('reconcile');
  cli.advance();
  await cli.settle();

  expect(await trustedEverywhere(shop, shop.original.leaf.cert)).toBe(true);
  await expectNewPodToWork(shop);
});

test.concurrent(
  'a CA with the right name and the wrong key is found out by its signature',
  async ({ scenario }) => {
    const { shop, cli } = await scenario();
    const { ca: namesake } = await shop.render();
    await shop.writePair({ ca: namesake, leaf: shop.original.leaf });
    await shop.setBundles(namesake.cert);
    await shop.untilRefused();
    expect((await cli.run('status')).result).toMatchObject({
      state: 'Broken',
      reason: 'Untrusted',
    });

    await cli.repair();

    await expectNewPodToWork(shop);
  },
);

for (const loss of ['emptied', 'deleted']) {
  for (const record of ['kept', 'deleted']) {
    test.concurrent(
      `a Secret that is ${loss}, with the record ${record}, is reissued and the old CA stays trusted`,
      async ({ scenario }) => {
        const { shop, cli } = await scenario({ secret: 'empty' });
        await cli.succeed('reconcile');
        await expectNewPodToWork(shop);
        const served = (await shop.stored()).cert;

        if (loss === 'emptied') await admin.merge(shop.secretPath, { data: null });
        else await admin.delete(shop.secretPath);
        if (record === 'deleted') await admin.delete(shop.recordPath);
        await cli.run('reconcile');
        cli.advance();
        await cli.settle();

        const { cert } = await shop.stored();
        expect(cert).not.toBe(served);
        expect(await trustedEverywhere(shop, served, cert)).toBe(true);
        await expectNewPodToWork(shop);
      },
    );
  }
}

test.concurrent(
  'a name added to a working certificate whose CA key is gone waits out the delay',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({
      settings: { dnsNames: ['shop.example.com'], propagationDelay: '2m' },
    });

    await cli.run('reconcile');
    await cli.run('reconcile');
    expect((await shop.stored()).cert).toBe(shop.original.leaf.cert);
    for (const bundle of await shop.bundles()) expect(fingerprints(bundle)).toHaveLength(2);

    cli.advance(121_000);
    await cli.succeed('reconcile');
    const { cert } = await shop.stored();
    expect(new X509Certificate(cert).checkHost('shop.example.com')).toBeDefined();
    expect(await trustedEverywhere(shop, shop.original.leaf.cert, cert)).toBe(true);
  },
);

test.concurrent(
  'a retired pair restored from a backup is not trusted again',
  async ({ scenario }) => {
    const { shop, cli } = await scenario();
    await cli.succeed('rotate shop --ca');
    await cli.settle();
    await shop.pod.restart();
    await cli.succeed('retire shop --force');

    await shop.writePair(shop.original);
    await cli.succeed('reconcile');

    const { cert, ca } = await shop.stored();
    expect(cert).not.toBe(shop.original.leaf.cert);
    for (const bundle of [ca, ...(await shop.bundles())])
      expect(trusts(bundle, shop.original.leaf.cert)).toBe(false);
    await expectNewPodToWork(shop);
  },
);

test.concurrent(
  'a service and namespace of 63 characters give a short CN and complete SANs',
  async ({ scenario }) => {
    const [service, namespace] = ['s'.repeat(63), 'n'.repeat(63)];
    const { shop, cli } = await scenario({ service, namespace, secret: 'empty' });

    await cli.succeed('reconcile');

    const { cert, ca } = await shop.stored();
    for (const { subject } of certificatesIn(cert + ca)) expect(subject).toMatch(/^CN=.{1,64}$/m);
    expect(new X509Certificate(cert).subjectAltName?.split(', ').sort()).toEqual(
      [service, `${service}.${namespace}`, shop.dnsName, `${shop.dnsName}.cluster.local`].map(
        (name) => `DNS:${name}`,
      ),
    );
    await expectNewPodToWork(shop);
  },
);

test.concurrent(
  'a cluster whose clock is five minutes behind accepts the new certificate at once',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ secret: 'empty' });
    cli.skew(5 * 60_000);

    await cli.succeed('reconcile');

    const { cert, ca } = await shop.stored();
    for (const { validFrom } of certificatesIn(cert + ca))
      expect(Date.parse(validFrom)).toBeLessThan(Date.now());
    await expectNewPodToWork(shop);
  },
);
