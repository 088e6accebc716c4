import { expect, type TestContext } from 'vitest';
import { createTeam, INJECT, installCrds, type Team } from '../../support/cert-manager.js';
import { DAY, makeCa, makeLeaf } from '../../support/pki.js';
import { reconcilePastEveryWait } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { tlsData } from '../../support/webhook/product-shapes.js';
import { webhookEntry } from '../../support/webhook/targets.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);

const ROOT = { isCA: true, commonName: 'root', dnsNames: [] };
const FROM_ROOT = { issuerRef: { name: 'root' } };
const KEPT_KEY = { privateKey: { algorithm: 'ECDSA', rotationPolicy: 'Never' } };

/** With the Issuer `self`. */
async function start(onTestFinished: TestContext['onTestFinished'], others: object = {}) {
  const team = await createTeam(plane, onTestFinished, {}, others);
  await team.issuer('self');
  return team;
}

async function chain(team: Team) {
  await team.certificate('root', ROOT);
  await team.issuer('root', { ca: { secretName: 'root-tls' } });
  await team.certificate('web', FROM_ROOT);
}

/** A webhook that admits. Its pod serves `web-tls`, and reads that again only when restarted. */
async function running(team: Team, source = 'web') {
  const annotations = { [INJECT]: `${team.namespace}/${source}` };
  const hook = await team.webhook('web-tls', annotations, '', 'never');
  await team.cli.run('reconcile');
  await hook.pod.restart();
  await hook.untilWorking();
  return hook;
}

const edit = (team: Team, name: string, spec: object) =>
  admin.merge(team.path('certificates', name), { spec });

test.concurrent.for([
  ['a selfSigned leaf loses server auth', {}, { usages: ['client auth'] }],
  ['a served CA loses server auth', { isCA: true }, { usages: ['client auth'] }],
  ['a served CA loses its host', { isCA: true }, { dnsNames: ['hok.example.com'] }],
] as const)('a webhook still admits when %s', async ([, spec, change], { onTestFinished }) => {
  const team = await start(onTestFinished);
  await team.certificate('web', { commonName: 'web', ...spec });
  const hook = await running(team);
  await edit(team, 'web', change);
  await reconcilePastEveryWait(team.cli);
  await hook.pod.restart();
  await hook.admit();
});

test.concurrent.for([
  ['loses server auth', { usages: ['client auth'] }],
  ['leaves the injected CA', { issuerRef: { name: 'self' } }],
  ['becomes a CA that signs itself', { isCA: true, issuerRef: { name: 'self' } }],
] as const)(
  'a webhook still admits when the leaf of a chain %s',
  async ([, change], { onTestFinished }) => {
    const team = await start(onTestFinished);
    await chain(team);
    const hook = await running(team, 'root');
    await edit(team, 'web', change);
    await reconcilePastEveryWait(team.cli);
    await hook.pod.restart();
    await hook.admit();
  },
);

test.concurrent('a CA is not written over the pair of a webhook', async ({ onTestFinished }) => {
  const team = await start(onTestFinished);
  const ca = await makeCa();
  await team.addSecret('own', {
    ...tlsData(await makeLeaf(ca, { names: [team.host] })),
    'ca.crt': ca.cert,
  });
  const hook = await team.webhook('own', {}, ca.cert, 'never');
  await hook.untilWorking();
  await team.certificate('root', { ...ROOT, secretName: 'own' });
  await reconcilePastEveryWait(team.cli);
  await hook.pod.restart();
  await hook.admit();
});

test.concurrent(
  'a served CA is not replaced under a caller that has lost its annotation',
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    await team.certificate('web', { isCA: true, commonName: 'web' });
    const hook = await running(team);
    await admin.merge(hook.path, { metadata: { annotations: { [INJECT]: null } } });
    await team.cli.run(`rotate ${team.namespace}/web`);
    await reconcilePastEveryWait(team.cli);
    await hook.pod.restart();
    await hook.admit();
  },
);

test.concurrent.for([
  ['whose pod lags', {}],
  ['that is refused', { duration: '90d' }],
] as const)(
  'a short-lived Certificate for the same host does not drop the CA of one %s',
  async ([, change], { onTestFinished }) => {
    const team = await start(onTestFinished);
    await team.certificate('a-short', { ...FROM_ROOT, duration: '24h' });
    await chain(team);
    const hook = await running(team, 'root');
    await edit(team, 'web', change);
    await team.cli.run(`rotate ${team.namespace}/root`);
    team.cli.advance();
    await reconcilePastEveryWait(team.cli);
    team.cli.advance(2 * DAY);
    await reconcilePastEveryWait(team.cli);
    await hook.admit();
  },
);

