// A certificate passes between a Certificate, the configuration's list and discovery.
import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, type TestContext } from 'vitest';
import { backUp } from '../../support/backup.js';
import { createTeam, INJECT, installCrds, type Team } from '../../support/cert-manager.js';
import { runCli } from '../../support/cli.js';
import { decode, type Json } from '../../support/cluster/client.js';
import { createOperator } from '../../support/operator.js';
import { fingerprints, makeCa, makeLeaf } from '../../support/pki.js';
import { reconcilePastEveryWait } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { tlsData } from '../../support/webhook/product-shapes.js';
import { untilAllInForce } from '../../support/webhook/replicas.js';
import { underTraffic } from '../../support/webhook/traffic.js';
import { verdictIn } from '../../support/webhook/verdicts.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);

async function start(onTestFinished: TestContext['onTestFinished']) {
  const team = await createTeam(plane, onTestFinished);
  await team.issuer('self');
  const discovery = { mode: 'manage', namespaceSelector: `estate=${team.id}` };
  return { ...team, discovery };
}

async function running(team: Team, source = 'web') {
  const annotations = { [INJECT]: `${team.namespace}/${source}` };
  const hook = await team.webhook('web-tls', annotations, '', 'never');
  await team.cli.succeed('reconcile');
  await hook.pod.restart();
  await hook.untilWorking();
  return hook;
}

async function expectOldAndNewPodAdmitted(hook: Awaited<ReturnType<Team['webhook']>>) {
  await untilAllInForce(plane);
  await hook.admit();
  await hook.pod.restart();
  await hook.admit();
}

test.concurrent(
  'a chart that moves from a listed Secret to a Certificate has one keeper',
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    const { namespace, cli } = team;
    const ca = await makeCa();
    await team.addSecret('old', {
      ...tlsData(await makeLeaf(ca, { names: [team.host] })),
      'ca.crt': ca.cert,
    });
    const hook = await team.webhook('old', {}, ca.cert, 'never');
    const entry = {
      name: 'old',
      secret: `${namespace}/old`,
      service: `${namespace}/hook`,
      takeOver: true,
    };
    await team.configure({}, { certificates: [entry] });
    await cli.succeed('reconcile');
    await hook.untilWorking();

    const { failures } = await underTraffic([() => team.admit()], async () => {
      await team.certificate('web');
      await admin.merge(hook.path, { metadata: { annotations: { [INJECT]: `${namespace}/web` } } });
      await reconcilePastEveryWait(cli);
      const next = await team.pod('web-tls', 'never', 'hook');
      expect(next.serving()).toBeDefined();
      await reconcilePastEveryWait(cli);
    });

    expect(failures).toEqual([]);
    expect(await team.ready('web')).toBe('True');
    expect(await team.writesDuring(() => cli.run('reconcile'))).toEqual([]);
  },
);

test.concurrent(
  'a chart that moves from certgen to a Certificate keeps its entries and its CA',
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    const ca = await makeCa({ subject: 'O=nil1' });
    const leaf = await makeLeaf(ca, { names: [team.host] });
    await team.addSecret('web-tls', tlsData(leaf));
    const hook = await team.webhook(
      'web-tls',
      { [INJECT]: `${team.namespace}/web` },
      ca.cert,
      'never',
    );
    const old = { ca: ca.cert, ...leaf };
    await admin.delete(team.secretPath('web-tls'));
    await team.addSecret('web-tls', old);
    await team.certificate('web');

    await reconcilePastEveryWait(team.cli);

    const { data } = await admin.get(team.secretPath('web-tls'));
    expect(Object.keys(old).map((entry) => decode(data[entry]))).toEqual(Object.values(old));
    expect(await team.ready('web')).toBe('True');
    await expectOldAndNewPodAdmitted(hook);
    expect(hook.pod.serving()).toBe(decode(data['tls.crt']));
    const { results } = await (
      await createOperator(plane.folder, { main: plane.product }, {})
    ).run('scan');
    expect(verdictIn({ results }, `${team.namespace}/hook`)).toBe('Healthy Valid');
  },
);

test.concurrent(
  'a root that was retired is replaced after a restore',
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    const { namespace, cli } = team;
    await team.certificate('root', { isCA: true, commonName: 'root', dnsNames: [] });
    await team.issuer('root', { ca: { secretName: 'root-tls' } });
    await team.certificate('web', { issuerRef: { name: 'root' } });
    const hook = await running(team, 'root');
    const leaked = await team.stored('root-tls');
    const names = ['root-tls', 'web-tls'].flatMap((name) => [name, `${name}-certrotor`]);
    const restore = await backUp(admin, names.map(team.secretPath));
    await cli.run(`rotate ${namespace}/root`);
    await reconcilePastEveryWait(cli);
    await reconcilePastEveryWait(cli);
    await hook.pod.restart();
    await cli.succeed(`retire ${namespace}/root --force`);

    await restore();
    await reconcilePastEveryWait(cli);

    expect((await team.stored('root-tls')).key === leaked.key).toBe(false);
    expect(fingerprints(await hook.bundle())).not.toContain(fingerprints(leaked.cert)[0]);
    await expectOldAndNewPodAdmitted(hook);
    expect(team.verdicts(await cli.run('reconcile'))['team/web']).toBe('Healthy Valid');
  },
);

