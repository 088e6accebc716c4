import { createPrivateKey, X509Certificate } from 'node:crypto';
import { expect } from 'vitest';
import { encode } from '../../support/cluster/client.js';
import { trusts } from '../../support/pki.js';
import { expectNewPodToWork, trustedEverywhere, useSharedCluster } from '../../support/scenario.js';

const { admin, test } = await useSharedCluster();
const keyShape = (pem: string) => [pem.split('\n')[0], createPrivateKey(pem).asymmetricKeyDetails];

for (const layout of ['cert-controller', 'kube-webhook-certgen', 'knative', 'volcano'] as const) {
  test.concurrent(
    `a healthy ${layout} Secret is left as it is, and later renewed in place`,
    async ({ scenario }) => {
      const { shop, cli, observe, writesDuring } = await scenario({ layout });
      const { leaf } = shop.original;
      const secret = await admin.get(shop.secretPath);
      const bundles = await shop.bundles();

      expect((await cli.succeed('reconcile')).result?.state).toBe('Healthy');
      expect(await admin.get(shop.secretPath)).toEqual(secret);
      expect(await shop.bundles()).toEqual(bundles);

      await cli.succeed('rotate shop');
      await cli.settle();
      const renewed = await shop.stored();
      expect(renewed.cert).not.toBe(leaf.cert);
      expect(renewed.key).not.toBe(leaf.key);
      expect(keyShape(renewed.key)).toEqual(keyShape(leaf.key));
      expect(Object.keys(await shop.data())).toEqual(Object.keys(secret.data));
      expect(await trustedEverywhere(shop, leaf.cert, renewed.cert)).toBe(true);
      await expectNewPodToWork(shop);
      expect(await observe(() => cli.succeed('reconcile'))).toMatchObject({
        outcome: { result: { state: 'Healthy' } },
        // It notes the new pod.
        written: [shop.recordPath],
      });
      expect(await writesDuring(() => cli.succeed('reconcile'))).toEqual([]);
    },
  );
}

test.concurrent(
  'a leaf renewed under the CA key in the Secret leaves every caBundle alone',
  async ({ scenario }) => {
    const { shop, cli, writesDuring } = await scenario({
      layout: 'cert-controller',
      leaf: { days: [-300, 20] },
    });

    const writes = await writesDuring(() => cli.succeed('reconcile'));

    const { cert } = await shop.stored();
    expect(cert).not.toBe(shop.original.leaf.cert);
    expect(trusts(shop.original.ca.cert, cert)).toBe(true);
    expect(writes.filter((write) => write.includes('webhookconfigurations'))).toEqual([]);
  },
);

test.concurrent(
  "a rotated CA is one that cert-controller's own rotator accepts",
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ layout: 'cert-controller' });

    await cli.succeed('rotate shop --ca');
    await cli.settle();

    const data = await shop.data();
    const signer = new X509Certificate(data['ca.crt']);
    expect(data['ca.key']).not.toBe(shop.original.ca.key);
    expect(data['ca.key']).toMatch(/^-----BEGIN RSA PRIVATE KEY/);
    expect(signer.checkPrivateKey(createPrivateKey(data['ca.key']))).toBe(true);
    expect(signer.subjectAltName).toBe('DNS:shop-ca');
    expect(signer.subject).toBe(new X509Certificate(shop.original.ca.cert).subject);
    await expectNewPodToWork(shop);
  },
);

test.concurrent('an Opaque Secret keeps its type, labels and other keys', async ({ scenario }) => {
  const { shop, cli } = await scenario({ leaf: { days: [-10, -1] } });
  const extras = { metadata: { labels: { team: 'shop' } }, data: { 'config.ini': encode('a=1') } };
  await admin.merge(shop.secretPath, extras);

  await cli.repair();

  expect(await admin.get(shop.secretPath)).toMatchObject({ type: 'Opaque', ...extras });
  await expectNewPodToWork(shop);
});

test.concurrent(
  'an immutable Secret gets a clear reason and is not deleted',
  async ({ scenario }) => {
    const { shop, cli } = await scenario({ leaf: { days: [-10, -1] } });
    const secret = await admin.merge(shop.secretPath, { immutable: true });

    const outcome = await cli.run('reconcile');

    expect(outcome).toMatchObject({
      code: 1,
      result: { state: 'Broken', reason: 'SecretImmutable' },
    });
    expect(await admin.get(shop.secretPath)).toEqual(secret);
  },
);

for (const algorithm of ['rsa-2048', 'ecdsa-p384']) {
  test.concurrent(
    `a missing Secret is created with an ${algorithm} pair that the API server accepts`,
    async ({ scenario }) => {
      const { shop, cli } = await scenario({ secret: 'absent', settings: { algorithm } });

      await cli.succeed('reconcile');

      expect(createPrivateKey((await shop.stored()).key).asymmetricKeyDetails).toMatchObject(
        algorithm === 'rsa-2048' ? { modulusLength: 2048 } : { namedCurve: 'secp384r1' },
      );
      await expectNewPodToWork(shop);
    },
  );
}
