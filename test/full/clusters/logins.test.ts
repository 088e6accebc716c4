import { execFile } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, afterEach, describe, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { bundle } from '../../../scripts/bundle.js';
import { type Exit, runCli } from '../../support/cli.js';
import { NO_CLOUD } from '../../support/clouds.js';
import { createClient, encode } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { eventually } from '../../support/eventually.js';
import { controlPlaneBinaries } from '../../support/programs/binaries.js';
import { listen, temporaryFolder } from '../../support/programs/processes.js';
import { createSearch, FORMS, startEchoingGateway } from '../../support/secrecy.js';
import { startTinyproxy } from '../../support/tinyproxy.js';
import { type Asked, HOSTS, startTokenService } from '../../support/token-service.js';

const binaries = await controlPlaneBinaries();
const scratch = temporaryFolder();
const service = await startTokenService(scratch);
const [plane, lambda] = await Promise.all([
  startControlPlane({ ...binaries, apiServerFlags: service.apiServerFlags }),
  bundle('lambda', join(scratch, 'lambda')),
]);
afterAll(async () => {
  await plane.stop();
  service.stop();
  await rm(scratch, { recursive: true });
});
const probe = createClient({ ...plane.product, credentials: { token: await service.mint('x') } });
await eventually('the API server has the keys of the issuer', () => probe.get('/api'));

const AKS = '6dae42f8-4368-4678-94ff-3960e28e3630';
const SERVER = new URL(plane.product.server).host;
const secrets = { federated: randomUUID(), azure: randomUUID(), oidc: randomUUID() };
const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
const key = String(privateKey.export({ type: 'pkcs8', format: 'pem' }));

async function file(content: string | object): Promise<string> {
  const path = join(scratch, randomUUID());
  await writeFile(path, typeof content === 'string' ? content : JSON.stringify(content));
  return path;
}
const tokenFile = await file(`${secrets.federated}\n`);
const serviceAccount = { type: 'service_account', client_email: 'a@example.com', private_key: key };
const federation = {
  type: 'external_account',
  audience: 'pool',
  subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
  token_url: `${service.issuer}/sts`,
  credential_source: { file: tokenFile },
};

/** Some of Google's addresses cannot be changed, so no name may lead off this machine. */
const ALL_LOOPBACK = `import dns from 'node:dns'; const { lookup } = dns;
  dns.lookup = (_, ...rest) => lookup('127.0.0.1', ...rest);`;
const BASE = {
  NODE_EXTRA_CA_CERTS: service.caFile,
  NODE_OPTIONS: `--import data:text/javascript,${encodeURIComponent(ALL_LOOPBACK)}`,
  PATH: scratch,
};
// On Cloud Run the library gives the metadata server more than 3 s, as a loaded machine needs.
const ON_GOOGLE = { GCE_METADATA_HOST: service.metadata, CLOUD_RUN_JOB: 'test' };
const ON_AZURE = { AZURE_POD_IDENTITY_AUTHORITY_HOST: `http://${service.metadata}` };
const WORKLOAD = {
  AZURE_AUTHORITY_HOST: `${service.issuer}/`,
  AZURE_CLIENT_ID: 'ours',
  AZURE_TENANT_ID: 'tenant',
  AZURE_FEDERATED_TOKEN_FILE: tokenFile,
};

function exec(line: string, variables: object = {}) {
  const [command, ...args] = line.split(' ');
  const env = Object.entries(variables).map(([name, value]) => ({ name, value }));
  const apiVersion = 'client.authentication.k8s.io/v1beta1';
  return { exec: { apiVersion, command, args, env, provideClusterInfo: true } };
}
const gke = exec('gke-gcloud-auth-plugin');
const aks = (method: string) => exec(`kubelogin get-token --server-id ${AKS} --login ${method}`);
const oidc = (config: object) => ({
  'auth-provider': {
    name: 'oidc',
    config: { 'idp-issuer-url': service.issuer, 'client-id': 'kubernetes', ...config },
  },
});

/** No two clusters are the same, so that none shares a token for that reason. */
function kubeconfig(users: Record<string, object>, server = plane.product.server): string {
  const names = Object.keys(users);
  const trust = { server, 'certificate-authority-data': encode(plane.ca.cert) };
  const extensions = (extension: string) => [
    { name: 'client.authentication.k8s.io/exec', extension },
  ];
  return stringify(
    {
      contexts: names.map((name) => ({ name, context: { cluster: name, user: name } })),
      clusters: names.map((name) => ({
        name,
        cluster: { ...trust, extensions: extensions(name) },
      })),
      users: names.map((name) => ({ name, user: users[name] })),
    },
    { aliasDuplicateObjects: false },
  );
}

