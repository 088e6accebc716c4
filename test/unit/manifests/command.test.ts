import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { runProgram } from '../../../functions/cli/program.js';
import { loadConfig } from '../../../lib/config/load.js';
import { sinkAddress } from '../../../lib/service/cloudevents/tokens.js';
import { systemClock } from '../../../lib/util/time.js';
import type { Json } from '../../support/cluster/client.js';
import { kubeconfig } from '../../support/cluster/kubeconfig.js';
import { ROOT } from '../../support/programs/cache.js';

const KEY = 'k'.repeat(32);
const SINK = 'https://127.0.0.1/events';
const certificate = (name: string, settings = {}) => ({
  name,
  secret: `${name}/tls`,
  service: `${name}/webhook`,
  ...settings,
});
const fleet = {
  clusters: [
    { kubeconfig: './absent', contexts: ['prod-*'], labels: { env: 'prod' } },
    { kubeconfig: './present', contexts: ['*-1'], labels: { env: 'dev' } },
  ],
  certificates: [certificate('all'), certificate('prod', { clusterSelector: 'env=prod' })],
};

async function run(flags: string, config: object = fleet) {
  const folder = await mkdtemp(join(tmpdir(), 'certrotor-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const file = join(folder, 'certrotor.yaml');
  const access = { server: 'https://127.0.0.1:1', ca: '', credentials: { token: 'unused' } };
  await writeFile(join(folder, 'present'), kubeconfig({ 'prod-old-1': access }));
  await writeFile(file, stringify(config));
  const text = { stdout: '', stderr: '' };
  await runProgram(`manifests ${flags}`.trim().split(' '), {
    env: { CERTROTOR_CONFIG: file, KEY },
    stdout: { write: (chunk) => (text.stdout += chunk) },
    stderr: { write: (chunk) => (text.stderr += chunk) },
    clock: systemClock,
    signal: new AbortController().signal,
  });
  const items: Json[] = parseAllDocuments(text.stdout, { version: '1.1' }).map((each) =>
    each.toJS(),
  );
  return { ...text, items, all: (kind: string) => items.filter((item) => item.kind === kind) };
}

test.each([
  ['', ['all', 'prod']],
  ['--cluster prod-2', ['all', 'prod']],
  ['--cluster dev-1', ['all']],
  ['--cluster prod-old-1', ['all']],
  ['--cluster prod-1 --labels env=prod', ['all', 'prod']],
  ['--cluster prod-1 --labels env=dev,zone=a', ['all']],
])('"%s" gives Roles in %j, whether or not a kubeconfig exists', async (flags, namespaces) => {
  expect((await run(flags)).all('Role').map(({ metadata }) => metadata.namespace)).toEqual(
    namespaces,
  );
});

test.each([
  ['--cluster prod-1', /cannot tell whether "prod-1" has the certificate "prod"/],
  ['--cluster other', /no source/],
  ['--cluster prod-*', /one cluster/],
  [`--sink ${SINK}`, /needs --cluster/],
  ['--cluster prod-2 --sink localhost:80', /must be a URL/],
  ['--labels env=prod', /give --cluster/],
  ['--cluster prod-2 --labels env', /KEY=VALUE/],
  ['--cluster prod-2 --labels env=dev', /no source could hold/],
  ['--create-namespaces', /needs --context/],
  ['--namespace Bad', /lower-case/],
])('"%s" is refused with its cause', async (flags, cause) => {
  await expect(run(flags)).rejects.toThrow(cause);
});

test("a cluster that an inventory lacks gets every role, where a selector's key is open", async () => {
  const config = (labels = {}) => ({ ...fleet, clusters: [{ argocd: {}, labels }] });
  const open = await run('--cluster new', config());
  expect(open.all('Role')).toEqual((await run('', config())).all('Role'));
  expect(open.stderr).toContain('--labels env=VALUE');
  expect((await run('--cluster new', config({ env: 'prod' }))).all('Role')).toHaveLength(2);
  expect((await run('--cluster new --labels env=prod', config())).all('Role')).toHaveLength(2);
  const { all, stderr } = await run('--cluster new --labels enb=prod', config());
  expect(all('Role')).toHaveLength(1);
  expect(stderr).toContain('the label "enb"; did you mean "env"?');
});

test('a monitored certificate gains no write from a managed one in its namespace', async () => {
  const watched = certificate('watched', { secret: 'shop/theirs', mode: 'monitor' });
  const { all } = await run('--no-watch --no-cleanup', {
    certificates: [certificate('shop'), watched],
  });
  const onSecrets = all('Role')[0].rules.filter(({ resources }: Json) =>
    resources.includes('secrets'),
  );
  expect(onSecrets.filter(({ resourceNames }: Json) => resourceNames)).toMatchObject([
    { resourceNames: ['tls', 'tls-certrotor'], verbs: ['get', 'patch'] },
    { resourceNames: ['theirs', 'theirs-certrotor'], verbs: ['get'] },
  ]);
});

test('users and groups take the place of the service account', async () => {
  const { all } = await run('--user ci --group eks');
  expect(all('ServiceAccount')).toEqual([]);
  for (const { subjects } of [...all('RoleBinding'), ...all('ClusterRoleBinding')])
    expect(subjects).toMatchObject([
      { kind: 'User', name: 'ci' },
      { kind: 'Group', name: 'eks' },
    ]);
});

test('the YAML, read as kubectl reads it, equals the JSON List', async () => {
  const flags = `--namespace no --cluster on --sink ${SINK}`;
  const config = { certificates: [certificate('off')] };
  const { items } = await run(flags, config);
  expect(JSON.parse((await run(`${flags} -o json`, config)).stdout)).toEqual({
    apiVersion: 'v1',
    kind: 'List',
    items,
  });
});

test("each source sends references, under its cluster's name and token", async () => {
  const events = { auth: { clusterTokenKey: { env: 'KEY' } } };
  const { all, stdout, stderr } = await run(`--cluster prod-2 --sink ${SINK}`, {
    ...fleet,
    events,
  });
  const uri = sinkAddress(SINK, 'prod-2', KEY);
  const spec = {
    mode: 'Reference',
    ceOverrides: { extensions: { cluster: 'prod-2' } },
    sink: { uri },
  };
  expect(all('ApiServerSource')).toMatchObject([{ spec }, { spec }]);
  expect(stdout).not.toContain(KEY);
  expect(stderr).not.toContain('token=');
});

const bySuffix = (sources: Json[]) =>
  Object.fromEntries(
    sources.map(({ metadata, spec }) => [metadata.name.replace('certrotor-', ''), spec]),
  );

test('an API group that a cluster may lack shares its source with no other', async () => {
  const { all } = await run(`--cluster prod-2 --sink ${SINK}`, {
    certificates: [certificate('data', { targets: ['provider/data'] })],
    certManager: {},
  });
  const { 'cert-manager': certManager, gatekeeper, ...others } = bySuffix(all('ApiServerSource'));
  const kindsOf = ({ resources }: Json) => resources.map(({ kind }) => kind).sort();
  expect(kindsOf(certManager)).toEqual(['Certificate', 'ClusterIssuer', 'Issuer']);
  expect(certManager.namespaceSelector).toEqual({});
  expect(kindsOf(gatekeeper)).toEqual(['Provider']);
  expect(kindsOf(others.targets)).toContain('ValidatingWebhookConfiguration');
  expect(JSON.stringify(others)).not.toMatch(/cert-manager\.io|gatekeeper\.sh/);
});

test('namespaced kinds are heard in every namespace, by a source without the targets', async () => {
  const target = { configMap: 'ca', key: 'ca.crt' };
  const { all } = await run(`--cluster prod-2 --sink ${SINK} --no-secret-events`, {
    ...fleet,
    discovery: { mode: 'monitor' },
    certManager: {},
    trustBundles: [{ name: 'ca', sources: [{ secret: 'a/b', key: 'ca.crt' }], target }],
  });
  const { targets, namespaced } = bySuffix(all('ApiServerSource'));
  const kinds = ['ConfigMap', 'Service'];
  expect(namespaced.namespaceSelector).toEqual({});
  expect(namespaced.resources.map(({ kind }) => kind).sort()).toEqual(kinds);
  expect(targets).not.toHaveProperty('namespaceSelector');
  expect(targets.resources.filter(({ kind }) => kinds.includes(kind))).toEqual([]);
});

test('--no-secret-events keeps Knative away from Secrets', async () => {
  const { items } = await run(`--cluster prod-2 --sink ${SINK} --no-secret-events`);
  const knative = items.filter(({ metadata }) => metadata.name !== 'certrotor');
  expect(knative.map(({ kind }) => kind)).toContain('ApiServerSource');
  expect(JSON.stringify(knative)).not.toMatch(/secret/i);
});

test('the configurations in infra/ load', async () => {
  const load = (folder: string) => loadConfig(join(ROOT, 'infra', folder, 'certrotor.yaml'));
  expect((await load('cronjob')).certificates).toHaveLength(1);
  expect(await load('knative')).toMatchObject({
    schedule: undefined,
    events: { fanOut: true, auth: { clusterTokenKey: { env: 'CERTROTOR_CLUSTER_KEY' } } },
  });
});

test("--hub grants reads in the sources' namespaces alone, under a name of its own", async () => {
  const clusters = [
    { argocd: {} },
    { secrets: { namespace: 'argocd' } },
    { clusterApi: { namespace: 'capi' } },
  ];
  const { all } = await run('--hub -o yaml', { ...fleet, clusters });
  expect(all('ClusterRole')).toEqual([]);
  expect(all('Role')).toMatchObject([
    {
      metadata: { name: 'certrotor-hub', namespace: 'argocd' },
      rules: [{ resources: ['secrets'], verbs: ['list'] }],
    },
    {
      metadata: { namespace: 'capi' },
      rules: [
        { resources: ['secrets'], verbs: ['get', 'list'] },
        { apiGroups: ['cluster.x-k8s.io'], resources: ['clusters'], verbs: ['list'] },
      ],
    },
  ]);
});

test.each([
  ['--hub', 'no source reads the hub'],
  ['--hub --cluster a', 'remove --cluster'],
  ['--hub --watch', 'cannot be used with'],
])('"%s" is refused', async (flags, cause) => {
  await expect(run(flags)).rejects.toThrow(cause);
});

const rulesOf = async (flags: string, config: object) =>
  (await run(flags, config)).items
    .flatMap(({ rules = [] }) => rules)
    .map(({ verbs, resources, resourceNames = [] }: Json) =>
      [verbs, resources, ...resourceNames].join(' '),
    );

test('an issuer adds its reads and requests, each in the cluster where they are made', async () => {
  const signer = {
    signerName: 'example.com/a',
    caBundle: { configMap: 'pki/roots', key: 'ca.crt' },
  };
  const withIssuer = (issuer?: object) => ({ certificates: [certificate('a', { issuer })] });
  const plain = await rulesOf('', withIssuer());
  const added = async (issuer: object) =>
    (await rulesOf('', withIssuer(issuer))).filter((rule) => !plain.includes(rule));

  expect(await added(signer)).toEqual([
    'create,get,list,watch certificatesigningrequests',
    'get configmaps roots',
  ]);
  expect(await added({ caSecret: 'pki/ca' })).toEqual([]);
  expect(await rulesOf('--hub', withIssuer({ caSecret: 'pki/ca' }))).toEqual(['get secrets ca']);
});

test('a rule adds approval for its own signer, in the clusters that it selects', async () => {
  const csrApprovals = [
    { name: 'nodes', preset: 'kubelet-serving', clusterSelector: 'env=prod' },
    { name: 'seeds', preset: 'gardener-seed', clusterSelector: 'env=dev' },
  ];
  const config = { clusters: fleet.clusters, csrApprovals };
  expect(await rulesOf('--cluster prod-2 --watch', config)).toEqual([
    'get,list,watch certificatesigningrequests',
    'patch,update certificatesigningrequests/approval',
    'approve signers kubernetes.io/kubelet-serving',
    'get nodes',
    'create events',
  ]);
  expect(await rulesOf('--cluster dev-1', config)).toContain('create subjectaccessreviews');
  const sources = (await run(`--cluster dev-1 --sink ${SINK}`, config)).all('ApiServerSource');
  expect(sources.map(({ spec }) => spec.resources)).toEqual([
    [{ apiVersion: 'certificates.k8s.io/v1', kind: 'CertificateSigningRequest' }],
  ]);
});

test("renewal adds the subject's own kind of credential, for the clusters of that source alone", async () => {
  const [prod, dev] = fleet.clusters;
  const config = { csrApprovals: [], clusters: [{ ...prod, renew: { approve: true } }, dev] };
  expect(await rulesOf('--cluster prod-2', config)).toEqual([
    'create serviceaccounts/token certrotor',
  ]);
  const { stderr } = await run('--cluster prod-2 --user ops', config);
  expect(stderr).toContain('approving any request for kubernetes.io/kube-apiserver-client');
  const busy = { ...config, certificates: fleet.certificates };
  expect((await rulesOf('--cluster prod-old-1', busy)).join()).not.toContain('token');

  const secrets = { namespace: 'fleet', selector: 'a' };
  expect(await rulesOf('--hub', { csrApprovals: [], clusters: [{ secrets, renew: {} }] })).toEqual([
    'get,list,patch secrets',
  ]);
});

test('--selector covers what any matching cluster has, and refuses to guess at an unread source', async () => {
  const present = { ...fleet, clusters: fleet.clusters.slice(1) };
  const roles = (await run('--selector env=dev', present)).all('Role');
  expect(roles.map(({ metadata }) => metadata.namespace)).toEqual(['all']);
  await expect(run('--selector env=dev')).rejects.toThrow('are unknown');
  await expect(run('--selector env=dev --hub')).rejects.toThrow('remove --cluster and --selector');
});

test('discovery gets rights that follow its mode, and a plain word on Secrets', async () => {
  async function granted(flags: string, discovery: object) {
    const { all, stderr } = await run(flags, { discovery });
    expect(all('Role')).toEqual([]);
    const rules: Json[] = all('ClusterRole')[0].rules;
    expect(rules.filter(({ resourceNames }) => resourceNames)).toEqual([]);
    const on = (resource: string) =>
      rules.find(({ resources }) => resources.includes(resource))?.verbs;
    const beyondReading = rules
      .filter(({ verbs }) => verbs.some((verb: string) => !['get', 'list'].includes(verb)))
      .flatMap(({ resources }) => resources);
    return { stderr, on, beyondReading };
  }
  const monitor = await granted('--no-watch', {});
  expect(monitor.on('secrets')).toBeUndefined();
  expect(monitor.beyondReading).toEqual(['pods/portforward']);
  expect(monitor.stderr).toContain('any port of any pod in the cluster');
  expect(monitor.stderr).not.toContain('Secret');
  expect(await granted('--no-live --no-watch', {})).toMatchObject({
    beyondReading: [],
    stderr: '',
  });

  const manage = await granted('--watch --live', { mode: 'manage' });
  expect(manage.on('secrets')).toEqual(['create', 'delete', 'get', 'list', 'patch']);
  expect(manage.on('services')).toEqual(['get', 'list', 'watch']);
  expect(manage.on('pods/portforward')).toEqual(['create', 'get']);
  expect(manage.stderr).toContain('can read, create and change every Secret');
});

test('Knative is told to send changes of Services for discovery, and none of Secrets', async () => {
  const { all } = await run(`--cluster a --sink ${SINK}`, { discovery: { mode: 'manage' } });
  const kinds = all('ApiServerSource').flatMap(({ spec }) =>
    spec.resources.map(({ kind }: Json) => kind),
  );
  expect(kinds).toContain('Service');
  expect(kinds).not.toContain('Secret');
});

test('it grants all that the configuration needs, unless told to leave some out', async () => {
  const rules = (flags: string) => rulesOf(flags, { certificates: [certificate('shop')] });
  const all = await rules('');
  expect(all).toEqual(await rules('--watch --live --cleanup'));
  for (const [flag, right] of Object.entries({
    watch: 'watch',
    live: 'portforward',
    cleanup: 'delete',
  })) {
    expect(all.join()).toContain(right);
    expect((await rules(`--no-${flag}`)).join()).not.toContain(right);
  }
});
