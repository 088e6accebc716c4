import { randomUUID } from 'node:crypto';
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { createServer as createTlsServer, request } from 'node:https';
import { connect } from 'node:net';
import { delimiter, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import { loadClusters } from '../../../lib/clusters/fleet.js';
import { loadConfig } from '../../../lib/config/load.js';
import { clockFlag, runCli } from '../../support/cli.js';
import { encode } from '../../support/cluster/client.js';
import { kubeconfig, writeKubeconfig } from '../../support/cluster/kubeconfig.js';
import { eventually } from '../../support/eventually.js';
import type { ReportedResult } from '../../support/operator.js';
import { startMoto } from '../../support/programs/moto.js';
import { listen } from '../../support/programs/processes.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';

const { test, plane, admin } = await useCluster();
const { server, ca } = plane.product;
const token = 'token' in plane.product.credentials ? plane.product.credentials.token : '';
const GOOD = kubeconfig({ admin: plane.product });
const REVOKED = kubeconfig({ admin: { server, ca, credentials: { token: 'revoked' } } });
const MEMBER = { 'certrotor/cluster': 'true' };

/** Its namespace does not exist, so a cluster that answers and accepts us is `Skipped`. */
const probe = { name: 'probe', secret: 'absent/tls', service: 'absent/webhook' };
const REACHED = 'Skipped';

async function fleet(settings: object, hub = plane.product) {
  const folder = await mkdtemp(join(plane.folder, 'fleet-'));
  await writeKubeconfig(join(folder, 'hub'), { hub });
  const file = join(folder, 'certrotor.yaml');
  const configure = (more: object = {}) =>
    writeFile(
      file,
      stringify({
        hub: { kubeconfig: 'hub' },
        requestTimeout: '60s',
        certificates: [probe],
        ...settings,
        ...more,
      }),
    );
  await configure();
  async function status(env = {}, ...args: string[]) {
    const exit = await runCli(['status', '-o', 'json', ...args], { folder, env });
    expect(exit.stdout + exit.stderr).not.toContain(token);
    const results: ReportedResult[] = exit.stdout ? JSON.parse(exit.stdout).results : [];
    const each = (key: 'state' | 'message') =>
      Object.fromEntries(results.map((result) => [result.cluster, result[key]]));
    return { ...exit, states: each('state'), messages: each('message') };
  }
  return { folder, file, configure, status };
}

async function namespace(name: string) {
  await admin.create('/api/v1/namespaces', { metadata: { name } });
  const path = `/api/v1/namespaces/${name}/secrets`;
  const add = (name: string, labels: object, stringData: object, more = {}) =>
    admin.create(path, { metadata: { name, labels }, stringData, ...more });
  return { path, add };
}

test.concurrent('each kubeconfig Secret is a cluster, and a bad one fails alone', async () => {
  const { add } = await namespace('members');
  await add('flux', { ...MEMBER, env: 'prod' }, { 'value.yaml': GOOD, note: 'x' });
  await add(
    'windows',
    MEMBER,
    {},
    { data: { only: Buffer.from(`\ufeff${GOOD}`, 'utf16le').toString('base64') } },
  );
  await add('corrupt', MEMBER, { value: `users: [${token}` });
  await add('prying', MEMBER, { value: GOOD.replace(/token: .*/, 'tokenFile: /absent/token') });
  await add('unlabelled', {}, { value: GOOD });
  const { status, configure } = await fleet({ clusters: [{ secrets: { namespace: 'members' } }] });

  const { code, states, messages } = await status();
  expect([code, states]).toEqual([
    1,
    { flux: REACHED, windows: REACHED, corrupt: 'Unreachable', prying: 'Unreachable' },
  ]);
  expect(messages.prying).toContain('allow: {files: ["/absent/token"]}');

  await configure({ certificates: [{ ...probe, clusterSelector: 'env=prod' }] });
  expect((await status()).states).toEqual({ flux: REACHED });
});

test.concurrent("Argo CD's entries get the hub's credential only when allowed", async () => {
  const { add } = await namespace('argocd');
  const entry = (name: string, server: string, config: object) =>
    add(
      `cluster-${name}`,
      { 'argocd.argoproj.io/secret-type': 'cluster' },
      { name, server, config: JSON.stringify(config) },
    );
  const { credentials: pair } = await plane.certificateUser('argo');
  if ('token' in pair) throw new Error('expected a certificate');
  const caData = encode(ca);
  const inside = 'https://kubernetes.default.svc';
  await entry('token', server, { bearerToken: token, tlsClientConfig: { caData } });
  await entry('pair', server, {
    tlsClientConfig: { caData, certData: encode(pair.cert), keyData: encode(pair.key) },
  });
  await entry('bare', inside, { tlsClientConfig: { insecure: false } });
  await entry('own', inside, { bearerToken: token });
  await entry('revoked', inside, { bearerToken: 'revoked' });
  await entry('eks', server, {
    awsAuthConfig: { clusterName: 'a', roleARN: 'arn:aws:iam::1:role/r' },
  });
  await entry('helper', server, {
    execProviderConfig: { command: 'argocd-k8s-auth', args: ['aws', '--cluster-name', 'a'] },
  });
  const { status, configure } = await fleet({ clusters: [{ argocd: {} }] });

  const { states, messages } = await status();
  expect(states).toMatchObject({
    token: REACHED,
    pair: REACHED,
    own: REACHED,
    bare: 'Unreachable',
  });
  expect(messages.bare).toContain('allow: {hub: true}');
  expect(messages.eks).toContain('allow: {eksRoles: ["arn:aws:iam::1:role/r"], servers: [');
  expect(messages.helper).toContain('allow: {eksRoles: ["own-identity"], servers: [');

  await configure({ clusters: [{ argocd: {}, allow: { hub: true } }] });
  expect((await status()).states).toMatchObject({ bare: REACHED, revoked: 'Unreachable' });
});

test.concurrent(
  "Cluster API gives its Clusters' labels, and no CA key is fetched",
  async ({ proxy }) => {
    const { add, path } = await namespace('capi');
    const labels = { 'cluster.x-k8s.io/cluster-name': 'east' };
    const type = 'cluster.x-k8s.io/secret';
    await add('east-kubeconfig', labels, { value: GOOD }, { type });
    await add('east-user-kubeconfig', labels, { value: REVOKED }, { type });
    await add('east-ca', labels, { 'tls.key': 'key' }, { type });
    const seen: string[] = [];
    const hub = await proxy({ before: ({ path }) => void seen.push(path.split('?')[0]!) });
    const { status, file } = await fleet(
      { clusters: [{ clusterApi: { namespace: 'capi' } }] },
      hub,
    );
    expect((await status()).states).toEqual({ '(fleet)': 'Unknown', east: REACHED });

    await admin.create('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
      metadata: { name: 'clusters.cluster.x-k8s.io' },
      spec: {
        group: 'cluster.x-k8s.io',
        scope: 'Namespaced',
        names: { kind: 'Cluster', plural: 'clusters' },
        versions: [
          {
            name: 'v1beta1',
            served: true,
            storage: true,
            schema: { openAPIV3Schema: { type: 'object' } },
          },
        ],
      },
    });
    await eventually('the Cluster is made', () =>
      admin.create('/apis/cluster.x-k8s.io/v1beta1/namespaces/capi/clusters', {
        apiVersion: 'cluster.x-k8s.io/v1beta1',
        kind: 'Cluster',
        metadata: { name: 'east', labels: { env: 'prod' } },
      }),
    );
    const config = await loadConfig(file);
    const first = await loadClusters(config, {});
    expect(first).toMatchObject([{ labels: { env: 'prod' }, store: { name: 'east-kubeconfig' } }]);
    expect((await loadClusters(config, {}, first))[0]).toBe(first[0]);
    const fetched = seen.filter((each) => each.startsWith(`${path}/`));
    expect(fetched).toEqual([`${path}/east-kubeconfig`, `${path}/east-kubeconfig`]);
  },
);

