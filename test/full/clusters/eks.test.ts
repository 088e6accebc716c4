import { execFileSync } from 'node:child_process';
import { setMaxListeners } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer, request, type RequestListener } from 'node:http';
import { createServer as createTlsServer, request as tlsRequest } from 'node:https';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { afterAll, expect, test, vi } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { createAuthenticator } from '../../../lib/kube/auth/authenticator.js';
import { describeEksCluster } from '../../../lib/kube/auth/providers/eks/describe.js';
import { MINUTE, systemClock } from '../../../lib/util/time.js';
import { runCli } from '../../support/cli.js';
import { encode } from '../../support/cluster/client.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { applyManifest } from '../../support/cluster/rbac.js';
import { eventually } from '../../support/eventually.js';
import { awsEnvironment, motoBin, startMoto } from '../../support/programs/moto.js';
import { listen } from '../../support/programs/processes.js';

const plane = await startControlPlane();
const { folder, admin } = plane;
const moto = await startMoto(folder);
const python = join(await motoBin(), 'python');
const role = (name: string) => `arn:aws:iam::123456789012:role/${name}`;

/** The roles asked for, in order. */
const assumed: string[] = [];
const secretKeys = new Map([['testing', 'testing']]);

/** moto, but for refusals, and for DescribeCluster, where moto invents the address. */
const aws: RequestListener = async (incoming, response) => {
  const { method, url: path = '', headers } = incoming;
  const body = await buffer(incoming);
  if (path.startsWith('/clusters/')) {
    const found = path === '/clusters/hub' && /Credential=ASIA/.test(headers.authorization ?? '');
    const cluster = { endpoint: eksServer, certificateAuthority: { data: encode(ca) } };
    response.writeHead(
      found ? 200 : 404,
      found ? {} : { 'x-amzn-errortype': 'ResourceNotFoundException' },
    );
    return response.end(JSON.stringify(found ? { cluster } : { message: 'No cluster found' }));
  }
  const arn = new URLSearchParams(body.toString()).get('RoleArn') ?? '';
  assumed.push(arn);
  const [, code] = /role\/refused-(\w+)/.exec(arn) ?? [];
  if (code) {
    const error = `<Error><Code>${code}</Code><Message>the words of STS</Message></Error>`;
    return response.writeHead(403).end(`<ErrorResponse>${error}</ErrorResponse>`);
  }
  request(moto.endpoint, { method, path, headers }, async (reply) => {
    const xml = String(await buffer(reply));
    const field = (name: string) => new RegExp(`<${name}>(.*?)<`).exec(xml)?.[1] ?? '';
    secretKeys.set(field('AccessKeyId'), field('SecretAccessKey'));
    response.writeHead(reply.statusCode ?? 500).end(xml);
  }).end(body);
};

function requestIn(authorization = '') {
  const [, encoded = ''] = /^Bearer k8s-aws-v1\.([\w-]+)$/.exec(authorization) ?? [];
  return new URL(Buffer.from(encoded, 'base64url').toString());
}

/** Signs the same request again with botocore, which is what `aws eks get-token` uses. */
const BOTOCORE = `
import sys, json
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
url, cluster, secret, region, date = sys.argv[1:]
request = AWSRequest('GET', url, headers={'x-k8s-aws-id': cluster})
request.context['timestamp'] = date
auth = SigV4Auth(Credentials('unused', secret), 'sts', region)
print(auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request))`;

const verdicts = new Map<string, boolean>();
function isSignedFor(cluster: string, authorization?: string): boolean {
  const { href, searchParams: query } = requestIn(authorization);
  const [keyId = '', , region = ''] = query.get('X-Amz-Credential')?.split('/') ?? [];
  const unsigned = href.replace(/&X-Amz-Signature=\w+/, '');
  const args = [
    unsigned,
    cluster,
    secretKeys.get(keyId) ?? '',
    region,
    `${query.get('X-Amz-Date')}`,
  ];
  const sign = () => String(execFileSync(python, ['-c', BOTOCORE, ...args])).trim();
  const verdict = verdicts.get(cluster + href) ?? sign() === query.get('X-Amz-Signature');
  verdicts.set(cluster + href, verdict);
  return verdict;
}

