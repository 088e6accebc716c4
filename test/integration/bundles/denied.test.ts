// A second authorizer stands before RBAC, and closes some namespaces as GKE Autopilot's does.
import { rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { afterAll, expect } from 'vitest';
import { encode, type Json } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { createOperator } from '../../support/operator.js';
import { makeCa, makeLeaf, trusts } from '../../support/pki.js';
import { controlPlaneBinaries } from '../../support/programs/binaries.js';
import { listen, temporaryFolder } from '../../support/programs/processes.js';
import { useCluster } from '../../support/scenario.js';
import { install } from '../../support/webhook/install.js';

const REASON = 'Warden authz: the namespace is managed';
const closed = new Set(['kube-system']);

const ca = await makeCa();
const warden = createServer(
  await makeLeaf(ca, { names: ['127.0.0.1'] }),
  async (request, response) => {
    const { apiVersion, kind, spec }: Json = await json(request);
    const { namespace, verb } = spec.resourceAttributes ?? {};
    const denied = closed.has(namespace) && !['get', 'list', 'watch'].includes(verb);
    const reason = denied ? REASON : 'no role in the cloud either';
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ apiVersion, kind, status: { allowed: false, denied, reason } }));
  },
);
afterAll(() => void warden.close().closeAllConnections());

const { plane, admin, test } = await useCluster(async () => {
  const folder = temporaryFolder();
  afterAll(() => rm(folder, { recursive: true }));
  const cluster = {
    server: `https://127.0.0.1:${await listen(warden)}`,
    'certificate-authority-data': encode(ca.cert),
  };
  const kubeconfig = {
    clusters: [{ name: 'warden', cluster }],
    contexts: [{ name: 'warden', context: { cluster: 'warden' } }],
    'current-context': 'warden',
  };
  await writeFile(join(folder, 'warden'), JSON.stringify(kubeconfig));
  const apiServerFlags = [
    '--authorization-mode=Webhook',
    `--authorization-webhook-config-file=${join(folder, 'warden')}`,
    '--authorization-webhook-cache-unauthorized-ttl=1ns',
  ];
  return startControlPlane({ ...(await controlPlaneBinaries()), apiServerFlags });
});

const bundleOf = (name: string, source: object, more: object = {}) => ({
  name,
  sources: [source],
  target: { configMap: name, key: 'ca.crt', ...more },
});

test('a closed namespace is skipped with a warning, and holds no switch of the CA', async () => {
  const shop = await install(plane, { secret: 'empty', lag: 0 });
  const cli = await createOperator(
    plane.folder,
    { main: plane.product },
    { certificates: [shop.certificate], trustBundles: [bundleOf('all', { certificate: 'shop' })] },
  );
  const run = async (command: string, kind = 'TrustBundle') =>
    (await cli.run(command)).results.find((result) => result.kind === kind);
  async function rotate() {
    await cli.run('rotate shop --ca');
    cli.advance();
    const result = await run('reconcile', 'Certificate');
    await shop.untilReloaded();
    return result;
  }

  for (const command of ['reconcile', 'status', 'plan']) {
    const result = await run(command);
    expect(result).toMatchObject({
      state: 'Healthy',
      warnings: [expect.stringMatching(`^Skipped 1 namespace:\nkube-system: .*${REASON}$`)],
    });
    expect(JSON.stringify(result)).not.toContain('needs permission');
  }

  const { cert: first } = await shop.stored();
  await rotate();
  const { cert: second } = await shop.stored();
  const { data } = await admin.get('/api/v1/namespaces/default/configmaps/all');
  expect([second === first, trusts(data['ca.crt'], second)]).toEqual([false, true]);

  // Whoever reads a copy that can no longer be changed would be cut off by a switch.
  closed.add('kube-public');
  expect(await rotate()).toMatchObject({ reason: 'BundleNotSynced' });
  expect((await shop.stored()).cert).toBe(second);
  closed.delete('kube-public');
  await shop.remove();
});

test('a bundle that may go nowhere fails', async () => {
  const namespaceSelector = 'kubernetes.io/metadata.name=kube-system';
  const trustBundles = [bundleOf('nowhere', { inline: ca.cert }, { namespaceSelector })];
  const cli = await createOperator(plane.folder, { main: plane.product }, { trustBundles });
  expect((await cli.run('reconcile')).result).toMatchObject({
    state: 'Broken',
    reason: 'WriteRejected',
    message: expect.stringContaining(REASON),
  });
});

test("a right that is only missing is asked for, with the authorizer's reason", async () => {
  const rules = [
    { apiGroups: [''], resources: ['namespaces', 'configmaps'], verbs: ['get', 'list'] },
  ];
  const main = await plane.limitedUser('reader', rules);
  const trustBundles = [bundleOf('lacking', { inline: ca.cert })];
  const cli = await createOperator(plane.folder, { main }, { trustBundles });
  expect((await cli.run('reconcile')).result).toMatchObject({
    state: 'Broken',
    reason: 'Forbidden',
    message: expect.stringContaining(
      'needs permission to create configmaps in namespace default: no role in the cloud either',
    ),
  });
});
