import { X509Certificate } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, expect, type TestContext } from 'vitest';
import { runCli } from '../../support/cli.js';
import { encode, type Json } from '../../support/cluster/client.js';
import { type ControlPlane, startControlPlane } from '../../support/cluster/control-plane.js';
import { startSink } from '../../support/events.js';
import { createOperator } from '../../support/operator.js';
import { fingerprints, makeCa, makeLeaf } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';
import { VALIDATING } from '../../support/webhook/callers.js';
import { install } from '../../support/webhook/install.js';
import { webhookEntry } from '../../support/webhook/targets.js';
import { underTraffic } from '../../support/webhook/traffic.js';
import { scriptsIn, sectionAt } from '../../unit/docs/manual.js';

const { plane, admin, test } = await useCluster();
const other = await startControlPlane();
afterAll(() => other.stop());

const sha256 = (pem: string) => new X509Certificate(pem).fingerprint256;
const told = ({ results }: { results: readonly Json[] }) =>
  results.map(({ cluster, name, state, reason }) => `${cluster} ${name} ${state} ${reason}`).sort();

const CLUSTERS = ['prod', 'canary'].map((env) => ({
  kubeconfig: './kubeconfig',
  contexts: [env],
  labels: { env },
}));

/** A canary and a production cluster whose webhooks are from one CA, which a bundle hands out. */
async function twoClusters(onTestFinished: TestContext['onTestFinished'], rollout: object = {}) {
  const leaked = await makeCa();
  async function shopIn(home: ControlPlane, env: string) {
    const shop = await install(home, { secret: 'empty', lag: 100 });
    onTestFinished(shop.remove);
    await shop.writePair({ ca: leaked, leaf: await makeLeaf(leaked, { names: [shop.dnsName] }) });
    await shop.setBundles(leaked.cert);
    await shop.pod.restart();
    await shop.untilWorking();
    const liveAddresses = [`127.0.0.1:${shop.pod.port}`];
    const clusterSelector = `env=${env}`;
    return {
      ...shop,
      entry: { ...shop.certificate, name: env, clusterSelector, liveAddresses },
      bundleEntry: {
        name: env,
        clusterSelector,
        sources: [{ certificate: env }],
        target: {
          configMap: shop.namespace,
          key: 'ca.crt',
          namespaceSelector: 'kubernetes.io/metadata.name=default',
        },
      },
    };
  }
  const [canary, prod] = [await shopIn(plane, 'canary'), await shopIn(other, 'prod')];
  const settings = {
    clusters: CLUSTERS,
    defaults: { propagationDelay: '2s' },
    rollout: { waves: ['env=canary'], soak: '3s', freezeUntil: '2999-01-01', ...rollout },
    certificates: [canary.entry, prod.entry],
    trustBundles: [canary.bundleEntry, prod.bundleEntry],
  };
  const cli = await createOperator(
    plane.folder,
    { canary: plane.product, prod: other.product },
    settings,
  );
  await cli.succeed('reconcile');
  return { leaked, canary, prod, cli };
}

