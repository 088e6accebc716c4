import { join } from 'node:path';
import { expect, type TestContext } from 'vitest';
import { livePermissions } from '../../../lib/certificates/permissions.js';
import { loadConfig } from '../../../lib/config/load.js';
import { rbacManifests } from '../../../lib/manifests/rbac.js';
import { startKubelet } from '../../support/cluster/kubelet.js';
import { applyManifest, isAllowed } from '../../support/cluster/rbac.js';
import { eventually } from '../../support/eventually.js';
import type { Operator } from '../../support/operator.js';
import { makeLeaf } from '../../support/pki.js';
import { trustedEverywhere, useCluster } from '../../support/scenario.js';
import type { Install } from '../../support/webhook/install.js';
import { startPod } from '../../support/webhook/pod.js';

const { plane, admin, test } = await useCluster();

/** Puts a node behind the scenario's Service, and grants the live check's rights but for `withheld`. */
async function onNode(
  { shop, cli, user }: { shop: Install; cli: Operator; user: string },
  onTestFinished: TestContext['onTestFinished'],
  withheld?: string,
) {
  const kubelet = await startKubelet(plane, shop.namespace);
  onTestFinished(kubelet.stop);
  const ports = [
    { name: 'metrics', port: 443, targetPort: 8080 },
    { name: 'webhook', port: shop.pod.port, targetPort: 'https' },
  ];
  await admin.merge(`/api/v1/namespaces/${shop.namespace}/services/webhook`, {
    spec: { type: 'ClusterIP', externalName: null, selector: { app: 'webhook' }, ports },
  });
  const { certificates } = await loadConfig(join(cli.folder, 'certrotor.yaml'));
  const rights = certificates
    .flatMap(livePermissions)
    .filter(({ resource }) => resource !== withheld);
  for (const manifest of rbacManifests(`${user}-live`, [{ kind: 'User', name: user }], rights))
    await applyManifest(admin, manifest);
  for (const right of rights)
    await eventually('the role is in force', () => isAllowed(admin, user, right));
  await cli.settle();
  return kubelet;
}

test.concurrent(
  'a fresh Secret is Due until the pod serves it',
  async ({ scenario, onTestFinished }) => {
    const given = await scenario();
    const { shop, cli, writesDuring } = given;
    const kubelet = await onNode(given, onTestFinished);
    await kubelet.run('web-0', shop.pod.port);
    await kubelet.run('starting', 'refuses', { ready: false });
    await cli.succeed('rotate shop');
    await cli.settle();

    const { result } = await cli.run('status --live');
    expect(result).toMatchObject({ state: 'Due', reason: 'StaleCertificateServed' });
    expect(result?.message).toContain(`pod ${shop.namespace}/web-0:9443`);

    await shop.pod.restart();
    expect(await writesDuring(() => cli.succeed('status --live'))).toEqual([]);
    expect((await cli.run('status --live')).result?.state).toBe('Healthy');
    await eventually('every tunnel is closed', async () => kubelet.openTunnels() === 0);
  },
);

test.concurrent(
  'one replica with an untrusted leaf is Broken, and named',
  async ({ scenario, onTestFinished }) => {
    const given = await scenario();
    const { shop, cli } = given;
    const kubelet = await onNode(given, onTestFinished);
    const stray = await startPod(async () => (await shop.render()).leaf, 'never');
    const misnamed = await startPod(
      () => makeLeaf(shop.original.ca, { names: ['other.test'] }),
      'never',
    );
    onTestFinished(stray.stop);
    onTestFinished(misnamed.stop);
    await kubelet.run('good', shop.pod.port);
    await kubelet.run('stray', stray.port);
    await kubelet.run('misnamed', misnamed.port);

    const { result, code } = await cli.run('status --live');

    expect(code).not.toBe(0);
    expect(result).toMatchObject({ state: 'Broken', reason: 'BadCertificateServed' });
    expect(result?.message).toMatch(
      /stray:9443: .*not trusted by .*ValidatingWebhookConfiguration/,
    );
    expect(result?.message).toMatch(/misnamed:9443: .*lacks the name webhook\./);
  },
);

test.concurrent(
  'no ready pod, a closed port and a silent pod are Unreachable',
  async ({ scenario, onTestFinished }) => {
    const given = await scenario();
    const kubelet = await onNode(given, onTestFinished);
    expect((await given.cli.run('status --live')).result).toMatchObject({
      state: 'Unreachable',
      reason: 'NoReadyPod',
    });

    await kubelet.run('closed', 'refuses');
    await kubelet.run('hung', 'silent');
    const { result } = await given.cli.run('status --live');

    expect(result).toMatchObject({ state: 'Unreachable', reason: 'ProbeFailed' });
    expect(result?.message).toMatch(/closed:9443: .*connection refused/);
    expect(result?.message).toMatch(/hung:9443: .*within 10s/);
    await eventually('every tunnel is closed', async () => kubelet.openTunnels() === 0);
  },
);

test.concurrent(
  'a refused port-forward names the missing verb',
  async ({ scenario, onTestFinished }) => {
    const given = await scenario();
    const kubelet = await onNode(given, onTestFinished, 'pods/portforward');
    await kubelet.run('web-0', given.shop.pod.port);

    const { result } = await given.cli.run('status --live');

    expect(result).toMatchObject({ state: 'Unreachable', reason: 'ProbeFailed' });
    expect(result?.message).toContain('needs permission to get pods/portforward');
  },
);

test.concurrent(
  'retire waits for proof that the old leaf is served no more',
  async ({ scenario, onTestFinished }) => {
    const given = await scenario();
    const { shop, cli } = given;
    const kubelet = await onNode(given, onTestFinished);
    await kubelet.run('web-0', shop.pod.port);
    await cli.succeed('rotate shop --ca');
    await cli.settle();
    cli.advance();

    const refused = await cli.run('retire shop');
    expect(refused.result?.reason).toBe('RetireRefused');
    expect(refused.result?.message).toContain('web-0');
    expect(await trustedEverywhere(shop, shop.original.leaf.cert)).toBe(true);

    await shop.pod.restart();
    await cli.succeed('retire shop');
    expect(await trustedEverywhere(shop, shop.original.leaf.cert)).toBe(false);
    expect(await trustedEverywhere(shop, (await shop.stored()).cert)).toBe(true);
  },
);

test.concurrent('liveAddresses are dialled with no right to any pod', async ({ scenario }) => {
  const { shop, cli, configure } = await scenario();
  await configure({ liveAddresses: [`127.0.0.1:${shop.pod.port}`] });
  await cli.settle();
  expect((await cli.succeed('status --live')).result?.message).toContain(
    `127.0.0.1:${shop.pod.port}: serving the Secret's leaf`,
  );

  await cli.succeed('rotate shop');
  await cli.settle();
  expect((await cli.run('status --live')).result?.reason).toBe('StaleCertificateServed');
});