/** Its certificate is forbidden to all these users, and the refusal says who they are. */
async function fleet(users: Record<string, object>, more: object = {}, server?: string) {
  const folder = await mkdtemp(join(scratch, 'fleet-'));
  const certificates = [{ name: 'shop', secret: 'shop/tls', service: 'shop/webhook' }];
  const config = {
    clusters: [{ kubeconfig: './kubeconfig' }],
    requestTimeout: '60s',
    certificates,
  };
  await writeFile(join(folder, 'kubeconfig'), kubeconfig(users, server));
  await writeFile(join(folder, 'certrotor.yaml'), stringify({ ...config, ...more }));
  return folder;
}

const search = createSearch();
for (const [name, value] of Object.entries({ ...secrets, key })) search.plant(name, value);
afterEach(() => {
  // The start of a JWT is the same for all.
  for (const token of service.issued.splice(0)) search.plant('token', token.slice(-32));
  service.asked.length = 0;
  service.fault = undefined;
  expect(search.leaks()).toEqual([]);
});

async function run(args: string, folder: string, env: object = {}): Promise<Exit> {
  const exit = await runCli(args.split(' '), { folder, env: { ...BASE, ...env } });
  search.saw(args, exit.stdout + exit.stderr);
  return exit;
}

/** For each cluster, the user that the API server saw, or else why it saw none. */
async function whoIn(folder: string, env?: object): Promise<Record<string, string>> {
  const { stdout, stderr } = await run('status -o json', folder, env);
  expect(stderr).toBe('');
  return Object.fromEntries(
    JSON.parse(stdout)
      .results.filter(({ kind }) => kind !== 'Credential')
      .map(({ cluster, reason, message }) => [
        cluster,
        /^(\S+) needs permission/.exec(message)?.[1] ?? `${reason}: ${message}`,
      ]),
  );
}
const saying = (text: string) => expect.stringContaining(text);