test("the manual's runbook gets a leaked CA out of two clusters, and fails no call", async ({
  onTestFinished,
}) => {
  const { leaked, canary, prod, cli } = await twoClusters(onTestFinished);
  const [runbook = ''] = scriptsIn(sectionAt('docs/leak.md#every-key'));
  const [before, preview, rotate, retire, proof] = runbook
    .trim()
    .split('\n')
    .map((line) =>
      line.replace(/^certrotor | +#.*/g, '').replace('"$LEAKED"', sha256(leaked.cert)),
    );

  const { failures } = await underTraffic(
    [canary.calls.admission!, prod.calls.admission!],
    async () => {
      const found = await cli.run(before!);
      expect([found.code, new Set(found.results.map(({ reason }) => reason))]).toEqual([
        1,
        new Set(['CAPresent']),
      ]);
      expect(found.stdout).toContain(`ConfigMap/default/${prod.namespace}`);

      const planned = await cli.succeed(preview!);
      expect(planned.stdout).toContain('CAStaged');
      expect(
        [await canary.bundle('validating'), await prod.bundle('validating')].map(fingerprints),
      ).toEqual(Array(2).fill(fingerprints(leaked.cert)));

      const { results } = await cli.succeed(rotate!);
      const switches = results.flatMap(({ actions }) =>
        actions.filter(({ reason }) => reason === 'CASwitched'),
      );
      expect(switches).toMatchObject([{ requestId: 'leak-1' }, { requestId: 'leak-1' }]);
      expect((await runCli(['status'], cli)).stdout).toMatch(
        /The earlier CA \w{8} is still trusted, until/,
      );
      expect((await cli.run(proof!)).code).toBe(1);

      await cli.succeed(retire!);
      expect(told(await cli.succeed(proof!))).toEqual([
        'canary canary Healthy CAAbsent',
        'prod prod Healthy CAAbsent',
      ]);
    },
  );
  expect(failures).toEqual([]);

  const start = (pem: string) => Date.parse(new X509Certificate(pem).validFrom);
  const [first, second] = [await canary.stored(), await prod.stored()];
  expect(start(second.ca) - start(first.cert)).toBeGreaterThanOrEqual(2000);
  const { items } = await admin.get(`/api/v1/namespaces/${canary.namespace}/events`);
  expect(items.find(({ reason }: Json) => reason === 'CASwitched').message).toContain(
    '(request leak-1)',
  );
});

test('a wave whose pod serves an old leaf rotates in full, waits for that pod, and then soaks', async ({
  onTestFinished,
}) => {
  const options = { namespace: 'lagging', leaf: { days: [-300, 65] } } as const;
  const [canary, prod] = [await install(plane, options), await install(other, options)];
  for (const shop of [canary, prod]) onTestFinished(shop.remove);
  await canary.serve(
    await makeLeaf(canary.original.ca, { names: [canary.dnsName], ...options.leaf }),
  );
  const cli = await createOperator(
    plane.folder,
    { canary: plane.product, prod: other.product },
    {
      clusters: CLUSTERS,
      defaults: { propagationDelay: '10m' },
      rollout: { waves: ['env=canary'], soak: '1h' },
      certificates: [canary.certificate],
    },
  );
  const heldBy = async () =>
    (await cli.succeed('reconcile')).results.find(({ cluster }) => cluster === 'prod')?.message;

  expect(await heldBy()).toContain('has yet to finish');
  expect(await heldBy()).toContain('has yet to finish');
  cli.advance(11 * 60_000);
  expect(await heldBy()).toContain('has yet to finish');
  expect(await heldBy()).toContain('has yet to finish');
  expect((await canary.stored()).cert).not.toBe(canary.original.leaf.cert);
  await canary.pod.restart();
  expect(await heldBy()).toContain('soaks');
  expect(await prod.bundle('validating')).toBe(prod.original.ca.cert);
});

test('a wave that fails keeps rotate from the next', async ({ onTestFinished }) => {
  const { canary, prod, cli } = await twoClusters(onTestFinished);
  await admin.merge(canary.secretPath, {
    metadata: { annotations: { 'certrotor/paused': 'true' } },
  });
  const bundles = await prod.bundles();
  expect(told(await cli.run('rotate --all --ca --waves'))).toEqual([
    'canary canary Broken Paused',
    'prod * Broken RolloutHalted',
  ]);
  expect(await prod.bundles()).toEqual(bundles);
  expect(told(await cli.succeed('rotate --all --ca --selector env=prod'))).toContain(
    'prod prod Rotating AwaitingPropagation',
  );
});

test('verify sees a caller that nothing lists, and fails for a cluster that is away', async ({
  scenario,
}) => {
  const { shop, cli } = await scenario();
  const { cert } = await makeCa();
  const verify = `verify --absent-ca ${sha256(cert).replaceAll(':', '').toLowerCase()}`;
  expect(told(await cli.succeed(verify))).toEqual(['main main Unknown CAUnknown']);
  await writeFile(join(cli.folder, 'leaked.pem'), cert);
  expect(told(await cli.succeed('verify --absent-ca leaked.pem'))).toEqual([
    'main main Healthy CAAbsent',
  ]);

  const clientConfig = { url: 'https://127.0.0.1:1', caBundle: encode(cert) };
  const webhooks = [webhookEntry('stray.example.com', 'nowhere', clientConfig)];
  await admin.create(VALIDATING, { metadata: { name: 'stray' }, webhooks });
  expect(await cli.run(verify)).toMatchObject({
    code: 1,
    result: { reason: 'CAPresent', message: expect.stringContaining('stray.example.com') },
  });
  await admin.delete(`${VALIDATING}/stray`);

  const gone = await startControlPlane();
  await gone.stop();
  const clusters = { main: plane.product, gone: gone.product };
  const certificates = [{ ...shop.certificate, clusterSelector: 'never=set' }];
  const wider = await createOperator(plane.folder, clusters, { certificates });
  const outcome = await wider.run(verify);
  expect([outcome.code, ...told(outcome)]).toEqual([
    1,
    'gone gone Unreachable ConnectionFailed',
    'main main Unknown CAUnknown',
  ]);
  for (const command of [
    'verify --absent-ca abc',
    'rotate',
    'retire shop --all',
    'rotate shop --waves',
  ])
    expect([command, (await cli.attempt(command)).code]).toEqual([command, 2]);
});

test('status gives an inventory, and a repair names the writer that it undid', async ({
  scenario,
}) => {
  const { shop, cli } = await scenario();
  await cli.succeed('reconcile');
  const [leaf, ca] = [shop.original.leaf, shop.original.ca].map(
    ({ cert }) => new X509Certificate(cert),
  );
  const hex = (text: string) => text.replaceAll(':', '').toLowerCase();
  expect((await cli.succeed('status')).result).toMatchObject({
    issuer: leaf!.issuer,
    serial: hex(leaf!.serialNumber),
    fingerprint: hex(leaf!.fingerprint256),
    names: [shop.dnsName],
    trustedCAs: [{ fingerprint: hex(ca!.fingerprint256), role: 'current' }],
  });
  expect((await runCli(['status', '-o', 'csv'], cli)).stdout).toContain(
    `${hex(ca!.fingerprint256)} current 20`,
  );

  const { path, pointer } = shop.target('validating');
  const value = encode((await makeCa()).cert);
  await admin.patch(`${path}?fieldManager=argocd`, [{ op: 'add', path: pointer, value }]);
  const sink = await startSink(200);
  await runCli(['rotate', 'shop', '--request-id', 'audit-7'], {
    ...cli,
    env: { K_SINK: sink.url },
  });
  expect(JSON.stringify(sink.received)).toContain('undoneWriter');
  expect(JSON.stringify(sink.received)).toMatch(/argocd.*audit-7|audit-7.*argocd/);
  const { items } = await admin.get(`/api/v1/namespaces/${shop.namespace}/events`);
  expect(items.find(({ reason }: Json) => reason === 'TrustRepaired').message).toContain(
    'undoing argocd',
  );
});

test('verify sees the copies of a bundle that no longer selects the cluster', async ({
  scenario,
}) => {
  const { shop } = await scenario();
  const { cert } = await makeCa();
  const namespaceSelector = 'kubernetes.io/metadata.name=default';
  const target = { configMap: shop.namespace, key: 'ca.crt', namespaceSelector };
  const bundle = { name: 'roots', sources: [{ inline: cert }], target };
  const cli = await createOperator(
    plane.folder,
    { main: plane.product },
    { trustBundles: [bundle] },
  );
  await cli.succeed('reconcile');
  const verify = `verify --absent-ca ${sha256(cert)}`;
  expect((await cli.run(verify)).code).toBe(1);

  await cli.configure({ trustBundles: [{ ...bundle, clusterSelector: 'env=prod' }] });
  await cli.run('reconcile');
  const { data } = await admin.get(`/api/v1/namespaces/default/configmaps/${shop.namespace}`);
  expect(fingerprints(data['ca.crt'])).toEqual(fingerprints(cert));
  expect(told(await cli.run(verify))).toEqual(['main main Broken CAPresent']);
});