test.concurrent(
  "cleanup leaves a living Certificate's Secret and CA",
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    await team.certificate('web');
    const hook = await running(team);
    await admin.delete(hook.path);
    await admin.delete(`${team.base}/services/hook`);
    const cli = await createOperator(
      plane.folder,
      { main: plane.product },
      { discovery: team.discovery },
    );
    const secrets = async () => (await admin.get(`${team.base}/secrets`)).items.length;

    const { result } = await cli.run(`cleanup ${team.namespace}/hook`);
    expect([result?.reason, await secrets()]).toEqual(['StillInService', 2]);

    await admin.delete(team.secretPath('web-tls'));
    const again = await cli.run(`cleanup ${team.namespace}/hook`);
    expect([again.result?.reason, await secrets()]).toEqual(['StillInService', 1]);
    await team.cli.succeed('reconcile');

    await admin.delete(team.path('certificates', 'web'));
    await cli.succeed(`cleanup ${team.namespace}/hook`);
    expect(await secrets()).toBe(0);
  },
);

test.concurrent.for(['stays', 'goes'])(
  'discovery manages the Secret of a deleted Certificate, whose annotation %s',
  async (fate, { onTestFinished }) => {
    const team = await start(onTestFinished);
    await team.configure({}, { discovery: team.discovery });
    await team.certificate('web');
    const hook = await running(team);
    const { cert } = await team.stored('web-tls');
    await admin.delete(team.path('certificates', 'web'));
    if (fate === 'goes')
      await admin.merge(hook.path, { metadata: { annotations: { [INJECT]: null } } });

    await team.cli.succeed(`rotate ${team.namespace}/hook`);

    expect((await team.stored('web-tls')).cert).not.toBe(cert);
    await expectOldAndNewPodAdmitted(hook);
  },
);

test.concurrent(
  'a Certificate is still served after discover --merge',
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    await team.certificate('web');
    const hook = await running(team);
    const certManager = { namespaceSelector: `estate=${team.id}` };
    const cli = await createOperator(plane.folder, { main: plane.product }, { certManager });
    await runCli(['discover', '--merge'], cli);
    const { cert } = await team.stored('web-tls');

    await cli.succeed(`rotate ${team.namespace}/web`);

    expect(await readFile(join(cli.folder, 'certrotor.yaml'), 'utf8')).not.toContain(
      `${team.namespace}/web-tls`,
    );
    expect((await team.stored('web-tls')).cert).not.toBe(cert);
    await expectOldAndNewPodAdmitted(hook);
  },
);

test.concurrent(
  'an entry that only monitors takes no Secret from a Certificate',
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    const [secret, service] = ['web-tls', 'hook'].map((name) => `${team.namespace}/${name}`);
    await team.configure({}, { certificates: [{ name: 'web', secret, service, mode: 'monitor' }] });
    await team.certificate('web');
    await team.cli.run('reconcile');
    expect(await team.ready('web')).toBe('True');
  },
);

test.concurrent(
  'a selfSigned leaf has a CA only once a caller needs one',
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    const signsItself = async () => {
      const leaf = new X509Certificate((await team.stored('web-tls')).cert);
      return leaf.verify(leaf.publicKey);
    };
    await team.certificate('web');
    await team.cli.succeed('reconcile');
    const { cert, ca } = await team.stored('web-tls');
    expect([await signsItself(), ca]).toEqual([true, cert]);

    const hook = await running(team);
    expect((await team.stored('web-tls')).cert).toBe(cert);
    await team.cli.succeed(`rotate ${team.namespace}/web`);
    await team.cli.settle();

    expect(await signsItself()).toBe(false);
    await expectOldAndNewPodAdmitted(hook);
  },
);

test.concurrent.for([
  ['waits for its Issuer', { issuerRef: { name: 'later' } }, ['Ready False', 'Issuing True']],
  ['is invalid', { duration: '1m' }, ['Ready False']],
] as const)(
  'a Certificate that %s tells Argo CD whether to wait',
  async ([, spec, expected], { onTestFinished }) => {
    const team = await start(onTestFinished);
    await team.certificate('web', spec);
    await team.cli.run('reconcile');
    const { conditions } = await team.status('web');
    expect(conditions.map(({ type, status }: Json) => `${type} ${status}`)).toEqual(expected);
  },
);

test.concurrent.for([
  ['has no Issuer', 'absent', 'IssuerUnavailable'],
  ['is paused', 'self', 'Paused'],
])(
  "one tenant's Certificate that %s does not halt rotate --all --waves",
  async ([, issuer, reason], { onTestFinished }) => {
    const [canary, prod] = await Promise.all([start(onTestFinished), start(onTestFinished)]);
    await canary.certificate('stray', { issuerRef: { name: issuer } });
    await Promise.all([canary, prod].map((team) => team.certificate('web')));
    const clusters = ['canary', 'prod'].map((env) => ({
      kubeconfig: './kubeconfig',
      contexts: [env],
      labels: { env },
    }));
    const cli = await createOperator(
      plane.folder,
      { canary: plane.product, prod: plane.product },
      {
        clusters,
        rollout: { waves: ['env=canary'] },
        certManager: { namespaceSelector: `estate in (${canary.id},${prod.id})` },
      },
    );
    await cli.run('reconcile');
    const metadata = { annotations: { 'certrotor/paused': 'true' } };
    if (reason === 'Paused') await admin.merge(canary.secretPath('stray-tls'), { metadata });

    const { results } = await cli.run('rotate --all --waves');

    const said = results.map(
      ({ cluster, name, reason }) => `${cluster} ${name.split('/').at(-1)} ${reason}`,
    );
    expect(said).toEqual(expect.arrayContaining([`canary stray ${reason}`, 'prod web NoTargets']));
  },
);
