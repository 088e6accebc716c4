import { execFileSync } from 'node:child_process';
import { createPublicKey, X509Certificate } from 'node:crypto';
import { expect, onTestFinished } from 'vitest';
import { API, createTeam, INJECT, installCrds } from '../../support/cert-manager.js';
import { clockFlag } from '../../support/cli.js';
import type { Json } from '../../support/cluster/client.js';
import { DAY, fingerprints, makeCa, makeLeaf, trusts } from '../../support/pki.js';
import { opensslBinary } from '../../support/programs/tools.js';
import { holdInHub, HUB, reconcilePastEveryWait } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { tlsData } from '../../support/webhook/product-shapes.js';

const { plane, admin, test } = await useCluster();
const { results: withoutCrds } = await createTeam(plane, () => undefined).then(({ cli }) =>
  cli.succeed('reconcile'),
);
await installCrds(plane);

const days = ({ validTo }: X509Certificate) => Math.round((Date.parse(validTo) - Date.now()) / DAY);
const described = async (input: string) =>
  execFileSync(await opensslBinary(), ['x509', '-noout', '-text'], { input, encoding: 'utf8' });

/** Every team's run writes its status, so a test that has one runs alone. */
async function clusterIssuer(name: string, spec: object): Promise<void> {
  const object = {
    apiVersion: 'cert-manager.io/v1',
    kind: 'ClusterIssuer',
    metadata: { name },
    spec,
  };
  await admin.create(`${API}/clusterissuers`, object);
  onTestFinished(() => admin.delete(`${API}/clusterissuers/${name}`));
}

test('a cluster without the CRDs is told how to get them', () => {
  expect(withoutCrds).toMatchObject([
    { state: 'Skipped', message: expect.stringContaining('--cert-manager-crds') },
  ]);
});

test.concurrent(
  "a Certificate gets cert-manager's defaults, and then no write",
  async ({ onTestFinished }) => {
    const team = await createTeam(
      plane,
      onTestFinished,
      {},
      { defaults: { duration: '9d', algorithm: 'ecdsa-p384' } },
    );
    await team.issuer('self');
    await team.certificate('web', { privateKey: undefined });
    expect((await team.cli.run('plan')).result?.actions.map(({ reason }) => reason)).toContain(
      'StatusUpdated',
    );
    expect(await team.ready('web')).toBe('Unknown');
    await team.cli.succeed('reconcile');

    const { cert, key, ca } = await team.stored('web-tls');
    const leaf = new X509Certificate(cert);
    expect([days(leaf), leaf.subject, leaf.subjectAltName, leaf.keyUsage]).toEqual([
      90,
      undefined,
      `DNS:${team.host}`,
      undefined,
    ]);
    expect(await described(cert)).toMatch(
      /\(2048 bit\).*Digital Signature, Key Encipherment\n.*Alternative Name: critical/s,
    );
    expect(key).toContain('BEGIN RSA PRIVATE KEY');
    expect([trusts(ca, cert), ca === cert]).toEqual([true, true]);
    expect(await admin.get(team.secretPath('web-tls'))).toMatchObject({
      type: 'kubernetes.io/tls',
      metadata: {
        annotations: {
          'cert-manager.io/certificate-name': 'web',
          'cert-manager.io/issuer-name': 'self',
          'cert-manager.io/issuer-kind': 'Issuer',
          'cert-manager.io/alt-names': team.host,
        },
      },
    });
    const status = await team.status('web');
    expect(status).toMatchObject({
      revision: 1,
      observedGeneration: 1,
      conditions: [{ type: 'Ready', status: 'True', observedGeneration: 1 }],
    });
    expect(Date.parse(status.notAfter)).toBe(Date.parse(leaf.validTo));
    expect(
      (Date.parse(status.notAfter) - Date.parse(status.renewalTime)) / DAY,
    ).toBeGreaterThanOrEqual(30);
    expect(await team.writesDuring(() => team.cli.succeed('reconcile'))).toEqual([]);

    team.cli.advance(61 * DAY);
    await team.cli.succeed('reconcile');
    team.cli.advance(DAY);
    await team.cli.succeed('reconcile');
    const renewed = await team.stored('web-tls');
    expect([cert, renewed.cert].map((each) => trusts(renewed.ca, each))).toEqual([true, true]);
    expect(await team.status('web')).toMatchObject({ revision: 2 });
  },
);

