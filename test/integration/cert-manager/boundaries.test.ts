// What one namespace's objects can reach, learn and hold up.
import { X509Certificate } from 'node:crypto';
import { expect, type TestContext } from 'vitest';
import { API, createTeam, INJECT, installCrds, type Team } from '../../support/cert-manager.js';
import { encode } from '../../support/cluster/client.js';
import { makeCa, makeLeaf, trusts } from '../../support/pki.js';
import { holdInHub, HUB, reconcilePastEveryWait } from '../../support/runs.js';
import { useCluster } from '../../support/scenario.js';
import { tlsData } from '../../support/webhook/product-shapes.js';

const { plane, admin, test } = await useCluster();
await installCrds(plane);

type Finished = TestContext['onTestFinished'];
const CORP = { issuerRef: { name: 'corp', kind: 'ClusterIssuer' } };

/** A team that may use the ClusterIssuer `corp`, whose CA is in the hub. */
async function teamUnderCorp(finished: Finished, dnsNames = ['*.{namespace}.svc']) {
  const team = await createTeam(plane, finished);
  const ca = await makeCa({ subject: 'CN=corp' });
  const issuer = await holdInHub(admin, ca);
  await team.configure({ clusterIssuers: [{ name: 'corp', dnsNames, issuer }] }, { hub: HUB });
  return { team, ca, issuer };
}

/** A team whose own namespace has the CA of `corp`, in the Secret `corp`. */
async function teamBesideCorp(finished: Finished) {
  const team = await createTeam(plane, finished);
  const ca = await makeCa({ subject: 'CN=corp' });
  await team.addSecret('corp', tlsData(ca));
  const issuer = { caSecret: `${team.namespace}/corp` };
  const clusterIssuers = [{ name: 'corp', dnsNames: ['*.{namespace}.svc'], issuer }];
  await team.configure({ clusterIssuers }, { hub: HUB });
  return { team, ca };
}

/** Another namespace of the same estate. Its objects go with the test, since every run lists them. */
async function neighbourOf(team: Team, finished: Finished) {
  const { namespace, base } = await team.tenant('other');
  const path = (kind: string) => `${API}/namespaces/${namespace}/${kind.toLowerCase()}s`;
  const create = (kind: string, name: string, spec: object) =>
    admin.create(path(kind), { apiVersion: 'cert-manager.io/v1', kind, metadata: { name }, spec });
  finished(async () => {
    for (const kind of ['Certificate', 'Issuer']) await admin.delete(path(kind));
  });
  await create('Issuer', 'self', { selfSigned: {} });
  return {
    namespace,
    base,
    issuer: (name: string, spec: object) => create('Issuer', name, spec),
    certificate: (name: string, spec: object = {}) =>
      create('Certificate', name, {
        secretName: `${name}-tls`,
        issuerRef: { name: 'self' },
        dnsNames: ['a.example.com'],
        privateKey: { algorithm: 'ECDSA' },
        ...spec,
      }),
    status: async (name: string) => (await admin.get(`${path('Certificate')}/${name}`)).status,
  };
}

const readiness = async (team: Team, names: string[]) =>
  Object.fromEntries(await Promise.all(names.map(async (name) => [name, await team.ready(name)])));

test('a ClusterIssuer signs for no purpose but TLS', async ({ onTestFinished }) => {
  const { team } = await teamUnderCorp(onTestFinished);
  const usages = ['ocsp signing', 'code signing', 'timestamping', 'any', 'cert sign', 'crl sign'];
  const names = usages.map((usage) => usage.replace(' ', '-'));
  for (const [index, usage] of usages.entries())
    await team.certificate(names[index]!, { ...CORP, usages: ['digital signature', usage] });
  await team.cli.run('reconcile');
  expect(await readiness(team, names)).toEqual(
    Object.fromEntries(names.map((name) => [name, 'False NotServed'])),
  );
});

