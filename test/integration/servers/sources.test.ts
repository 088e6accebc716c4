// Where two sources meet in one cluster.
import { expect } from 'vitest';
import { createTeam, INJECT, installCrds } from '../../support/cert-manager.js';
import { eventually } from '../../support/eventually.js';
import { makeCa, makeLeaf, makeSelfSigned, trusts } from '../../support/pki.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { tlsData } from '../../support/webhook/product-shapes.js';
import { runReplicas } from '../../support/webhook/replicas.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);

async function withDiscovery(...given: Parameters<typeof createTeam>) {
  const team = await createTeam(...given);
  await team.configure(
    {},
    { discovery: { mode: 'manage', namespaceSelector: `estate=${team.id}` } },
  );
  await team.issuer('self');
  return team;
}

test('a Certificate with the name of a Service whose webhook is down hides nothing', async ({
  onTestFinished,
}) => {
  const team = await withDiscovery(plane, onTestFinished);
  await team.certificate('hook', { dnsNames: ['metrics.test'] });
  const server = await runReplicas(plane, team.namespace, {
    count: 0,
    caBundle: (await makeCa()).cert,
  });
  onTestFinished(server.stop);
  await team.cli.run('reconcile');

  expect(team.verdicts(await team.cli.run('status'))).toEqual({
    'team/hook': 'Healthy NoTargets',
    'team/service/hook': 'Broken Unavailable',
  });
  expect(team.verdicts(await team.cli.run(`status ${team.namespace}/service/hook`))).toEqual({
    'team/service/hook': 'Broken Unavailable',
  });
});

test('a first install under both discovery and certManager exits with 0, and has one keeper', async ({
  onTestFinished,
}) => {
  const team = await withDiscovery(plane, onTestFinished);
  await team.certificate('serving');
  const hook = await team.webhook(
    'serving-tls',
    { [INJECT]: `${team.namespace}/serving` },
    '',
    'never',
  );

  const first = await team.cli.succeed('reconcile');
  expect(first.results.find(({ name }) => name === `${team.namespace}/hook`)).toMatchObject({
    state: 'Unknown',
    reason: 'Starting',
    actions: [],
  });
  expect(first.results.find(({ name }) => name.endsWith('/issuer/self'))?.kind).toBe('Issuer');
  await hook.pod.restart();
  await hook.untilWorking();
  expect(team.verdicts(await team.cli.succeed('reconcile'))).toEqual({
    'team/hook': 'Healthy Valid',
    'team/serving': 'Healthy Valid',
  });
});

test('a caBundle that asks for injection is kept by its Certificate, and not by a listed entry too', async ({
  onTestFinished,
}) => {
  const team = await createTeam(plane, onTestFinished);
  await team.issuer('self');
  const ca = await makeCa();
  await team.addSecret('old', {
    ...tlsData(await makeLeaf(ca, { names: [team.host] })),
    'ca.crt': ca.cert,
  });
  await team.certificate('serving');
  const hook = await team.webhook(
    'old',
    { [INJECT]: `${team.namespace}/serving` },
    ca.cert,
    'never',
  );
  const entry = {
    name: 'old',
    secret: `${team.namespace}/old`,
    service: `${team.namespace}/hook`,
    takeOver: true,
  };
  await team.configure({}, { certificates: [entry] });

  for (let round = 0; round < 4; round++) {
    const { results } = await team.cli.run('reconcile');
    expect(
      results
        .find(({ name }) => name === 'old')
        ?.actions.filter(({ object }) => object.includes('Webhook')),
    ).toEqual([]);
    team.cli.advance();
  }
  expect(trusts(await hook.bundle(), (await team.stored('serving-tls')).cert)).toBe(true);
  await hook.untilWorking();
});

test('under --watch, the failure of a deleted Certificate clears once it is back', async ({
  onTestFinished,
}) => {
  const team = await createTeam(plane, onTestFinished, {}, { schedule: '0 0 29 2 *' });
  await team.issuer('self');
  await team.certificate('serving');
  const hook = await team.webhook('serving-tls', { [INJECT]: `${team.namespace}/serving` });
  const serve = await startServe(['--watch'], team.cli);
  onTestFinished(serve.kill);
  await serve.logged(/^watching/);
  await hook.untilWorking();
  const isBroken = async () =>
    /^certrotor_state.*state="Broken"/m.test(await (await fetch(`${serve.url}/metrics`)).text());

  await admin.delete(team.path('certificates', 'serving'));
  await eventually('it is Broken', isBroken);
  await team.certificate('serving');
  await eventually('that has cleared', async () => !(await isBroken()));
});

test.for([
  { what: 'with isCA', spec: { isCA: true } },
  {
    what: 'from an issuer that certrotor does not serve',
    spec: { issuerRef: { name: 'vault', kind: 'Issuer', group: 'example.com' } },
  },
])(
  'beside cert-manager, an injected Certificate $what that has expired is Broken',
  async ({ spec }, { onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    const leases = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases';
    const renewTime = new Date(Date.now() + 3_600_000).toISOString().replace('Z', '000Z');
    await admin.create(leases, {
      metadata: { name: 'cert-manager-controller' },
      spec: { renewTime },
    });
    onTestFinished(() => admin.delete(`${leases}/cert-manager-controller`));

    await team.issuer('self');
    await team.certificate('serving', spec);
    const pair = await makeSelfSigned(
      { names: [team.host], days: [-90, -1] },
      { isCa: 'isCA' in spec },
    );
    await team.addSecret('serving-tls', { ...tlsData(pair), 'ca.crt': pair.cert });
    await team.webhook(
      'serving-tls',
      { [INJECT]: `${team.namespace}/serving` },
      pair.cert,
      'never',
    );
    expect(team.verdicts(await team.cli.run('reconcile'))).toEqual({
      'team/serving': 'Broken Expired',
      'cert-manager.io': 'Due IssuerUnavailable',
    });
  },
);