test.concurrent(
  'each field is in the certificate, and each change to one',
  async ({ onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished, {}, { rollout: { maxClusters: 1 } });
    await team.issuer('self');
    await team.certificate('web', {
      commonName: 'Zoë, the "shop"',
      subject: { organizations: ['a', 'b'], countries: ['NL'], serialNumber: '7' },
      dnsNames: ['*.example.com'],
      ipAddresses: ['2001:DB8::0:7'],
      uris: ['spiffe://cluster.local/ns/a'],
      emailAddresses: ['ops@example.com'],
      duration: '87600h',
      usages: ['client auth'],
      privateKey: { algorithm: 'ECDSA', size: 384, encoding: 'PKCS8', rotationPolicy: 'Never' },
      secretTemplate: { labels: { team: 'a', old: '' }, annotations: { note: 'x' } },
      keystores: { jks: { create: false } },
      revisionHistoryLimit: 1,
    });
    await team.cli.succeed('reconcile');
    const first = await team.stored('web-tls');
    const leaf = new X509Certificate(first.cert);
    expect(leaf.toLegacyObject().subject).toEqual({
      C: 'NL',
      O: ['a', 'b'],
      CN: 'Zoë, the "shop"',
      serialNumber: '7',
    });
    expect(leaf.subjectAltName).toBe(
      'DNS:*.example.com, IP Address:2001:DB8:0:0:0:0:0:7, URI:spiffe://cluster.local/ns/a, email:ops@example.com',
    );
    expect([days(leaf), leaf.keyUsage, leaf.publicKey.asymmetricKeyDetails]).toEqual([
      3650,
      ['1.3.6.1.5.5.7.3.2'],
      { namedCurve: 'secp384r1' },
    ]);
    expect(first.key).toContain('BEGIN PRIVATE KEY');

    const keyOf = ({ key }: { key: string }) =>
      createPublicKey(key).export({ type: 'spki', format: 'pem' });
    const changes: [object, (text: string, key: string) => boolean][] = [
      [{ dnsNames: ['b.example.com'] }, (text) => !text.includes('*.example.com')],
      [{ subject: { countries: null } }, (text) => !/C ?= ?NL/.test(text)],
      [{ usages: ['server auth', 'key agreement'] }, (text) => text.includes('Key Agreement')],
      [{ privateKey: { encoding: 'PKCS1' } }, (_, key) => key.includes('BEGIN EC PRIVATE KEY')],
    ];
    for (const [spec, holds] of changes) {
      await admin.merge(team.path('certificates', 'web'), { spec });
      await team.cli.succeed('reconcile');
      const now = await team.stored('web-tls');
      expect(holds(await described(now.cert), now.key), JSON.stringify(spec)).toBe(true);
      expect(keyOf(now)).toBe(keyOf(first));
    }

    const secretTemplate = { labels: { old: null }, annotations: null };
    await admin.merge(team.path('certificates', 'web'), {
      spec: { privateKey: { algorithm: 'Ed25519', rotationPolicy: 'Always' }, secretTemplate },
    });
    await team.cli.succeed('reconcile');
    expect(await described((await team.stored('web-tls')).cert)).toContain('ED25519');
    const { labels, annotations } = (await admin.get(team.secretPath('web-tls'))).metadata;
    expect([labels.team, labels.old, annotations.note]).toEqual(['a', undefined, undefined]);
    expect(await team.writesDuring(() => team.cli.succeed('reconcile'))).toEqual([]);
  },
);

