import { X509Certificate } from 'node:crypto';
import { expect } from 'vitest';
import { createTeam, INJECT, installCrds, type Team } from '../../support/cert-manager.js';
import { isSettled } from '../../support/operator.js';
import { DAY, fingerprints, makeCa, makeSelfSigned, trusts } from '../../support/pki.js';
import { reconcilePastEveryWait } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { VALIDATING } from '../../support/webhook/callers.js';
import { tlsData } from '../../support/webhook/product-shapes.js';
import { crdManifest, CRDS, webhookEntry } from '../../support/webhook/targets.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);

async function chain(team: Team, root: object = {}, leaf: object = {}) {
  await team.issuer('self');
  await team.certificate('root', { isCA: true, commonName: 'root', dnsNames: [], ...root });
  await team.issuer('root', { ca: { secretName: 'root-tls' } });
  await team.certificate('web', { issuerRef: { name: 'root' }, ...leaf });
}

test.concurrent.for([
  ['a new key', {}],
  ['the same key', { privateKey: { algorithm: 'ECDSA', rotationPolicy: 'Never' } }],
] as const)(
  'over 200 days, a CA that gets %s never fails a leaf that may be served',
  async ([, root], { onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    await chain(team, root);
    const hook = await team.webhook('web-tls', { [INJECT]: `${team.namespace}/web` }, '', 'never');
    await team.cli.succeed('reconcile');
    await hook.pod.restart();
    const [roots, leaves] = [new Set<string>(), new Set<string>()];
    const end = (pem: string) => Date.parse(new X509Certificate(pem).validTo);

    for (let day = 0; day < 200; day += 8) {
      const now = Date.now() + day * DAY;
      for (let run = 0; run < 3; run++) {
        const before = await hook.bundle();
        const { results } = await team.cli.succeed('reconcile');
        const [{ cert }, bundle] = [await team.stored('web-tls'), await hook.bundle()];
        expect(trusts(before, cert), `day ${day}: the leaf came before its CA`).toBe(true);
        leaves.add(cert);
        roots.add((await team.stored('root-tls')).cert);
        for (const leaf of leaves) expect(end(leaf) < now + DAY || trusts(bundle, leaf)).toBe(true);
        expect([
          end(cert) > now + 15 * DAY,
          await team.ready('web'),
          await team.ready('root'),
        ]).toEqual([true, 'True', 'True']);
        if (results.every(isSettled)) break;
        team.cli.advance();
      }
      if (hook.pod.serving() !== (await team.stored('web-tls')).cert) await hook.pod.restart();
      team.cli.advance(8 * DAY);
    }
    expect(roots.size).toBe(4);
    expect(fingerprints(await hook.bundle()).length).toBeLessThanOrEqual(2);
  },
);

test.concurrent('a CA is staged in its own callers before it signs', async ({ onTestFinished }) => {
  const team = await createTeam(plane, onTestFinished);
  await team.issuer('self');
  await team.certificate('root', { isCA: true, commonName: 'root', dnsNames: [] });
  const hook = await team.webhook('signed-by-the-operator', { [INJECT]: `${team.namespace}/root` });
  await team.cli.succeed('reconcile');
  const first = await team.stored('root-tls');
  expect(await hook.bundle()).toBe(first.cert);

  expect((await team.cli.succeed(`rotate ${team.namespace}/root`)).result?.state).toBe('Rotating');
  const staged = await team.stored('root-tls');
  expect([staged.cert, fingerprints(staged.ca).length, await hook.bundle()]).toEqual([
    first.cert,
    2,
    staged.ca,
  ]);
  expect((await team.status('root')).conditions).toMatchObject([
    { status: 'True' },
    { type: 'Issuing', status: 'True' },
  ]);
  await reconcilePastEveryWait(team.cli);
  const last = await team.stored('root-tls');
  expect(fingerprints(await hook.bundle()).sort()).toEqual(
    fingerprints(first.cert + last.cert).sort(),
  );
  expect((await team.status('root')).conditions).toHaveLength(1);
});

test.concurrent(
  'a leaf follows an intermediate, a replaced Secret and another issuer',
  async ({ onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    await chain(team, {}, { issuerRef: { name: 'middle' } });
    await team.certificate('middle', {
      isCA: true,
      commonName: 'middle',
      dnsNames: [],
      issuerRef: { name: 'root' },
    });
    await team.issuer('middle', { ca: { secretName: 'middle-tls' } });
    const hook = await team.webhook('web-tls', { [INJECT]: `${team.namespace}/root` });
    await team.cli.succeed('reconcile');
    await hook.untilWorking();
    expect(await hook.bundle()).toBe((await team.stored('root-tls')).cert);

    async function follow(): Promise<string> {
      for (let run = 0; run < 5; run++) {
        await team.cli.succeed('reconcile');
        await hook.untilReloaded();
        await hook.admit();
        team.cli.advance();
      }
      expect(await team.ready('web')).toBe('True');
      return (await team.stored('web-tls')).cert;
    }
    await team.cli.succeed(`rotate ${team.namespace}/root`);
    expect(await follow()).toContain((await team.stored('middle-tls')).cert);

    const [first, second] = [await makeCa(), await makeCa()];
    await team.addSecret('theirs', tlsData(first));
    await admin.merge(team.path('issuers', 'middle'), { spec: { ca: { secretName: 'theirs' } } });
    await admin.merge(hook.path, {
      metadata: { annotations: { [INJECT]: `${team.namespace}/web` } },
    });
    expect(trusts(first.cert, await follow())).toBe(true);
    await admin.merge(team.secretPath('theirs'), { stringData: tlsData(second) });
    expect(trusts(second.cert, await follow())).toBe(true);
    await admin.merge(team.path('certificates', 'web'), { spec: { issuerRef: { name: 'self' } } });
    expect(trusts(second.cert, await follow())).toBe(false);
  },
);

test("cert-manager's Secrets are left to it, taken over when it goes, and handed back", async ({
  onTestFinished,
}) => {
  const team = await createTeam(plane, onTestFinished);
  const { cli, namespace } = team;
  const pair = await makeSelfSigned({
    subject: `CN=${team.host}`,
    names: [team.host],
    days: [-1, 89],
    encoding: 'sec1',
  });
  const marks = {
    'cert-manager.io/certificate-name': 'web',
    'cert-manager.io/issuer-name': 'self',
  };
  await team.addSecret('web-tls', { ...tlsData(pair), 'ca.crt': pair.cert }, marks);
  await team.issuer('self');
  await team.certificate('web', {
    commonName: team.host,
    usages: ['digital signature', 'server auth'],
  });
  await team.certificate('waiting');
  const hook = await team.webhook('web-tls', { [INJECT]: `${namespace}/web` }, pair.cert);
  await hook.untilWorking();

  await admin.create('/api/v1/namespaces', { metadata: { name: 'cert-manager' } });
  const labels = { app: 'cert-manager' };
  const signs: [string, { metadata: { name: string } } & Record<string, unknown>][] = [
    [
      VALIDATING,
      {
        metadata: { name: 'its-own' },
        webhooks: [
          webhookEntry('webhook.cert-manager.io', 'nowhere', { url: 'https://127.0.0.1:1' }),
        ],
      },
    ],
    [
      '/apis/apps/v1/namespaces/cert-manager/deployments',
      {
        metadata: { name: 'cert-manager' },
        spec: {
          selector: { matchLabels: labels },
          template: {
            metadata: { labels },
            spec: { containers: [{ name: 'main', image: 'none' }] },
          },
        },
      },
    ],
    [
      '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases',
      {
        metadata: { name: 'cert-manager-controller' },
        spec: { renewTime: new Date().toISOString().replace('Z', '000Z') },
      },
    ],
  ];
  async function expectOnlyMonitored([collection, object]: (typeof signs)[number]) {
    await admin.create(collection, object);
    const writes = await team.writesDuring(async () => {
      const outcome = await cli.succeed('reconcile');
      expect(team.verdicts(outcome)).toEqual({
        'team/web': 'Healthy ManagedElsewhere',
        'team/waiting': 'Skipped ManagedElsewhere',
      });
      expect(outcome.result?.message).toContain(object.metadata.name);
      expect((await cli.run(`rotate ${namespace}/web`)).result?.reason).toBe('OnlyMonitored');
    });
    expect(writes).toEqual([]);
    await admin.delete(`${collection}/${object.metadata.name}`);
  }
  // As after an install of its chart without its CRDs.
  await admin.create(...signs[0]);
  expect(team.verdicts(await cli.run('reconcile'))['cert-manager.io']).toBe(
    'Due IssuerUnavailable',
  );
  await admin.delete(`${VALIDATING}/its-own`);
  const requests = crdManifest('cert-manager.io', 'CertificateRequest', ['v1']);
  await admin.create(CRDS, requests);
  for (const sign of signs) await expectOnlyMonitored(sign);

  await cli.succeed('reconcile');
  expect([await team.stored('web-tls'), await team.ready('web')]).toEqual([
    { ...pair, ca: pair.cert },
    'True',
  ]);
  await cli.succeed(`rotate ${namespace}/web`);
  expect([(await team.stored('web-tls')).cert, fingerprints(await hook.bundle()).length]).toEqual([
    pair.cert,
    2,
  ]);
  await reconcilePastEveryWait(cli);
  await hook.admit();
  await hook.untilReloaded();
  await hook.admit();

  // All that cert-manager compares before it keeps a Secret.
  const { cert, key } = await team.stored('web-tls');
  const leaf = new X509Certificate(cert);
  expect([cert === pair.cert, leaf.subject, leaf.subjectAltName]).toEqual([
    false,
    `CN=${team.host}`,
    `DNS:${team.host}`,
  ]);
  expect(key).toContain('BEGIN EC PRIVATE KEY');
  expect((await admin.get(team.secretPath('web-tls'))).metadata.annotations).toMatchObject({
    ...marks,
    'cert-manager.io/issuer-kind': 'Issuer',
    'cert-manager.io/issuer-group': 'cert-manager.io',
  });
  await expectOnlyMonitored(signs[0]!);
});