test.concurrent.for([
  ['is refused', { literalSubject: 'CN=a' }, 'Broken NotServed'],
  ["is a client's", { usages: ['client auth'] }, 'Healthy NoTargets'],
] as const)(
  'an older Certificate for the same host that %s is not given the caller',
  async ([, spec, verdict], { onTestFinished }) => {
    const team = await start(onTestFinished);
    await team.certificate('a-twin', { ...FROM_ROOT, ...spec });
    await chain(team);
    await running(team, 'root');
    expect(team.verdicts(await reconcilePastEveryWait(team.cli))).toMatchObject({
      'team/a-twin': verdict,
      'team/web': 'Healthy Valid',
    });
  },
);

test.concurrent.for([
  ['by default', {}],
  ['after ca.maxOverlap', { ca: { maxOverlap: '1h' } }],
] as const)(
  'an annotation that names the wrong Certificate costs the webhook no CA %s',
  async ([, defaults], { onTestFinished }) => {
    const team = await start(onTestFinished, {
      defaults: { propagationDelay: '20s', ...defaults },
    });
    await team.certificate('web');
    await team.certificate('metrics', { dnsNames: [`metrics.${team.namespace}.svc`] });
    const hook = await running(team);
    await admin.merge(hook.path, {
      metadata: { annotations: { [INJECT]: `${team.namespace}/metrics` } },
    });
    await team.cli.run('reconcile');
    team.cli.advance(DAY);
    await reconcilePastEveryWait(team.cli);
    await hook.admit();
  },
);

test.concurrent('a CA that signs keeps its key when isCA is lost', async ({ onTestFinished }) => {
  const team = await start(onTestFinished);
  await chain(team);
  await team.cli.succeed('reconcile');
  const { cert } = await team.stored('root-tls');
  await edit(team, 'root', { isCA: false });
  await reconcilePastEveryWait(team.cli);
  expect((await team.stored('root-tls')).cert).toBe(cert);
});

test.concurrent(
  'a key that is never to be rotated outlasts a request for another size',
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    await team.certificate('web', KEPT_KEY);
    await team.cli.succeed('reconcile');
    const { key } = await team.stored('web-tls');
    await edit(team, 'web', { privateKey: { size: 384 } });
    await reconcilePastEveryWait(team.cli);
    expect((await team.stored('web-tls')).key === key).toBe(true);
    expect(await team.ready('web')).toMatch(/^False/);
  },
);

test.concurrent(
  'a key that is never to be rotated is certified when the Secret has nothing else',
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    const { key } = await makeCa({ encoding: 'sec1' });
    await team.addSecret('web-tls', { 'tls.key': key });
    await team.certificate('web', KEPT_KEY);
    await reconcilePastEveryWait(team.cli);
    expect((await team.stored('web-tls')).key.trim() === key.trim()).toBe(true);
  },
);

test.concurrent(
  "a leaf that names its issuer's Secret does not stop the issuer's other Certificates",
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    await team.addSecret('authority', tlsData(await makeCa()));
    await team.issuer('root', { ca: { secretName: 'authority' } });
    await team.certificate('web', FROM_ROOT);
    await running(team);
    await team.certificate('slip', { ...FROM_ROOT, secretName: 'authority', dnsNames: ['a.test'] });
    expect(team.verdicts(await team.cli.run('reconcile'))['team/web']).toBe('Healthy Valid');
  },
);

test.concurrent(
  'a webhook admits before and after its pod reloads when every Secret of its chain is deleted',
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    await chain(team);
    const hook = await running(team, 'root');
    for (const name of ['root-tls', 'root-tls-certrotor', 'web-tls', 'web-tls-certrotor'])
      await admin.delete(team.secretPath(name));
    await reconcilePastEveryWait(team.cli);
    await hook.admit();
    await hook.pod.restart();
    await hook.admit();
    expect(await team.ready('web')).toBe('True');
  },
);

test.concurrent(
  'an entry that goes by the public roots gets no caBundle',
  async ({ onTestFinished }) => {
    const team = await start(onTestFinished);
    await team.certificate('web');
    const hook = await running(team);
    const value = webhookEntry('public.example.com', 'nowhere', {
      url: 'https://policy.example.test/',
    });
    await admin.patch(hook.path, [{ op: 'add', path: '/webhooks/-', value }]);
    expect(team.verdicts(await team.cli.run('reconcile'))['team/web']).toBe('Healthy Valid');
    expect((await admin.get(hook.path)).webhooks[1].clientConfig.caBundle).toBeUndefined();
  },
);
