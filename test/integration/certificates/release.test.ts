import { X509Certificate } from 'node:crypto';
import { expect } from 'vitest';
import { createTeam, INJECT, installCrds } from '../../support/cert-manager.js';
import { runCli } from '../../support/cli.js';
import { applyManifest, isAllowed } from '../../support/cluster/rbac.js';
import { createEstate } from '../../support/discovery.js';
import { eventually } from '../../support/eventually.js';
import { createOperator, type Operator } from '../../support/operator.js';
import { verdictOf } from '../../support/runs.js';
import { expectNewPodToWork, useCluster } from '../../support/scenario.js';
import { deployShop } from '../../support/webhook/deployment.js';
import { istio } from '../../support/webhook/product-shapes.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);

async function grantCleanup(cli: Operator, user: string, namespace: string, name: string) {
  const flags = ['--cleanup', '--name', `${user}-leaving`, '--user', user, '-o', 'json'];
  for (const manifest of JSON.parse((await runCli(['manifests', ...flags], cli)).stdout).items)
    await applyManifest(admin, manifest);
  const right = { verb: 'delete', group: '', resource: 'secrets', namespace, name };
  await eventually('the role is in force', () => isAllowed(admin, user, right));
}

async function tracesOn(...paths: string[]): Promise<string[]> {
  const objects = await Promise.all(paths.map(admin.get));
  return objects
    .flatMap(({ metadata: { labels, annotations } }) =>
      Object.entries({ ...labels, ...annotations }),
    )
    .map((entry) => entry.join('='))
    .filter((text) => text.includes('certrotor'));
}

const isGone = async (path: string) => (await admin.send('GET', path)).status === 404;

test.concurrent('release leaves a working webhook, and no trace', async ({ scenario }) => {
  const { shop, cli, user } = await scenario({ secret: 'absent', targets: ['validating', 'crd'] });
  await cli.settle();
  await grantCleanup(cli, user, shop.namespace, 'tls-certrotor');
  const paths = [shop.secretPath, shop.target('validating').path, shop.target('crd').path];
  expect((await tracesOn(...paths)).length).toBeGreaterThanOrEqual(3);

  await cli.succeed('rotate shop --ca');
  expect(await cli.run('release shop')).toMatchObject({
    code: 1,
    result: { reason: 'ReleaseRefused', actions: [] },
  });
  cli.advance();
  await cli.settle();
  await shop.setBundles('', ['validating']);
  expect((await cli.run('release shop')).result?.message).toContain('CABundleMismatch');
  await cli.settle();

  const before = [await shop.data(), await shop.bundles()];
  const { stdout } = await runCli(['release', '--all'], cli);
  expect(stdout).toMatch(/Released.*It expires at 20.*adopt it again/s);
  expect([await shop.data(), await shop.bundles()]).toEqual(before);
  expect([await tracesOn(...paths), await isGone(shop.recordPath)]).toEqual([[], true]);
  await expectNewPodToWork(shop);
  expect((await cli.succeed('release shop')).result).toMatchObject({
    reason: 'Released',
    actions: [],
  });

  expect((await cli.succeed('reconcile')).result?.actions).toContainEqual(
    expect.objectContaining({ reason: 'Adopted' }),
  );
  expect([await shop.data(), await shop.bundles()]).toEqual(before);
});

test.concurrent('without the right to delete, the record and its CA stay', async ({ scenario }) => {
  const { shop, cli } = await scenario({ secret: 'absent' });
  await cli.settle();
  await shop.pod.restart();
  const { result } = await cli.run('release shop');
  expect(result).toMatchObject({
    state: 'Broken',
    message: expect.stringContaining('\n  certrotor enroll main'),
  });
  expect((await cli.succeed('rotate shop')).result?.reason).toBe('AwaitingReload');
  await expectNewPodToWork(shop);
  expect((await cli.succeed('status')).result?.state).toBe('Healthy');
});

test.concurrent(
  '--all covers what discovery manages, and skips the rest',
  async ({ onTestFinished }) => {
    const estate = await createEstate(plane, onTestFinished, { mode: 'manage' });
    const { namespace, base } = await estate.tenant('team');
    await estate.ask(namespace, 'hook', 'tls');
    await estate.install('mesh', istio());
    await estate.cli.succeed('reconcile');
    const leaf = async () => (await admin.get(`${base}/secrets/tls`)).data['tls.crt'];
    const first = await leaf();
    expect(estate.verdicts(await estate.cli.succeed('rotate --all'))).toEqual({
      'team/hook': 'Skipped NoTargets',
      'mesh/hook': 'Skipped OnlyMonitored',
    });
    expect(await leaf()).not.toBe(first);
    await grantCleanup(estate.cli, estate.id, namespace, 'tls-certrotor');
    expect(estate.verdicts(await estate.cli.succeed('release --all'))['team/hook']).toBe(
      'Skipped Released',
    );
    expect(await isGone(`${base}/secrets/tls-certrotor`)).toBe(true);
  },
);