test("a right to DNS names is none to a client's identity", async ({ onTestFinished }) => {
  const { team } = await teamUnderCorp(onTestFinished, ['*', '*.{namespace}.svc']);
  const user = { ...CORP, commonName: 'kubernetes-admin', dnsNames: ['kubernetes-admin'] };
  await team.certificate('asked', { ...user, usages: ['digital signature', 'client auth'] });
  await team.certificate('unsaid', user);
  await team.cli.run('reconcile');
  const suitsAClient = async (name: string) => {
    const { cert } = await team.stored(`${name}-tls`);
    // One with no extended key usage is good for any purpose.
    return (
      cert !== '' && (new X509Certificate(cert).keyUsage?.includes('1.3.6.1.5.5.7.3.2') ?? true)
    );
  };
  expect([await suitsAClient('asked'), await suitsAClient('unsaid')]).toEqual([false, false]);
  expect((await team.status('unsaid')).conditions[0].message).toContain('only for the usages');
});

test('no spelling of a name gets past the patterns', async ({ onTestFinished }) => {
  const { team } = await teamUnderCorp(onTestFinished, ['*.{namespace}.svc', 'a-*.example.com']);
  const refused = {
    wildcard: { dnsNames: ['*.example.com'] },
    wider: { dnsNames: ['*.svc'] },
    dotted: { dnsNames: [`${team.host}.`] },
    suffixed: { dnsNames: [`${team.host}.example.com`] },
    'common-name': { dnsNames: [], commonName: 'hook.kube-system.svc' },
    serial: { subject: { serialNumber: '1' } },
  };
  for (const [name, spec] of Object.entries(refused))
    await team.certificate(name, { ...CORP, ...spec });
  await team.cli.run('reconcile');
  for (const name of Object.keys(refused))
    expect([name, await team.ready(name)]).toEqual([name, 'False NotServed']);
});

test("a ClusterIssuer signs no name from the Secret's last leaf", async ({ onTestFinished }) => {
  const { team, ca } = await teamUnderCorp(onTestFinished);
  const own = await makeCa();
  const leaf = await makeLeaf(own, { subject: 'CN=admin', names: [team.host, 'a.example.com'] });
  await team.addSecret('web-tls', { ...tlsData(leaf), 'ca.crt': own.cert });
  await team.certificate('web', CORP);
  await reconcilePastEveryWait(team.cli);
  const { cert } = await team.stored('web-tls');
  const { subject, subjectAltName } = new X509Certificate(cert);
  expect([trusts(ca.cert, cert), subject, subjectAltName]).toEqual([
    true,
    undefined,
    `DNS:${team.host}`,
  ]);
});

test("an Issuer cannot sign with the configuration's CA", async ({ onTestFinished }) => {
  const { team, ca } = await teamBesideCorp(onTestFinished);
  await team.issuer('direct', { ca: { secretName: 'corp' } });
  await team.certificate('web', { issuerRef: { name: 'direct' }, dnsNames: ['a.example.com'] });
  await team.cli.run('reconcile');
  const { cert } = await team.stored('web-tls');
  expect(cert !== '' && trusts(ca.cert, cert)).toBe(false);
});

test("a Certificate cannot replace the configuration's CA", async ({ onTestFinished }) => {
  const { team, ca } = await teamBesideCorp(onTestFinished);
  await team.issuer('self');
  await team.certificate('root', {
    secretName: 'corp',
    isCA: true,
    commonName: 'mine',
    dnsNames: [],
  });
  await reconcilePastEveryWait(team.cli);
  expect(new X509Certificate((await team.stored('corp')).cert).subject).toBe('CN=corp');
  expect((await team.stored('corp')).key === ca.key).toBe(true);
});

test('a selfSigned Certificate leaves a CA in ca.crt and ca.key alone', async ({
  onTestFinished,
}) => {
  const team = await createTeam(plane, onTestFinished);
  const ca = await makeCa();
  await team.addSecret('authority', { 'ca.crt': ca.cert, 'ca.key': ca.key });
  await team.issuer('self');
  await team.certificate('web', { secretName: 'authority' });
  await reconcilePastEveryWait(team.cli);
  const { data } = await admin.get(team.secretPath('authority'));
  const { cert } = await team.stored('authority');
  expect({
    keptItsKey: data['ca.key'] === encode(ca.key),
    signed: cert !== '' && trusts(ca.cert, cert),
    ready: await team.ready('web'),
  }).toEqual({ keptItsKey: true, signed: false, ready: 'False SecretHoldsCA' });
});

