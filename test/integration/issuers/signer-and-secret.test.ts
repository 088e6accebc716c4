import { X509Certificate } from 'node:crypto';
import { afterAll, expect } from 'vitest';
import { encode, type Json } from '../../support/cluster/client.js';
import { startSigner } from '../../support/cluster/controller-manager.js';
import { eventually } from '../../support/eventually.js';
import { createOperator, isSettled } from '../../support/operator.js';
import { makeCa, type Pair, trusts } from '../../support/pki.js';
import { expectNewPodToWork, useCluster } from '../../support/scenario.js';
import { install } from '../../support/webhook/install.js';
import { underTraffic } from '../../support/webhook/traffic.js';

const { plane, admin, test } = await useCluster();
const signer = await startSigner(plane);
afterAll(() => signer.stop());

const CSRS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
/** The one built-in signer that grants server auth. */
const kubeletServing = (ca = plane.product.ca) => ({
  signerName: 'kubernetes.io/kubelet-serving',
  caBundle: { inline: ca },
  subject: { commonName: 'system:node:webhook', organization: 'system:nodes' },
});

async function requestsOf(user: string): Promise<Json[]> {
  return (await admin.get(CSRS)).items.filter(({ spec }: Json) => spec.username === user);
}

async function decide(user: string, type: 'Approved' | 'Denied') {
  const { metadata } = (await requestsOf(user)).find(({ status }) => !status.conditions);
  const path = `${CSRS}/${metadata.name}`;
  await admin.merge(`${path}/approval`, {
    status: { conditions: [{ type, status: 'True', reason: 'ByHand' }] },
  });
  if (type === 'Approved')
    await eventually('it is signed', async () => (await admin.get(path)).status.certificate);
}

test.concurrent(
  "a cluster's signer takes over with one request and no failed admission",
  async ({ scenario }) => {
    const { shop, cli, user, writesDuring } = await scenario({
      lag: 0,
      settings: { issuer: kubeletServing() },
    });
    await shop.untilWorking();

    const { failures } = await underTraffic(Object.values(shop.calls), async () => {
      for (const runs of [3, 1]) {
        const outcomes = await Promise.all(
          Array.from({ length: runs }, () => cli.succeed('reconcile')),
        );
        expect(outcomes[0]!.result?.reason).toBe('AwaitingSignature');
      }
      expect(await requestsOf(user)).toHaveLength(1);
      await decide(user, 'Approved');
      expect((await cli.succeed('reconcile')).result?.reason).toBe('AwaitingPropagation');
      expect((await shop.stored()).cert).toBe(shop.original.leaf.cert);
      await cli.settle();
      await shop.untilReloaded();
    });

    expect([failures, trusts(plane.product.ca, (await shop.stored()).cert)]).toEqual([[], true]);
    // This one may note that the pod has reloaded.
    expect((await cli.succeed('reconcile')).result?.state).toBe('Healthy');
    expect(await writesDuring(() => cli.succeed('reconcile'))).toEqual([]);
    await expectNewPodToWork(shop);
  },
);

test.concurrent(
  'a denial is reported, and so is a certificate that does not chain to caBundle',
  async ({ scenario }) => {
    const { shop, cli, user } = await scenario({
      settings: { issuer: kubeletServing((await makeCa()).cert) },
    });
    await cli.succeed('reconcile');
    await decide(user, 'Denied');
    expect(await cli.run('reconcile')).toMatchObject({
      code: 1,
      result: { reason: 'RequestDenied', message: expect.stringContaining('ByHand') },
    });

    const [{ metadata, spec }] = await requestsOf(user);
    await admin.delete(`${CSRS}/${metadata.name}`);
    const impostor = {
      request: spec.request,
      signerName: 'kubernetes.io/kube-apiserver-client',
      usages: ['client auth'],
    };
    await admin.create(CSRS, { metadata: { name: metadata.name }, spec: impostor });
    expect((await cli.run('reconcile')).result?.message).toContain('do not approve it');

    await cli.succeed('rotate shop');
    await decide(user, 'Approved');
    expect(await cli.run('reconcile')).toMatchObject({
      code: 1,
      result: { reason: 'BadCertificateIssued' },
    });
    expect([(await shop.stored()).cert, await shop.bundle('validating')]).toEqual([
      shop.original.leaf.cert,
      shop.original.ca.cert,
    ]);
  },
);

test.concurrent(
  "an organisation's intermediate is served, and its root changed, with no failed admission",
  async () => {
    const shop = await install(plane, { secret: 'empty', lag: 500 });
    async function holdInHub(root: Pair) {
      const { cert, key } = await makeCa({ subject: 'CN=webhooks' }, root);
      const data = { 'tls.crt': encode(cert), 'tls.key': encode(key), 'ca.crt': encode(root.cert) };
      await admin.apply('/api/v1/namespaces/default/secrets/org-ca', 'test', {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name: 'org-ca' },
        data,
      });
    }
    const [first, second] = [
      await makeCa({ subject: 'CN=root' }),
      await makeCa({ subject: 'CN=root' }),
    ];
    await holdInHub(first);
    const cli = await createOperator(
      plane.folder,
      { main: plane.product },
      {
        hub: { kubeconfig: './kubeconfig', context: 'main' },
        certificates: [
          {
            ...shop.certificate,
            issuer: { caSecret: 'default/org-ca' },
            usages: ['client auth'],
            propagationDelay: '2s',
          },
        ],
      },
    );
    await cli.succeed('reconcile');
    await shop.untilWorking();

    const { failures } = await underTraffic(Object.values(shop.calls), async () => {
      await holdInHub(second);
      expect((await cli.succeed('reconcile --wait')).results.map(isSettled)).toEqual([true]);
      await shop.untilReloaded();
      expect((await cli.succeed('status')).result?.state).toBe('Healthy');
    });

    expect([failures, await shop.bundle('validating')]).toEqual([[], first.cert + second.cert]);
    expect(new X509Certificate((await shop.stored()).cert).keyUsage).toHaveLength(2);
    await shop.setBundles(second.cert);
    await shop.untilWorking();
    await shop.remove();
  },
);