describe('GKE and AKS', () => {
  test('one token of each cloud serves all its clusters', async () => {
    const folder = await fleet(
      {
        a: gke,
        b: exec('gke-gcloud-auth-plugin --use_application_default_credentials'),
        c: exec('argocd-k8s-auth gcp'),
        d: aks('workloadidentity'),
        e: exec('argocd-k8s-auth azure', WORKLOAD),
        f: aks('msi'),
      },
      { concurrency: 1 },
    );
    const [google, azure] = ['google:node', 'entra:tenant:ours'];
    expect(await whoIn(folder, { ...ON_GOOGLE, ...WORKLOAD })).toEqual({
      ...{ a: google, b: google, c: google },
      ...{ d: azure, e: azure, f: azure },
    });
    expect(service.asked).toHaveLength(2);
    const [first, second] = service.asked;
    expect(first.url.searchParams.get('scopes')).toMatch(/cloud-platform,.*userinfo\.email$/);
    expect(second.form).toMatchObject({
      client_assertion: secrets.federated,
      scope: saying(`${AKS}/.default`),
    });
  });

  test("each entry signs in as the identity that it names, and Google's from another cloud", async () => {
    const spn = `spn --client-id app --client-secret ${secrets.azure} -t other`;
    const folder = await fleet(
      {
        gke,
        spn: aks(spn),
        system: aks('msi'),
        one: aks('msi --client-id one'),
        two: aks('msi --client-id two'),
      },
      { concurrency: 1 },
    );
    const env = {
      ...ON_AZURE,
      AZURE_AUTHORITY_HOST: service.issuer,
      GOOGLE_APPLICATION_CREDENTIALS: await file(federation),
    };
    expect(await whoIn(folder, env)).toEqual({
      gke: 'google:federated',
      spn: 'entra:other:app',
      system: 'msi:system',
      one: 'msi:one',
      two: 'msi:two',
    });
  });

  test('a command that is installed is run, and its failure is not made up for', async () => {
    const folder = await fleet({
      gke,
      aks: aks('workloadidentity'),
      argo: exec('argocd-k8s-auth gcp'),
    });
    const status = { token: await service.mint('gcloud:me') };
    const script = (name: string, line: string) =>
      writeFile(join(folder, name), `#!/bin/sh\n${line}\n`, { mode: 0o755 });
    await script(
      'gke-gcloud-auth-plugin',
      `echo '${JSON.stringify({ kind: 'ExecCredential', status })}'`,
    );
    await script('kubelogin', 'exit 3');
    const env = { ...ON_GOOGLE, ...WORKLOAD, PATH: folder };
    expect(await whoIn(folder, env)).toEqual({
      gke: 'gcloud:me',
      aks: saying('kubelogin failed (exit code 3)'),
      argo: 'google:node',
    });
    const { results } = JSON.parse((await run('clusters -o json', folder, env)).stdout);
    expect(
      Object.fromEntries(results.map((each) => [each.cluster, each.credential?.kind])),
    ).toEqual({ gke: 'exec', argo: 'gke', aks: undefined });
  });

  test('without cloud credentials those clusters alone fail, with the cause', async () => {
    const folder = await fleet({
      gke,
      aks: aks('workloadidentity'),
      msi: aks('msi'),
      unread: aks('workloadidentity --client-id a -t b --federated-token-file /nowhere'),
      other: { token: await service.mint('someone') },
    });
    expect(await whoIn(folder, { METADATA_SERVER_DETECTION: 'none' })).toEqual({
      gke: saying('this process has no Google identity'),
      aks: saying('sets AZURE_CLIENT_ID'),
      msi: saying('by msi: its service cannot be reached'),
      unread: saying('AZURE_FEDERATED_TOKEN_FILE names no readable token'),
      other: 'someone',
    });
    const damaged = { GOOGLE_APPLICATION_CREDENTIALS: await file(secrets.azure) };
    expect((await whoIn(folder, damaged)).gke).toContain('holds no Google credentials');
  });

  test('token services are asked through HTTPS_PROXY, and metadata servers never', async () => {
    const ports = Object.fromEntries(HOSTS.map((host) => [host, service.port]));
    const proxy = await startTinyproxy(scratch, { ports });
    onTestFinished(() => proxy.stop());
    // Neither library would take an address without a scheme.
    const behind = { HTTPS_PROXY: proxy.host, HTTP_PROXY: proxy.host };
    const entra = `https://entra.test:${service.port}`;
    const stale = { 'idp-issuer-url': entra, 'idp-certificate-authority': service.caFile };
    const folder = await fleet({
      gke,
      aks: aks('workloadidentity'),
      oidc: oidc({ ...stale, 'refresh-token': service.refreshToken() }),
    });
    const impersonation = await file({
      type: 'impersonated_service_account',
      service_account_impersonation_url: 'https://example.test/b@example.com:generateAccessToken',
      source_credentials: serviceAccount,
    });
    const azure = { ...behind, ...WORKLOAD, AZURE_AUTHORITY_HOST: entra };
    expect(
      await whoIn(folder, { ...azure, GOOGLE_APPLICATION_CREDENTIALS: impersonation }),
    ).toEqual({
      gke: 'google:impersonated',
      aks: 'entra:tenant:ours',
      oidc: 'oidc:refreshed',
    });
    const tunnels = await proxy.requests();
    expect(new Set(tunnels.map((line) => /^CONNECT (.*):\d+$/.exec(line)?.[1]))).toEqual(
      new Set(HOSTS),
    );

    const metadata = { GCE_METADATA_HOST: service.metadata.replace('127.0.0.1', 'metadata.test') };
    const exempt = {
      ...azure,
      ...ON_GOOGLE,
      ...metadata,
      NO_PROXY: 'other.test, *.TEST:' + service.port,
    };
    expect(await whoIn(folder, exempt)).toMatchObject({
      gke: 'google:node',
      aks: 'entra:tenant:ours',
    });
    const imds = { AZURE_POD_IDENTITY_AUTHORITY_HOST: `http://${metadata.GCE_METADATA_HOST}` };
    expect(await whoIn(await fleet({ a: aks('msi') }), { ...behind, ...imds })).toEqual({
      a: 'msi:system',
    });
    expect(await proxy.requests()).toEqual(tunnels);

    const federated = await file({ ...federation, token_url: `${entra}/sts` });
    const down = {
      ...azure,
      HTTPS_PROXY: '127.0.0.1:1',
      GOOGLE_APPLICATION_CREDENTIALS: federated,
    };
    const blamed = saying('the proxy 127.0.0.1:1');
    expect(await whoIn(folder, down)).toMatchObject({ gke: blamed, aks: blamed });
  });

  test('a redirect takes no token elsewhere', async () => {
    const redirect = createServer(plane.serving, (_, response) =>
      response.writeHead(307, { location: `${service.issuer}/elsewhere` }).end(),
    );
    onTestFinished(() => void redirect.close().closeAllConnections());
    const folder = await fleet({ gke }, {}, `https://127.0.0.1:${await listen(redirect)}`);
    expect(await whoIn(folder, ON_GOOGLE)).toEqual({ gke: saying('HTTP 307') });
    expect(service.asked.map(({ url }) => url.pathname)).toEqual([saying('/computeMetadata/')]);
  });
});