test("a Certificate cannot take or label a cluster's kubeconfig", async ({ onTestFinished }) => {
  const team = await createTeam(plane, onTestFinished);
  await team.addSecret('kubeconfig', { value: 'apiVersion: v1\nkind: Config\n' });
  await admin.merge(team.secretPath('kubeconfig'), {
    metadata: { labels: { 'certrotor/cluster': 'true', env: 'production' } },
  });
  await team.issuer('self');
  await team.certificate('web', {
    secretName: 'kubeconfig',
    secretTemplate: {
      labels: { env: 'test' },
      annotations: { 'replicator.v1.mittwald.de/replicate-to': 'elsewhere' },
    },
  });
  const before = await admin.get(team.secretPath('kubeconfig'));
  await team.cli.run('reconcile');
  const { metadata, data } = await admin.get(team.secretPath('kubeconfig'));
  expect([metadata.labels, metadata.annotations, Object.keys(data)]).toEqual([
    before.metadata.labels,
    undefined,
    ['value'],
  ]);
});

test('a token, a Helm release and a record are neither written nor signed with', async ({
  onTestFinished,
}) => {
  const team = await createTeam(plane, onTestFinished);
  const types = { token: 'kubernetes.io/service-account-token', release: 'helm.sh/release.v1' };
  const annotations = { 'kubernetes.io/service-account.name': 'default' };
  await team.issuer('self');
  await team.certificate('web');
  await team.cli.succeed('reconcile');
  for (const [name, type] of Object.entries(types)) {
    const secret = { metadata: { name, annotations }, type, stringData: { [name]: 'x' } };
    await admin.create(`${team.base}/secrets`, secret);
    await team.certificate(name, { secretName: name, secretTemplate: { labels: { a: 'b' } } });
  }
  await team.issuer('record', { ca: { secretName: 'web-tls-certrotor' } });
  await team.certificate('signed', { issuerRef: { name: 'record' } });
  await team.certificate('member', {
    secretTemplate: { labels: { 'certrotor/cluster': 'true' } },
  });

  const writes = await team.writesDuring(() => team.cli.run('reconcile'));
  expect(writes.filter((write) => /\/secrets\/(token|release|web-tls)/.test(write))).toEqual([]);
  expect(await readiness(team, ['token', 'release', 'signed', 'member'])).toEqual({
    token: 'False WrongSecret',
    release: 'False WrongSecret',
    signed: 'False IssuerUnavailable',
    member: 'False InvalidRequest',
  });
});

test("a Certificate for another namespace's host gets no place in its caBundle", async ({
  onTestFinished,
}) => {
  const team = await createTeam(plane, onTestFinished);
  const other = await neighbourOf(team, onTestFinished);
  await other.certificate('a', { dnsNames: [team.host] });
  await team.issuer('self');
  await team.certificate('web');
  const hook = await team.webhook('web-tls', { [INJECT]: `${team.namespace}/web` });
  await reconcilePastEveryWait(team.cli);
  expect(await hook.bundle()).toBe((await team.stored('web-tls')).ca);
  await hook.untilWorking();
});

test("a status names no other namespace's webhook", async ({ onTestFinished }) => {
  const team = await createTeam(plane, onTestFinished);
  const other = await neighbourOf(team, onTestFinished);
  const ca = await makeCa();
  await team.addSecret('own', tlsData(await makeLeaf(ca, { names: [team.host] })));
  await team.webhook('own', {}, ca.cert);
  await other.certificate('a', { dnsNames: [team.host] });
  await reconcilePastEveryWait(team.cli);
  const { items: events } = await admin.get(`${other.base}/events`);
  expect(JSON.stringify([await other.status('a'), events])).not.toContain(
    'ValidatingWebhookConfiguration',
  );
});

