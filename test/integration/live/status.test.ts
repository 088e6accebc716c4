import { once } from 'node:events';
import { join } from 'node:path';
import { expect, type TestContext } from 'vitest';
import { WebSocket } from 'ws';
import { livePermissions } from '../../../lib/certificates/permissions.js';
import { loadConfig } from '../../../lib/config/load.js';
import { rbacManifests } from '../../../lib/manifests/rbac.js';
import { applyManifest, isAllowed } from '../../support/cluster/rbac.js';
import { eventually } from '../../support/eventually.js';
import { useEitherKubelet } from '../../support/node/use.js';
import type { Operator } from '../../support/operator.js';
import { makeLeaf } from '../../support/pki.js';
import { trustedEverywhere } from '../../support/scenario.js';
import type { Install } from '../../support/webhook/install.js';

const { plane, admin, test, startKubelet } = await useEitherKubelet();

/** Puts a node behind the scenario's Service, and grants the live check's rights but for `withheld`. */
async function onNode(
  { shop, cli, user }: { shop: Install; cli: Operator; user: string },
  onTestFinished: TestContext['onTestFinished'],
  withheld?: string,
) {
  const kubelet = await startKubelet(shop.namespace);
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
    await kubelet.run('web-0', shop.original.leaf);
    await kubelet.run('starting', 'refuses', { ready: false });
    await cli.succeed('rotate shop');
    await cli.settle();

    const { result } = await cli.run('status --live');
    expect(result).toMatchObject({ state: 'Due', reason: 'StaleCertificateServed' });
    expect(result?.message).toContain(`pod ${shop.namespace}/web-0:9443`);

    await kubelet.run('web-0', await shop.stored());
    expect(await writesDuring(() => cli.succeed('status --live'))).toEqual([]);
    expect((await cli.run('status --live')).result?.state).toBe('Healthy');
  },
);

test.concurrent(
  'one replica with an untrusted leaf is Broken, and named',
  async ({ scenario, onTestFinished }) => {
    const given = await scenario();
    const { shop, cli } = given;
    const kubelet = await onNode(given, onTestFinished);
    await Promise.all([
      kubelet.run('good', shop.original.leaf),
      kubelet.run('stray', (await shop.render()).leaf),
      kubelet.run('misnamed', await makeLeaf(shop.original.ca, { names: ['other.test'] })),
    ]);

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
  },
);

test.concurrent(
  'a refused port-forward names the missing verb',
  async ({ scenario, onTestFinished }) => {
    const given = await scenario();
    const kubelet = await onNode(given, onTestFinished, 'pods/portforward');
    await kubelet.run('web-0', given.shop.original.leaf);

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
    await kubelet.run('web-0', shop.original.leaf);
    await cli.succeed('rotate shop --ca');
    await cli.settle();
    cli.advance();

    const refused = await cli.run('retire shop');
    expect(refused.result?.reason).toBe('RetireRefused');
    expect(refused.result?.message).toContain('web-0');
    expect(await trustedEverywhere(shop, shop.original.leaf.cert)).toBe(true);

    await kubelet.run('web-0', await shop.stored());
    await cli.succeed('retire shop');
    expect(await trustedEverywhere(shop, shop.original.leaf.cert)).toBe(false);
    expect(await trustedEverywhere(shop, (await shop.stored()).cert)).toBe(true);
  },
);

test.concurrent(
  'the kubelet refuses a port-forward that accepts only JSON',
  async ({ scenario, onTestFinished }) => {
    const given = await scenario();
    await (await onNode(given, onTestFinished)).run('web-0', given.shop.original.leaf);
    const { server, ca, credentials } = plane.adminAccess;
    async function statusFor(accept: string) {
      const path = `/api/v1/namespaces/${given.shop.namespace}/pods/web-0/portforward?ports=9443`;
      const headers = { accept, authorization: `Bearer ${credentials.token}` };
      const socket = new WebSocket(server + path, 'v4.channel.k8s.io', { ca, headers });
      return once(socket, 'open')
        .then(() => 'open', String)
        .finally(() => socket.terminate());
    }

    expect(await statusFor('application/json')).toContain('406');
    expect(await statusFor('*/*')).toBe('open');
  },
);

test('no tunnel outlasts its command', async ({ scenario, onTestFinished }) => {
  const given = await scenario();
  const kubelet = await onNode(given, onTestFinished);
  const containers = { good: given.shop.original.leaf, closed: 'refuses', hung: 'silent' } as const;
  await Promise.all(Object.entries(containers).map(([name, each]) => kubelet.run(name, each)));
  expect((await given.cli.run('status --live')).result?.reason).toBe('ProbeFailed');

  const gauge = /^apiserver_longrunning_requests\{.*subresource="portforward".* (\d+)$/m;
  const open = async () => gauge.exec(await admin.get('/metrics'))?.[1];
  await eventually('every tunnel is closed', async () => (await open()) === '0');
});