test.concurrent("--all covers cert-manager's Certificates", async ({ onTestFinished }) => {
  const team = await createTeam(
    plane,
    onTestFinished,
    {},
    { defaults: { propagationDelay: '1s' }, rollout: { freezeUntil: '2999-01-01' } },
  );
  const { cli, namespace } = team;
  await team.issuer('self');
  await team.certificate('root', { isCA: true, commonName: 'root', dnsNames: [] });
  await team.issuer('root', { ca: { secretName: 'root-tls' } });
  await team.certificate('web', {
    issuerRef: { name: 'root' },
    secretTemplate: { labels: { a: 'b' } },
  });
  const hook = await team.webhook('web-tls', { [INJECT]: `${namespace}/root` });
  await cli.succeed('reconcile');
  const { cert: root } = await team.stored('root-tls');
  await cli.succeed('rotate --all');
  expect((await team.stored('root-tls')).cert).toBe(root);
  await cli.succeed('rotate --all --ca --wait');
  await cli.succeed('retire --all --force');
  expect(await hook.bundle()).not.toContain(root);

  await grantCleanup(cli, team.id, namespace, 'web-tls-certrotor');
  expect(Object.values(team.verdicts(await cli.succeed('release --all')))).toEqual(
    Array(2).fill('Skipped Released'),
  );
  expect(
    await tracesOn(hook.path, team.secretPath('web-tls'), team.secretPath('root-tls')),
  ).toEqual([]);
  expect([await isGone(team.secretPath('web-tls-certrotor')), await team.ready('web')]).toEqual([
    true,
    'True',
  ]);
  await hook.untilReloaded();
  await hook.untilWorking();
});

test.concurrent('a failing webhook is refused without a record too', async ({ scenario }) => {
  const { shop, cli } = await scenario();
  await shop.setBundles('', ['validating']);
  expect((await cli.run('status')).result?.state).toBe('Broken');
  expect((await cli.run('release shop')).result?.reason).toBe('ReleaseRefused');
});

test.concurrent('to release a CA leaves what it signed managed', async ({ onTestFinished }) => {
  const team = await createTeam(plane, onTestFinished);
  const { cli, namespace } = team;
  await team.issuer('self');
  await team.certificate('root', { isCA: true, commonName: 'root', dnsNames: [] });
  await team.issuer('root', { ca: { secretName: 'root-tls' } });
  await team.certificate('web', { issuerRef: { name: 'root' } });
  await cli.succeed('reconcile');
  await grantCleanup(cli, team.id, namespace, 'web-tls-certrotor');
  await cli.succeed(`release ${namespace}/root`);
  expect(await isGone(team.secretPath('web-tls-certrotor'))).toBe(false);
});

test.concurrent(
  'verify does not pass a Certificate whose Secret it has not read',
  async ({ onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    await team.issuer('self');
    await team.certificate('web');
    await team.cli.succeed('reconcile');
    const { ca } = await team.stored('web-tls');
    const verify = `verify --absent-ca ${new X509Certificate(ca).fingerprint256}`;
    expect(await team.cli.run(verify)).toMatchObject({ code: 1, result: { reason: 'CAPresent' } });
    await admin.merge(team.path('certificates', 'web'), {
      spec: { issuerRef: { name: 'slef' } },
    });
    expect(await team.cli.run(verify)).toMatchObject({ code: 1 });
  },
);

test.concurrent('release without the right to finish writes nothing', async ({ scenario }) => {
  const { shop, cli, observe } = await scenario({ secret: 'absent' });
  await cli.settle();
  await expectNewPodToWork(shop);
  const { outcome, written } = await observe(() => cli.run('release shop'));
  expect(outcome.result).toMatchObject({
    reason: 'ReleaseRefused',
    message: expect.stringContaining('may not delete secrets/tls-certrotor'),
  });
  expect(written.filter((path) => !path.endsWith('reviews'))).toEqual([]);
});

test.concurrent.for([
  ['has expired', [-300, -1]],
  ['ends tomorrow', [-300, 1]],
] as const)(
  'release is refused while the pod still serves a leaf that %s',
  async ([how, days], { onTestFinished }) => {
    const shop = await deployShop(plane, onTestFinished, {
      leaf: { days },
    });
    const restart = how === 'has expired' ? { restart: 'never' } : {};
    const cli = await createOperator(
      plane.folder,
      { main: plane.product },
      { certificates: [{ ...shop.certificate, ...restart }] },
    );
    await cli.run('reconcile');
    expect(shop.web.serving()).not.toBe(await shop.stored());

    const outcome = await cli.run('release shop');

    expect(verdictOf(outcome)).toBe('Broken ReleaseRefused');
    expect(outcome.result?.actions).toEqual([]);
  },
);
