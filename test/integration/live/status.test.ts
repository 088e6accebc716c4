import { once } from 'node:events';
import { expect, type TestContext } from 'vitest';
import { WebSocket } from 'ws';
import { isAllowed } from '../../support/cluster/rbac.js';
import { eventually } from '../../support/eventually.js';
import { useEitherKubelet } from '../../support/node/use.js';
import { createOperator } from '../../support/operator.js';
import { makeLeaf } from '../../support/pki.js';
import { type Scenario, type ScenarioOptions, trustedEverywhere } from '../../support/scenario.js';

const { plane, admin, test, startPods } = await useEitherKubelet();

/** A settled certificate whose Service has no pod yet. */
async function onNode(
  scenario: (options: ScenarioOptions) => Promise<Scenario>,
  onTestFinished: TestContext['onTestFinished'],
) {
  const given = await scenario({ behind: 'ExternalName' });
  const { shop, cli } = given;
  await cli.settle();
  const kubelet = await startPods(shop.namespace);
  onTestFinished(kubelet.stop);
  const ports = [
    { name: 'metrics', port: 443, targetPort: 8080 },
    { name: 'webhook', port: shop.pod.port, targetPort: 'https' },
  ];
  await admin.merge(shop.servicePath, {
    spec: { type: 'ClusterIP', externalName: null, selector: { app: 'webhook' }, ports },
  });
  return { ...given, kubelet };
}

test.concurrent(
  'a fresh Secret is Rotating until the pod serves it',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, kubelet, writesDuring } = await onNode(scenario, onTestFinished);
    await kubelet.run('web-0', shop.original.leaf);
    await kubelet.run('starting', 'refuses', { ready: false });
    await cli.succeed('rotate shop');
    await cli.settle();

    const { result } = await cli.succeed('status');
    expect(result).toMatchObject({ state: 'Rotating', reason: 'AwaitingReload' });
    expect(result?.message).toContain(`pod web-0 in ${shop.namespace}`);

    await kubelet.run('web-0', await shop.stored());
    expect(await writesDuring(() => cli.succeed('status'))).toEqual([]);
    expect((await cli.run('status --live')).result?.state).toBe('Healthy');
  },
);

test.concurrent(
  'one replica with an untrusted leaf is Broken, and named',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, kubelet } = await onNode(scenario, onTestFinished);
    await Promise.all([
      kubelet.run('good', shop.original.leaf),
      kubelet.run('stray', (await shop.render()).leaf),
      kubelet.run('misnamed', await makeLeaf(shop.original.ca, { names: ['other.test'] })),
    ]);

    const { result, code } = await cli.run('status');

    expect(code).toBe(1);
    expect(result).toMatchObject({ state: 'Broken', reason: 'BadCertificateServed' });
    expect(result?.message).toMatch(/validatingwebhookconfiguration.*stray:9443 is from no CA/);
    expect(result?.message).toMatch(/misnamed:9443 .*lacks the name webhook\./);
    expect(result?.message).not.toMatch(/fail: .*good:9443/);
  },
);

test.concurrent(
  'no ready pod, a closed port and a silent pod are Broken',
  async ({ scenario, onTestFinished }) => {
    const { cli, kubelet } = await onNode(scenario, onTestFinished);
    expect(await cli.run('status')).toMatchObject({
      code: 1,
      result: { state: 'Broken', reason: 'Unavailable' },
    });

    await kubelet.run('closed', 'refuses');
    await kubelet.run('hung', 'silent');
    const { result } = await cli.run('status');

    expect(result).toMatchObject({ state: 'Broken', reason: 'PodUnreachable' });
    expect(result?.message).toMatch(/does not reach [^(]*closed:9443/);
    expect(result?.message).toMatch(/does not reach [^(]*hung:9443/);
    expect(result?.message).toMatch(/closed:9443 serves: .*connection refused/);
    expect(result?.message).toMatch(/hung:9443 serves: .*within 10s/);
  },
);

test.concurrent(
  'a refused port-forward names the missing verb, and fails only under --live',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, kubelet, user } = await onNode(scenario, onTestFinished);
    await kubelet.run('web-0', shop.original.leaf);
    const settings = { certificates: [shop.certificate] };
    const main = await plane.certificateUser(user, 'confined');
    const asking = await createOperator(plane.folder, { main }, settings);
    await cli.configure({ ...settings, live: false });
    const right = { verb: 'get', group: '', resource: 'pods/portforward' };
    await eventually(
      'the right is gone',
      async () => !(await isAllowed(admin, user, { ...right, namespace: shop.namespace })),
    );
    const message = expect.stringContaining('needs permission to get pods/portforward');

    expect(await asking.run('status')).toMatchObject({
      code: 0,
      result: { state: 'Unknown', reason: 'Forbidden', message },
    });
    expect(await cli.run('status --live')).toMatchObject({
      code: 1,
      result: { state: 'Unreachable', reason: 'ProbeFailed', message },
    });
  },
);

test.concurrent(
  'retire waits for proof that the old leaf is served no more',
  async ({ scenario, onTestFinished }) => {
    const { shop, cli, kubelet } = await onNode(scenario, onTestFinished);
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
    const { shop, kubelet } = await onNode(scenario, onTestFinished);
    await kubelet.run('web-0', shop.original.leaf);
    const { server, ca, credentials } = plane.adminAccess;
    async function statusFor(accept: string) {
      const path = `/api/v1/namespaces/${shop.namespace}/pods/web-0/portforward?ports=9443`;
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
  const { shop, cli, kubelet } = await onNode(scenario, onTestFinished);
  const containers = { good: shop.original.leaf, closed: 'refuses', hung: 'silent' } as const;
  await Promise.all(Object.entries(containers).map(([name, each]) => kubelet.run(name, each)));
  expect((await cli.run('status')).result?.reason).toBe('PodUnreachable');

  const gauge = /^apiserver_longrunning_requests\{.*subresource="portforward".* (\d+)$/m;
  const open = async () => gauge.exec(await admin.get('/metrics'))?.[1];
  await eventually('every tunnel is closed', async () => (await open()) === '0');
});