test.concurrent("the AWS provider's kubeconfig for people is not a cluster", async () => {
  const { add } = await namespace('capa');
  for (const [cluster, owner] of [
    ['eks', 'eks'],
    ['eks-user', 'eks'],
    ['shop', 'shop'],
    ['shop-user', 'shop-user'],
    ['lone-user', 'lone-user'],
  ] as const) {
    const metadata = {
      name: `${cluster}-kubeconfig`,
      labels: { 'cluster.x-k8s.io/cluster-name': cluster },
      ownerReferences: [{ apiVersion: 'example.com/v1', kind: 'Plane', name: owner, uid: owner }],
    };
    await add(metadata.name, {}, { value: GOOD }, { metadata });
  }
  const { file } = await fleet({ clusters: [{ clusterApi: { namespace: 'capa' } }] });
  const clusters = await loadClusters(await loadConfig(file), {});
  expect(clusters.map(({ name }) => name)).toEqual(['eks', 'lone-user', 'shop', 'shop-user']);
});

test.concurrent.for([
  ['--cluster', undefined],
  ['clusterSelector', 'env=prod'],
])('a source that is forbidden or empty shows, whatever %s says', async ([, clusterSelector]) => {
  const clusters = [
    { kubeconfig: 'hub', labels: { env: 'prod' } },
    { secrets: { namespace: 'closed' } },
  ];
  const { status, folder } = await fleet({
    clusters,
    hub: { kubeconfig: 'other' },
    certificates: [{ ...probe, clusterSelector }],
  });
  for (const [hub, cause] of [
    [await plane.limitedUser(`nobody-${randomUUID()}`, []), /list secrets/],
    [plane.product, /no Secret in the hub's namespace closed/],
  ] as const) {
    await writeKubeconfig(join(folder, 'other'), { hub });
    const { code, states, messages } = await status({}, '--cluster', 'hub');
    expect([code, states]).toEqual([1, { hub: REACHED, 'secrets:closed': 'Unreachable' }]);
    expect(messages['secrets:closed']).toMatch(cause);
  }
});

test.concurrent(
  'Secrets Manager is read page by page, with tags as labels',
  async ({ onTestFinished }) => {
    const moto = await startMoto(plane.folder);
    onTestFinished(moto.stop);
    async function create(Name: string, value: object, env = 'prod') {
      const reply = await fetch(moto.endpoint, {
        method: 'POST',
        headers: {
          'x-amz-target': 'secretsmanager.CreateSecret',
          'content-type': 'application/x-amz-json-1.1',
          authorization:
            'AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/secretsmanager/aws4_request',
        },
        body: JSON.stringify({ Name, Tags: [{ Key: 'env', Value: env }], ...value }),
      });
      expect(reply.status).toBe(200);
    }
    await create('fleet/first', { SecretString: GOOD });
    for (let index = 0; index < 100; index++)
      await create(`fleet/dev-${index}`, { SecretString: GOOD }, 'dev');
    await create('fleet/last', { SecretBinary: encode(GOOD) });
    await create('fleet/password', { SecretString: token });
    await create('other/fleet/x', { SecretString: GOOD });
    const { status, configure } = await fleet({
      clusters: [{ awsSecretsManager: { prefix: 'fleet/' } }],
      certificates: [{ ...probe, clusterSelector: 'env=prod' }],
    });
    expect((await status(moto.env)).states).toEqual({
      first: REACHED,
      last: REACHED,
      password: 'Unreachable',
    });

    const silent = createServer();
    onTestFinished(() => void silent.close());
    await configure({ requestTimeout: '1s', certificates: [probe] });
    const AWS_ENDPOINT_URL = `http://127.0.0.1:${await listen(silent)}`;
    const { code, messages } = await status({ ...moto.env, AWS_ENDPOINT_URL });
    expect(code).toBe(1);
    expect(messages['awsSecretsManager:fleet/']).toContain('ListSecrets got no answer');
  },
);

test.concurrent(
  'serve picks up added and removed clusters, and changed credentials',
  async ({ onTestFinished }) => {
    const { add, path } = await namespace('moving');
    await add('leaves', MEMBER, { value: GOOD });
    await add('renewed', MEMBER, { value: REVOKED });
    const { folder } = await fleet({
      schedule: '*/2 * * * * *',
      certificates: [
        { name: 'lost', secret: 'moving/tls', service: 'moving/webhook', mode: 'monitor' },
      ],
      defaults: { awaitInstall: false },
      clusters: [{ secrets: { namespace: 'moving' } }],
    });
    const serve = await startServe([], {
      folder,
      env: { NODE_OPTIONS: clockFlag({ leap: 30_000 }) },
    });
    onTestFinished(async () => void (await serve.stop()));
    // Each sweep logs a line for each of the two clusters: the Secret is missing, or they refuse us.
    const sees = (expected: object) =>
      eventually(`serve logs ${JSON.stringify(expected)}`, () => {
        const lines = serve.logs.filter(({ state }) => state).slice(-4);
        const states = Object.fromEntries(lines.map(({ cluster, state }) => [cluster, state]));
        return isDeepStrictEqual(states, expected);
      });
    await sees({ leaves: 'Broken', renewed: 'Unreachable' });

    await admin.delete(`${path}/leaves`);
    await admin.merge(`${path}/renewed`, { stringData: { value: GOOD } });
    await add('joins', MEMBER, { value: GOOD });
    // Its clock leaps by the time for which a fleet stays fresh.
    process.kill(serve.pid!, 'SIGUSR2');
    await sees({ joins: 'Broken', renewed: 'Broken' });
  },
);

test.concurrent('what kubectl accepts in a kubeconfig works', async ({ onTestFinished }) => {
  const { folder, status, configure } = await fleet({ clusters: [{ kubeconfig: 'kube/config' }] });
  const { credentials: pair } = await plane.certificateUser('paired');
  if ('token' in pair) throw new Error('expected a certificate');
  const port = Number(new URL(server).port);

  let tunnels = 0;
  const proxy = createServer().on('connect', (_request, socket) => {
    tunnels++;
    const upstream = connect(port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    socket
      .on('error', () => upstream.destroy())
      .pipe(upstream.on('error', () => socket.destroy()))
      .pipe(socket);
  });
  const gateway = createTlsServer(plane.serving, (incoming, response) => {
    const [, path] = /^\/k8s\/c-1(\/.*)/.exec(incoming.url ?? '') ?? [];
    if (!path) return void response.writeHead(400).end();
    const { method, headers } = incoming;
    incoming.pipe(
      request(server + path, { method, headers, ca }, (reply) =>
        reply.pipe(response.writeHead(reply.statusCode ?? 500, reply.headers)),
      ),
    );
  });
  onTestFinished(() => [proxy, gateway].forEach((each) => each.close()));

  const apiVersion = 'client.authentication.k8s.io/v1';
  const credential = JSON.stringify({ apiVersion, kind: 'ExecCredential', status: { token } });
  const forms: Record<string, [user: object, cluster?: object]> = {
    token: [{ token }],
    tokenFile: [{ tokenFile: '../token' }],
    pair: [{ 'client-certificate': 'user.crt', 'client-key': 'user.key' }],
    exec: [{ exec: { apiVersion, command: './login' } }],
    named: [{ token }, { 'tls-server-name': 'localhost' }],
    misnamed: [{ token }, { 'tls-server-name': 'other.invalid' }],
    proxied: [{ token }, { 'proxy-url': `http://127.0.0.1:${await listen(proxy)}` }],
    prefixed: [{ token }, { server: `https://127.0.0.1:${await listen(gateway)}/k8s/c-1/` }],
  };
  const entries = Object.entries(forms);
  await mkdir(join(folder, 'kube'));
  const files = {
    token: `${token}\n`,
    current: 'current-context: pair',
    'kube/ca.crt': ca,
    'kube/user.crt': pair.cert,
    'kube/user.key': pair.key,
    'kube/login': `#!/bin/sh\necho '${credential}'`,
    'kube/config': stringify({
      contexts: entries.map(([name]) => ({ name, context: { cluster: name, user: name } })),
      users: entries.map(([name, [user]]) => ({ name, user })),
      clusters: entries.map(([name, [, more]]) => ({
        name,
        cluster: { server, 'certificate-authority': 'ca.crt', ...more },
      })),
    }),
  };
  for (const [name, text] of Object.entries(files))
    await writeFile(join(folder, name), text, { mode: 0o700 });

  const all = Object.fromEntries(entries.map(([name]) => [name, REACHED]));
  expect((await status()).states).toEqual({ ...all, misnamed: 'Unreachable' });
  expect(tunnels).toBeGreaterThan(0);

  await configure({ clusters: undefined });
  const KUBECONFIG = ['current', 'kube/config'].join(delimiter);
  expect((await status({ KUBECONFIG })).states).toEqual({ pair: REACHED });
});