/** Stands in for an access entry: a role's token for "hub" becomes the group `fleet-operators`. */
const { ca, credentials: member } = await plane.certificateUser('role', 'fleet-operators');
const accessEntry: RequestListener = (incoming, response) => {
  const { authorization, ...headers } = incoming.headers;
  const isRole = requestIn(authorization).searchParams.has('X-Amz-Security-Token');
  if (!isRole || !isSignedFor('hub', authorization)) return response.writeHead(401).end();
  const options = { method: incoming.method, path: incoming.url, headers, ca, ...member };
  incoming.pipe(
    tlsRequest(plane.product.server, options, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode ?? 500, reply.headers)),
    ),
  );
};

const servers = [createServer(aws), createTlsServer(plane.serving, accessEntry)] as const;
const env = awsEnvironment(`http://127.0.0.1:${await listen(servers[0])}`);
const eksServer = `https://127.0.0.1:${await listen(servers[1])}`;
for (const name of Object.keys(process.env))
  if (name.startsWith('AWS_')) vi.stubEnv(name, undefined);
for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
afterAll(async () => {
  for (const server of servers) server.close().closeAllConnections();
  await Promise.all([moto.stop(), plane.stop()]);
});

const { signal } = new AbortController();
setMaxListeners(0, signal);
function authenticator(login: object, ahead = () => 0) {
  const clock = { ...systemClock, now: () => Date.now() + ahead() };
  return createAuthenticator({ kind: 'eks', cluster: 'a', ...login }, { env: {}, clock });
}
const timesAssumed = (roleArn: string) => assumed.filter((each) => each === roleArn).length;

test("a token has the authenticator's form, and botocore's signature for that cluster alone", async () => {
  const login = { region: 'eu-west-1', roleArn: role('form') };
  const { authorization } = await authenticator(login).identity(signal);
  const { origin, pathname, searchParams } = requestIn(authorization);

  expect(origin + pathname).toBe('https://sts.eu-west-1.amazonaws.com/');
  expect(Object.fromEntries(searchParams)).toEqual({
    Action: 'GetCallerIdentity',
    Version: '2011-06-15',
    'X-Amz-Algorithm': 'AWS4-HMAC-SHA256',
    'X-Amz-Credential': expect.stringMatching(/^ASIA\w+\/\d{8}\/eu-west-1\/sts\/aws4_request$/),
    'X-Amz-Date': expect.stringMatching(/^\d{8}T\d{6}Z$/),
    'X-Amz-Expires': '60',
    'X-Amz-Security-Token': expect.any(String),
    'X-Amz-Signature': expect.any(String),
    'X-Amz-SignedHeaders': 'host;x-k8s-aws-id',
  });
  expect([isSignedFor('a', authorization), isSignedFor('b', authorization)]).toEqual([true, false]);
});

test("with no role, a token is signed with the process's own key, and AWS is not called", async () => {
  const before = assumed.length;
  const { authorization } = await authenticator({ region: 'cn-north-1' }).identity(signal);
  expect(requestIn(authorization).host).toBe('sts.cn-north-1.amazonaws.com.cn');
  expect(isSignedFor('a', authorization)).toBe(true);
  expect(assumed).toHaveLength(before);
});

test('200 clusters with one role cost one session, and each gets its own token', async () => {
  const roleArn = role('shared');
  const identities = await Promise.all(
    Array.from({ length: 200 }, (_, n) =>
      authenticator({ cluster: `c${n}`, roleArn }).identity(signal),
    ),
  );
  expect(new Set(identities.map((each) => each.authorization)).size).toBe(200);
  expect(timesAssumed(roleArn)).toBe(1);
});

test('the token and the session are each renewed before they expire', async () => {
  let ahead = 0;
  const roleArn = role('ageing');
  const { identity } = authenticator({ roleArn }, () => ahead);
  const first = await identity(signal);
  expect(await identity(signal)).toBe(first);
  ahead = 14 * MINUTE;
  expect((await identity(signal)).authorization).not.toBe(first.authorization);
  expect(timesAssumed(roleArn)).toBe(1);
  ahead = 56 * MINUTE;
  await identity(signal);
  expect(timesAssumed(roleArn)).toBe(2);
});