test('what is not served is not ready, says why, and gets no Secret', async ({
  onTestFinished,
}) => {
  const team = await createTeam(plane, onTestFinished);
  await team.issuer('self');
  await team.issuer('acme', { acme: { server: 'https://acme.example.com' } });
  await team.issuer('crl', { selfSigned: { crlDistributionPoints: ['http://crl.example.com'] } });
  await team.issuer('loop', { ca: { secretName: 'circle-tls' } });
  await team.issuer('abroad', { ca: { secretName: '../../kube-system/secrets/ca' } });
  await clusterIssuer(team.id, { selfSigned: {} });
  const refused: Record<string, [object, string, RegExp]> = {
    acme: [{ issuerRef: { name: 'acme' } }, 'NotServed', /has acme/],
    crl: [{ issuerRef: { name: 'crl' } }, 'NotServed', /crlDistributionPoints/],
    external: [
      { issuerRef: { name: 'self', group: 'awspca.cert-manager.io' } },
      'NotServed',
      /awspca/,
    ],
    shared: [
      { issuerRef: { name: team.id, kind: 'ClusterIssuer' } },
      'NotServed',
      /clusterIssuers/,
    ],
    keystore: [{ keystores: { pkcs12: { create: true } } }, 'NotServed', /keystores\.pkcs12/],
    literal: [{ literalSubject: 'CN=a' }, 'NotServed', /spec\.literalSubject/],
    typo: [{ privateKey: { algoritm: 'RSA' } }, 'NotServed', /spec\.privateKey\.algoritm/],
    huge: [{ privateKey: { size: 8192 } }, 'NotServed', /8192/],
    orphan: [{ issuerRef: { name: 'none' } }, 'IssuerUnavailable', /none does not exist/],
    days: [{ duration: '90d' }, 'InvalidRequest', /spec\.duration/],
    eager: [{ renewBefore: '2160h' }, 'InvalidRequest', /less than/],
    text: [{ dnsNames: 'a' }, 'InvalidRequest', /spec\.dnsNames/],
    record: [{ secretName: 'a-certrotor' }, 'InvalidRequest', /spec\.secretName/],
    elsewhere: [{ secretName: 'kube-system/tls' }, 'InvalidRequest', /spec\.secretName/],
    abroad: [{ issuerRef: { name: 'abroad' } }, 'InvalidRequest', /ca\.secretName/],
    circle: [{ isCA: true, issuerRef: { name: 'loop' } }, 'InvalidRequest', /circle/],
    marks: [
      { secretTemplate: { annotations: { 'trust.certrotor/a': '' } } },
      'InvalidRequest',
      /secretTemplate/,
    ],
  };
  for (const [name, [spec]] of Object.entries(refused)) await team.certificate(name, spec);
  const { code, results } = await team.cli.run('reconcile');
  expect(code).toBe(1);
  for (const [name, [, reason, message]] of Object.entries(refused)) {
    const result = results.find((each) => each.name === `${team.namespace}/${name}`);
    expect(result).toMatchObject({
      state: 'Broken',
      reason,
      message: expect.stringMatching(message),
    });
    expect(await team.ready(name)).toBe(`False ${reason}`);
  }
  expect(await team.ready('acme', 'issuers')).toBe('False NotServed');
  expect((await admin.get(`${team.base}/secrets`)).items).toEqual([]);
  const writes = await team.writesDuring(() => team.cli.run('reconcile'));
  expect(writes.filter((write) => write.includes(team.namespace))).toEqual([]);
});

