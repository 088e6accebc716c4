// Outages that only a node can have, with the rights that `manifests` prints.
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.js';
import type { Json } from '../support/cluster/client.js';
import { CONTAINER_PORT } from '../support/cluster/network.js';
import { confinedUser } from '../support/cluster/rbac.js';
import { eventually } from '../support/eventually.js';
import { webhookPod } from '../support/node/pods.js';
import { deployShop } from '../support/node/shop.js';
import { useNode } from '../support/node/use.js';
import { createOperator } from '../support/operator.js';
import { makeCa, makeLeaf } from '../support/pki.js';
import { MUTATING, VALIDATING } from '../support/webhook/callers.js';
import { PAST_RELOAD } from '../support/webhook/deployment.js';
import { tlsData } from '../support/webhook/product-shapes.js';
import { verdictIn } from '../support/webhook/verdicts.js';

const node = await useNode();
const { admin } = node;

/** A listed webhook of two pods that are never restarted, and a monitor that may read no Secret. */
async function watched(namespace: string) {
  const shop = await deployShop(node, namespace);
  const operator = async (name: string, settings: object) => {
    const { access, grant } = await confinedUser(node, `${namespace}-${name}`);
    return createOperator(node.folder, { main: access }, settings, grant);
  };
  const listed = await operator('listed', {
    certificates: [{ ...shop.certificate, restart: 'never' }],
  });
  const monitor = await operator('monitor', { discovery: {} });
  const id = `${namespace}/webhook`;

  async function verdicts(): Promise<string[]> {
    const all = await Promise.all([
      monitor.run('scan'),
      monitor.run('reconcile'),
      listed.run('status'),
      listed.run('reconcile'),
    ]);
    return all.map((outcome, index) => verdictIn(outcome, index < 2 ? id : 'shop'));
  }
  const untilRefused = () => eventually('a call fails', () => shop.admit().then(() => '', String));
  expect(await verdicts()).toEqual(Array(4).fill('Healthy Valid'));
  /** What someone who has only the API server's error is shown first, with either's rights. */
  async function firstFaults(error: string): Promise<(string | undefined)[]> {
    const shown = await Promise.all([listed, monitor].map((cli) => runCli(['status', error], cli)));
    return shown.map(({ stdout }) => /first fault +(\w+)/.exec(stdout)?.[1]);
  }
  return { listed, firstFaults, verdicts, untilRefused, base: `/api/v1/namespaces/${namespace}` };
}

/** One more pod behind the Service, which is ready and an endpoint when this resolves. */
async function addPod(namespace: string, name: string, spec: object): Promise<void> {
  await admin.create(`/api/v1/namespaces/${namespace}/pods`, {
    metadata: { name, labels: { app: 'webhook' } },
    spec,
  });
  await eventually(`${name} is an endpoint`, async () =>
    (await admin.get(`/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices`)).items
      .flatMap(({ endpoints }: Json) => endpoints ?? [])
      .some(({ targetRef, conditions }: Json) => targetRef.name === name && conditions.ready),
  );
}

test.concurrent(
  'a pod that reads its Secret once is Due after a renewal, and Broken once calls fail',
  async () => {
    const { listed, verdicts, untilRefused } = await watched('stale');
    await addPod(
      'stale',
      'reads-once',
      webhookPod(
        { secret: { secretName: 'tls' } },
        {
          env: [
            { name: 'PORT', value: String(CONTAINER_PORT) },
            { name: 'READ_ONCE', value: '1' },
          ],
        },
      ),
    );
    await listed.succeed('rotate shop --ca');
    await listed.settle();
    listed.advance(PAST_RELOAD);
    const { result } = await listed.succeed('status');
    expect(result).toMatchObject({
      state: 'Due',
      reason: 'StaleCertificateServed',
      message: expect.stringContaining('reads-once'),
    });
    expect((await listed.run('retire shop')).result?.reason).toBe('RetireRefused');

    await listed.run('retire shop --force');
    expect(await untilRefused()).toContain('unknown authority');
    expect(await verdicts()).toEqual([
      'Broken CABundleMismatch',
      'Broken CABundleMismatch',
      'Broken BadCertificateServed',
      'Broken BadCertificateServed',
    ]);
  },
);

test.concurrent('a pod of another instance behind the Service is Broken', async () => {
  const { verdicts, firstFaults, untilRefused, base, listed } = await watched('mixed');
  const other = await makeLeaf(await makeCa(), { names: ['webhook.mixed.svc'] });
  await admin.create(`${base}/secrets`, {
    metadata: { name: 'other' },
    stringData: tlsData(other),
  });
  await addPod('mixed', 'other', webhookPod({ secret: { secretName: 'other' } }));

  expect(await untilRefused()).toContain('unknown authority');
  expect(await verdicts()).toEqual([
    'Broken CABundleMismatch',
    'Broken CABundleMismatch',
    'Broken BadCertificateServed',
    'Broken BadCertificateServed',
  ]);
  expect((await listed.run('status')).result?.message).toContain('pod mixed/other:9443');
  expect(await firstFaults(await untilRefused())).toEqual(['Serves', 'Serves']);
});

test.concurrent(
  "a firewall that drops the API server's calls to a ready pod is Broken",
  async () => {
    const { verdicts, firstFaults, untilRefused, base } = await watched('walled');
    const [{ status }] = (await admin.get(`${base}/pods`)).items;
    for (const collection of [VALIDATING, MUTATING])
      await admin.patch(`${collection}/walled`, [
        { op: 'add', path: '/webhooks/0/timeoutSeconds', value: 5 },
      ]);
    // The kubelet's probes take the same way and must go on passing. They send no data.
    await node.run(
      'nft',
      `add table ip wall; add chain ip wall out { type filter hook output priority 0; }; add rule ip wall out ip daddr ${status.podIP} tcp dport ${CONTAINER_PORT} meta length gt 100 drop`,
    );

    expect(await untilRefused()).toMatch(/deadline exceeded|timeout/i);
    expect(await verdicts()).toEqual(Array(4).fill('Broken PodUnreachable'));
    expect(await firstFaults(await untilRefused())).toEqual(['Pod', 'Pod']);
    await node.run('nft', 'delete table ip wall');
    expect(await verdicts()).toEqual(Array(4).fill('Healthy Valid'));
  },
);