test("a status does not say where the hub keeps the organisation's CA", async ({
  onTestFinished,
}) => {
  const { team, issuer } = await teamUnderCorp(onTestFinished);
  await admin.delete(`/api/v1/namespaces/${issuer.caSecret.replace('/', '/secrets/')}`);
  await team.certificate('web', CORP);
  await team.cli.run('reconcile');
  expect(await team.ready('web')).toBe('False IssuerUnavailable');
  expect((await team.status('web')).conditions[0].message).not.toContain(issuer.caSecret);
});

type Neighbour = Awaited<ReturnType<typeof neighbourOf>>;
const zeros = (length: number) => Array.from({ length }, () => 0);
const ODD: Record<string, (other: Neighbour) => Promise<unknown>> = {
  'fields of the wrong type': async (other) => {
    await other.issuer('odd', { ca: 7, selfSigned: null });
    await other.certificate(
      'a',
      JSON.parse('{"__proto__":{"isCA":true},"subject":[],"duration":{}}'),
    );
    await other.certificate('b', { duration: '2562024h', usages: ['constructor'] });
    await other.certificate('c', { duration: '2562024h', commonName: '\u0000', uris: ['a:%'] });
    await other.certificate('d', { secretTemplate: { annotations: { a: 'x'.repeat(300_000) } } });
    await other.certificate('e', { x: JSON.parse(`${'['.repeat(2000)}${']'.repeat(2000)}`) });
  },
  'a Certificate with 200,000 wrong names': (other) =>
    other.certificate('a', { dnsNames: zeros(200_000) }),
  'a Certificate with 200,000 wrong names in its subject': (other) =>
    other.certificate('a', { subject: { countries: zeros(200_000) } }),
  'an Issuer with 260,000 values': (other) => other.issuer('odd', { x: zeros(260_000) }),
  'twelve Issuers with 240,000 values each': async (other) => {
    for (let n = 0; n < 12; n++) await other.issuer(`odd-${n}`, { x: zeros(240_000) });
  },
};

test.for(Object.keys(ODD))(
  'a namespace is served beside one that has %s',
  async (what, { onTestFinished }) => {
    const team = await createTeam(plane, onTestFinished);
    await ODD[what]!(await neighbourOf(team, onTestFinished));
    await team.issuer('self');
    await team.certificate('web');
    const { results } = await team.cli.run('reconcile');
    expect(results.find(({ name }) => name === '*')?.message).toBeUndefined();
    expect(await team.ready('web')).toBe('True');
    expect(results.some(({ name }) => name.includes('-other/'))).toBe(true);
  },
);

test("a namespace does not wait for another's refusals", async ({ onTestFinished }) => {
  const team = await createTeam(plane, onTestFinished);
  const other = await neighbourOf(team, onTestFinished);
  for (let n = 0; n < 300; n++) await other.certificate(`c${n}`, { duration: 'long' });
  await team.issuer('self');
  await team.certificate('web');
  const writes = await team.writesDuring(() => team.cli.run('reconcile'));
  const first = writes.findIndex((write) => write.includes(`/${team.namespace}/secrets`));
  expect(first).toBeGreaterThanOrEqual(0);
  // No more than the limit on a namespace's Certificates.
  expect(first).toBeLessThanOrEqual(100);
});

test("a namespace does not wait for all of another's CAs", async ({ onTestFinished }) => {
  const team = await createTeam(plane, onTestFinished);
  const other = await neighbourOf(team, onTestFinished);
  for (let n = 0; n < 20; n++) await other.certificate(`ca${n}`, { isCA: true });
  await team.issuer('self');
  await team.certificate('web');
  const writes = await team.writesDuring(() => team.cli.succeed('reconcile'));
  const secretsOf = (namespace: string) => (write: string) =>
    write.includes(`/${namespace}/secrets`);
  expect(writes.findIndex(secretsOf(team.namespace))).toBeLessThan(
    writes.findLastIndex(secretsOf(other.namespace)),
  );
});