test.concurrent(
  'a slip in a Certificate breaks no webhook, and destroys no key',
  async ({ onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    await team.issuer('self');
    await team.certificate('web');
    const hook = await team.webhook('web-tls', { [INJECT]: `${team.namespace}/web` });
    await team.addSecret('authority', tlsData(await makeCa()));
    await team.cli.succeed('reconcile');
    await hook.untilWorking();
    const before = [await team.stored('web-tls'), await team.stored('authority')];

    await admin.merge(team.path('certificates', 'web'), {
      spec: { dnsNames: ['hok.example.com'] },
    });
    await team.certificate('a-second', { secretName: 'web-tls' });
    await team.certificate('over-a-ca', { secretName: 'authority', dnsNames: ['a.example.com'] });
    expect(team.verdicts(await reconcilePastEveryWait(team.cli))).toMatchObject({
      'team/web': 'Broken CallerWouldFail',
      'team/a-second': 'Broken InvalidRequest',
      'team/over-a-ca': 'Broken SecretHoldsCA',
    });
    expect(await team.ready('web')).toBe('False CallerWouldFail');
    expect([await team.stored('web-tls'), await team.stored('authority')]).toEqual(before);
    await hook.admit();
  },
);

test.concurrent.for([
  ['a host that the Certificate lacks', 'web', { 'team/web': 'Broken HostNotCovered' }],
  [
    'a Certificate that does not exist',
    'wbe',
    { 'validatingwebhookconfiguration/team': 'Broken InjectionSourceMissing' },
  ],
  ['a CA with no Certificate for its host', 'root', { 'team/root': 'Broken NameMissing' }],
] as const)(
  'a webhook that has %s is not healthy',
  async ([, source, verdicts], { onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    await team.issuer('self');
    await team.certificate('web', { dnsNames: ['hok.example.com'] });
    await team.certificate('root', { isCA: true, commonName: 'root', dnsNames: [] });
    const hook = await team.webhook(
      'web-tls',
      { [INJECT]: `${team.namespace}/${source}` },
      '',
      'never',
    );
    await team.cli.run('reconcile');
    await hook.pod.restart();
    expect(team.verdicts(await reconcilePastEveryWait(team.cli))).toMatchObject(verdicts);
  },
);

test.concurrent(
  'a Secret is injected only if it allows that, and loses no caller its CA',
  async ({ onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    const pair = async () => {
      const ca = await makeCa();
      return { ...tlsData(await makeLeaf(ca, { names: [team.host] })), 'ca.crt': ca.cert };
    };
    await team.addSecret('own', await pair());
    const hook = await team.webhook(
      'own',
      { [`${INJECT}-secret`]: `${team.namespace}/own` },
      '',
      'never',
    );
    const verdictOf = async (command: string) =>
      team.verdicts(await team.cli.run(command))['validatingwebhookconfiguration/team'];
    expect(await verdictOf('reconcile')).toBe('Broken InjectionSourceMissing');
    expect(await hook.bundle()).toBe('');

    const annotations = { 'cert-manager.io/allow-direct-injection': 'true' };
    await admin.merge(team.secretPath('own'), { metadata: { annotations } });
    expect(await verdictOf('status')).toBe('Broken CABundleMissing');
    expect(await verdictOf('reconcile')).toBe('Healthy Valid');
    await hook.untilWorking();
    await admin.merge(team.secretPath('own'), { stringData: await pair() });
    await team.cli.succeed('reconcile');
    expect(fingerprints(await hook.bundle())).toHaveLength(2);
    await hook.admit();
  },
);

test('a ClusterIssuer signs only the names that the configuration allows', async ({
  onTestFinished,
}) => {
  const team = await createTeam(plane, onTestFinished);
  const [inCluster, inHub] = [
    await makeCa({ days: [-1, 30] }),
    await makeCa({ subject: 'CN=hub' }),
  ];
  const [self, shared, corp] = ['self', 'shared', 'corp'].map((name) => `${team.id}-${name}`) as [
    string,
    string,
    string,
  ];
  await clusterIssuer(self, { selfSigned: {} });
  await clusterIssuer(shared, {
    ca: { secretName: (await holdInHub(admin, inCluster)).caSecret.split('/')[1] },
  });
  const dnsNames = ['*.{namespace}.svc'];
  const issuer = await holdInHub(admin, inHub);
  await team.configure(
    {
      clusterResourceNamespace: 'default',
      clusterIssuers: [self, { name: shared, dnsNames }, { name: corp, dnsNames, issuer }],
    },
    { hub: HUB, defaults: { issuer } },
  );
  const from = (name: string, spec = {}) => ({
    issuerRef: { name, kind: 'ClusterIssuer' },
    ...spec,
  });
  const refused = {
    foreign: { dnsNames: ['hook.kube-system.svc'] },
    deeper: { dnsNames: [`a.${team.host}`] },
    address: { ipAddresses: ['10.0.0.1'] },
    admin: { subject: { organizations: ['system:masters'] } },
    user: { commonName: 'kubernetes-admin' },
    authority: { isCA: true },
  };
  await team.certificate('own', from(self, { dnsNames: ['example.com'] }));
  await team.certificate('cluster', from(shared));
  await team.certificate('hub', from(corp));
  for (const [name, spec] of Object.entries(refused))
    await team.certificate(name, from(corp, spec));

  const { results } = await team.cli.run('reconcile');
  for (const name of Object.keys(refused)) expect(await team.ready(name)).toBe('False NotServed');
  const leaves = await Promise.all(
    ['own', 'cluster', 'hub'].map((name) => team.stored(`${name}-tls`)),
  );
  expect(leaves.map(({ cert }) => [inCluster, inHub].map((ca) => trusts(ca.cert, cert)))).toEqual([
    [false, false],
    [true, false],
    [false, true],
  ]);
  const shortened = results.find(({ name }: Json) => name.endsWith('/cluster'));
  expect(shortened?.message).toContain('sooner than spec.duration');
  expect((await team.status('cluster')).conditions[0].message).toContain(
    'sooner than spec.duration',
  );
});

test('leaves that are issued within one second each count a revision', async ({
  onTestFinished,
}) => {
  const team = await createTeam(plane, onTestFinished);
  await team.issuer('self');
  await team.certificate('web');
  team.cli.setEnvironment({ NODE_OPTIONS: clockFlag({ stopped: Date.now() }) });
  await team.cli.succeed('reconcile');
  const { notBefore, notAfter } = await team.status('web');

  await team.cli.succeed(`rotate ${team.namespace}/web`);
  await team.cli.succeed('reconcile');
  expect(await team.status('web')).toMatchObject({ notBefore, notAfter, revision: 2 });
});