test('a 401 brings a new session, but not within a minute of the last', async () => {
  let ahead = 0;
  const roleArn = role('revoked');
  const { identity, refused } = authenticator({ roleArn }, () => ahead);
  refused(await identity(signal));
  const second = await identity(signal);
  expect(timesAssumed(roleArn)).toBe(1);
  ahead = 2 * MINUTE;
  refused(second);
  await identity(signal);
  expect(timesAssumed(roleArn)).toBe(2);
});

test.each([
  [
    { roleArn: role('refused-AccessDenied') },
    /refused-AccessDenied: AccessDenied: the words of STS$/,
  ],
  [{ roleArn: role('refused-IncompleteSignature') }, /: IncompleteSignature$/],
  [{ region: 'Ireland' }, /not a name such as eu-west-1/],
])('%o gives an error, and no token', async (login, message) => {
  await expect(authenticator(login).identity(signal)).rejects.toMatchObject({
    code: 'BadCredentials',
    message: expect.stringMatching(message),
  });
});

test('a cluster is described as the role', async () => {
  const roleArn = role('describer');
  expect(await describeEksCluster({ name: 'hub', roleArn })).toEqual({
    server: eksServer,
    ca: { text: ca },
    login: { kind: 'eks', cluster: 'hub', region: 'us-east-1', roleArn },
  });
  await expect(describeEksCluster({ name: 'other', roleArn })).rejects.toThrow(
    'cannot describe the EKS cluster "other" in us-east-1: ResourceNotFoundException',
  );
});

test('Argo CD on an EKS hub works with the manifests for a group, and not before', async () => {
  const roleArn = role('certrotor');
  await admin.create('/api/v1/namespaces', { metadata: { name: 'argocd' } });
  await admin.create('/api/v1/namespaces/argocd/secrets', {
    metadata: { name: 'member', labels: { 'argocd.argoproj.io/secret-type': 'cluster' } },
    stringData: {
      name: 'member',
      server: eksServer,
      config: JSON.stringify({
        awsAuthConfig: { clusterName: 'hub', roleARN: roleArn },
        tlsClientConfig: { caData: encode(ca) },
      }),
    },
  });
  const config = {
    hub: { eks: { name: 'hub', region: 'eu-west-1', roleArn } },
    clusters: [
      { argocd: { namespace: 'argocd' }, allow: { eksRoles: [roleArn], servers: [eksServer] } },
    ],
    certificates: [{ name: 'shop', secret: 'default/tls', service: 'default/shop' }],
    defaults: { awaitInstall: false },
  };
  await writeFile(join(folder, 'certrotor.yaml'), JSON.stringify(config));
  const run = (line: string) => runCli(line.split(' '), { folder, env });
  const clusters = async () => JSON.parse((await run('clusters -o json')).stdout).results;
  async function apply(flags: string) {
    const { stdout, stderr, code } = await run(
      `manifests --name eks --group fleet-operators ${flags}`,
    );
    expect(code, stderr).toBe(0);
    for (const document of parseAllDocuments(stdout))
      expect((await applyManifest(admin, document.toJS())).status).toBe(201);
  }

  expect(await clusters()).toMatchObject([
    { state: 'Unreachable', message: expect.stringContaining('list secrets') },
  ]);
  await apply('--hub');
  await eventually('the member is listed', async () => (await clusters())[0].cluster === 'member');
  expect(await clusters()).toMatchObject([{ reason: 'MissingPermissions' }]);
  await apply('-o yaml');
  await eventually('the roles are in force', async () => (await run('clusters')).code === 0);
  expect(await clusters()).toMatchObject([{ credential: { kind: 'eks', renews: true } }]);

  expect((await run('reconcile')).code).toBe(0);
  expect((await admin.get('/api/v1/namespaces/default/secrets/tls')).data['tls.crt']).toBeTruthy();
});