test('stored entries spend our identity only as far as allow says', async () => {
  const namespace = 'fleet';
  await plane.admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
  const store = (name: string, labels: object, stringData: object) =>
    plane.admin.create(`/api/v1/namespaces/${namespace}/secrets`, {
      metadata: { name, labels },
      stringData,
    });
  const argo = (name: string, args: string[], env: object = {}, server = plane.product.server) =>
    store(
      name,
      { 'argocd.argoproj.io/secret-type': 'cluster' },
      {
        name,
        server,
        config: JSON.stringify({
          tlsClientConfig: { caData: encode(plane.ca.cert) },
          execProviderConfig: { ...gke.exec, command: 'argocd-k8s-auth', args, env },
        }),
      },
    );
  const stale = oidc({
    'id-token': await service.mint('late', '-1h'),
    'refresh-token': service.refreshToken(),
  });
  const capi = (name: string, user: object) =>
    store(
      `${name}-kubeconfig`,
      { 'cluster.x-k8s.io/cluster-name': name },
      { value: kubeconfig({ user }) },
    );
  await Promise.all([
    argo('gcp', ['gcp']),
    argo('azure', ['azure'], { ...WORKLOAD, AAD_ENVIRONMENT_NAME: 'AzurePublicCloud' }),
    argo('unlisted', ['gcp'], {}, `https://localhost:${service.port}`),
    argo('authority', ['azure'], { AZURE_AUTHORITY_HOST: `${service.issuer}/elsewhere` }),
    argo('client', ['azure'], { AZURE_CLIENT_ID: 'admin' }),
    capi('usual', gke),
    capi('oidc', oidc({ 'id-token': await service.mint('stored'), 'refresh-token': 'unused' })),
    capi('stale', stale),
  ]);
  const allow = { gkeServers: [SERVER], aksServers: [SERVER] };
  const clusters = [
    { argocd: { namespace }, allow },
    { clusterApi: { namespace }, allow },
  ];
  const folder = await fleet(
    { hub: plane.product.credentials },
    { clusters, hub: { kubeconfig: './kubeconfig', context: 'hub' } },
  );
  // Installed, but not allowed.
  await writeFile(join(folder, 'gke-gcloud-auth-plugin'), '#!/bin/sh\nexit 1\n', { mode: 0o755 });
  const { stdout } = await run('status -o json', folder, {
    ...ON_GOOGLE,
    ...WORKLOAD,
    PATH: folder,
  });
  const results = JSON.parse(stdout).results.filter(({ kind }) => kind !== 'Credential');
  expect(Object.fromEntries(results.map((each) => [each.cluster, each.message]))).toEqual({
    '(fleet)': saying('no CRD for Cluster'),
    gcp: saying('google:node needs'),
    usual: saying('google:node needs'),
    azure: saying('entra:tenant:ours needs'),
    oidc: saying('stored needs'),
    unlisted: saying(`gkeServers: ["${SERVER}", "localhost:${service.port}"]`),
    authority: saying('chooses another AZURE_AUTHORITY_HOST'),
    client: saying('add AZURE_CLIENT_ID to its source'),
    stale: saying('refused the credential'),
  });
  expect(service.asked).toHaveLength(2);
});

describe('OIDC', () => {
  test('a good id-token is used as it is', async () => {
    const good = { 'id-token': await service.mint('oidc:me') };
    const folder = await fleet({ a: oidc(good), b: oidc({ ...good, 'refresh-token': 'unused' }) });
    expect(await whoIn(folder)).toEqual({ a: 'oidc:me', b: 'oidc:me' });
    expect(service.asked).toEqual([]);
  });

  test('two processes and two users spend a refresh token once, and the next one is kept', async () => {
    const [idToken, refreshToken] = [await service.mint('late', '-1h'), service.refreshToken()];
    const user = oidc({
      'id-token': idToken,
      'refresh-token': refreshToken,
      'client-secret': secrets.oidc,
      'idp-certificate-authority-data': encode(service.ca),
    });
    const folder = await fleet({ a: user, b: user });
    const before = await readFile(join(folder, 'kubeconfig'), 'utf8');
    const untrusting = { NODE_EXTRA_CA_CERTS: '' };
    const both = { a: 'oidc:refreshed', b: 'oidc:refreshed' };
    expect(await Promise.all([whoIn(folder, untrusting), whoIn(folder, untrusting)])).toEqual([
      both,
      both,
    ]);
    expect(service.asked.map(({ authorization }) => authorization)).toEqual([
      `Basic ${encode(`kubernetes:${secrets.oidc}`)}`,
    ]);
    const [id, next] = service.issued.slice(-2);
    // Whether a token needs quotes depends on its first character.
    const after = (await readFile(join(folder, 'kubeconfig'), 'utf8')).replaceAll(
      `"${next}"`,
      next!,
    );
    expect(after).toBe(before.replaceAll(idToken, id!).replaceAll(refreshToken, next!));
  });
});

describe('no token, secret or key is shown', () => {
  const users = () => ({
    gke,
    aks: aks('workloadidentity'),
    spn: aks(`spn --client-secret ${secrets.azure}`),
    msi: aks('msi'),
    oidc: oidc({ 'refresh-token': service.refreshToken(), 'client-secret': secrets.oidc }),
  });

  test.each([400, 200])('when a token service answers %i with the request', async (status) => {
    service.fault = ({ form, authorization }: Asked) => {
      const sent = [...Object.values(form), authorization];
      const echo = sent.flatMap((value) => Object.values(FORMS).map((as) => as(value))).join(' ');
      return [
        status,
        { error: `invalid_grant ${echo}`, error_description: `AADSTS70021: ${echo}` },
      ];
    };
    const env = { ...WORKLOAD, GOOGLE_APPLICATION_CREDENTIALS: await file(federation) };
    const found = await whoIn(await fleet(users()), env);
    const refused =
      status === 400 ? /answered HTTP 400 \(invalid_grant/ : /^BadCredentials: cannot/;
    expect(Object.values(found)).toEqual(Array(5).fill(expect.stringMatching(refused)));
    if (status === 400) expect(found.aks).toContain('AADSTS70021');
  });

  test('when a cluster refuses a token and quotes it', async () => {
    const gateway = await startEchoingGateway(plane, search);
    const folder = await fleet(users(), {}, gateway.at(401, 'base64-1', 'all'));
    const found = await whoIn(folder, { ...ON_GOOGLE, ...WORKLOAD });
    expect(Object.values(found)).toEqual(Array(5).fill(saying('refused the credential: echo')));
    expect(service.issued.length).toBeGreaterThan(4);
  });
});

describe('the Lambda bundle', () => {
  test('loads neither library until it is used', () => {
    const outputs = new Map(Object.entries(lambda.outputs));
    const holdsOne = (path: string) =>
      Object.keys(outputs.get(path)?.inputs ?? {}).some((input) =>
        /node_modules\/(google-auth-library|gaxios|@azure)\//.test(input),
      );
    const loadedWith = (start: string) => {
      const found = new Set([start]);
      for (const path of found)
        for (const each of outputs.get(path)?.imports ?? [])
          if (each.kind === 'import-statement') found.add(each.path);
      return [...found];
    };
    const loading = [...outputs].filter(
      ([path, { entryPoint }]) =>
        /^(lib|functions)\//.test(entryPoint ?? '') && loadedWith(path).some(holdsOne),
    );
    expect(loading.map(([, { entryPoint }]) => entryPoint).sort()).toEqual([
      'lib/kube/auth/providers/aks/token.ts',
      'lib/kube/auth/providers/gke/token.ts',
    ]);
  });

  test('signs in with both, and by OIDC', async () => {
    const refreshing = oidc({ 'refresh-token': service.refreshToken() });
    const cwd = await fleet({ gke, aks: aks('workloadidentity'), oidc: refreshing });
    const invoke = `const { handler } = await import(process.argv[1]);
      await handler({}, { getRemainingTimeInMillis: () => 120000 }); process.stdout.write('', process.exit);`;
    const { stdout, stderr } = await promisify(execFile)(
      process.execPath,
      ['--input-type=module', '-e', invoke, join(scratch, 'lambda/scheduled.js')],
      { cwd, env: { ...NO_CLOUD, ...BASE, ...ON_GOOGLE, ...WORKLOAD } },
    );
    search.saw("Lambda's log", stdout + stderr);
    expect(stderr).toBe('');
    for (const user of ['google:node', 'entra:tenant:ours', 'oidc:refreshed'])
      expect(stdout).toContain(`${user} needs permission`);
  });
});
