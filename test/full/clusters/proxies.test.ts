import { mkdtemp, writeFile } from 'node:fs/promises';
import type { RequestListener } from 'node:http';
import { createServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, expect, onTestFinished } from 'vitest';
import { runCli } from '../../support/cli.js';
import { encode } from '../../support/cluster/client.js';
import { startSink } from '../../support/events.js';
import { eventually } from '../../support/eventually.js';
import type { ReportedResult } from '../../support/operator.js';
import { makeLeaf } from '../../support/pki.js';
import { awsEnvironment } from '../../support/programs/moto.js';
import { freePort, listen } from '../../support/programs/processes.js';
import { useCluster } from '../../support/scenario.js';
import { startServe } from '../../support/serve.js';
import { RESOLVING, startTinyproxy } from '../../support/tinyproxy.js';

const { plane, test } = await useCluster();
const { port } = new URL(plane.product.server);
const PASSWORD = 'a-long-password-of-the-proxy';
const proxy = await startTinyproxy(plane.folder, { settings: [`BasicAuth me ${PASSWORD}`] });
afterAll(() => proxy.stop());
const HTTPS_PROXY = `http://me:${PASSWORD}@${proxy.host}`;
const asked = async (host: string) =>
  (await proxy.requests()).filter((request) => request.includes(host));

/** The one API server, under a context for each of these hosts. */
async function fleetAt(hosts: Record<string, object>, settings: object, user?: object) {
  const folder = await mkdtemp(join(plane.folder, 'proxied-'));
  const trust = { 'certificate-authority-data': encode(plane.ca.cert) };
  const kubeconfig = {
    contexts: Object.keys(hosts).map((name) => ({ name, context: { cluster: name, user: 'me' } })),
    clusters: Object.entries(hosts).map(([name, more]) => ({
      name,
      cluster: {
        server: `https://${name}:${port}`,
        'tls-server-name': 'localhost',
        ...trust,
        ...more,
      },
    })),
    users: [{ name: 'me', user: user ?? plane.product.credentials }],
  };
  const config = { clusters: [{ kubeconfig: './kubeconfig' }], requestTimeout: '60s', ...settings };
  await writeFile(join(folder, 'kubeconfig'), JSON.stringify(kubeconfig));
  await writeFile(join(folder, 'certrotor.yaml'), JSON.stringify(config));
  return folder;
}

async function run(command: string, folder: string, env: object) {
  const exit = await runCli([command, '-o', 'json'], { folder, env: { ...RESOLVING, ...env } });
  expect(exit.stdout + exit.stderr).not.toContain(PASSWORD);
  const results: ReportedResult[] = JSON.parse(exit.stdout).results;
  return results.map(({ reason, message }) => `${reason}: ${message}`);
}

async function startHttps(host: string, listener: RequestListener) {
  const server = createServer(await makeLeaf(plane.ca, { names: [host] }), listener);
  onTestFinished(() => void server.close().closeAllConnections());
  return `https://${host}:${await listen(server)}`;
}

test('clusters are reached through HTTPS_PROXY, but for NO_PROXY and loopback', async ({
  scenario,
}) => {
  const { shop } = await scenario();
  const hosts = {
    'far.test': {},
    '[2001:db8::1]': {},
    'api.near.test': {},
    '127.0.0.1': {},
    'own.near.test': { 'proxy-url': HTTPS_PROXY },
  };
  const folder = await fleetAt(hosts, { certificates: [shop.certificate] });

  const results = await run('status', folder, { HTTPS_PROXY, no_proxy: '10.0.0.0/8, .near.test' });

  expect(results).toEqual(Object.keys(hosts).map(() => expect.stringMatching(/^Valid/)));
  // One tunnel for the requests, and one for the port-forward to the pod.
  expect((await asked(`:${port}`)).sort()).toEqual(
    ['[2001:db8::1]', 'far.test', 'own.near.test'].flatMap((host) =>
      Array(2).fill(`CONNECT ${host}:${port}`),
    ),
  );
});

test('what goes wrong at the proxy names the proxy', async ({ scenario }) => {
  const { shop } = await scenario();
  const settings = { certificates: [shop.certificate] };
  const folder = await fleetAt({ 'refused.test': {} }, settings);
  const through = async (address: string, at = folder) =>
    (await run('status', at, { HTTPS_PROXY: address })).join();
  const strict = await startTinyproxy(plane.folder, { settings: ['ConnectPort 443'] });
  onTestFinished(() => strict.stop());
  const silent = createTcpServer((socket) => socket.on('error', () => undefined));
  onTestFinished(() => void silent.close());
  const [closed, mute] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await listen(silent)}`];
  const server = `refused.test:${port}`;

  expect(await through(proxy.url)).toBe(
    `ConnectionFailed: the proxy ${proxy.host} refused a tunnel to ${server}: HTTP 407 Proxy Authentication Required`,
  );
  expect(await through(strict.host)).toBe(
    `ConnectionFailed: the proxy ${strict.host} refused a tunnel to ${server}: HTTP 403 Forbidden`,
  );
  expect(await through(`http://me:${PASSWORD}@${closed}`)).toBe(
    `ConnectionFailed: the proxy ${closed} gave no tunnel to ${server} (ECONNREFUSED)`,
  );
  expect(await through(`socks5://me:${PASSWORD}@${closed}`)).toContain(
    `through the proxy ${closed}`,
  );
  expect(await through(`ftp://me:${PASSWORD}@${closed}`)).toBe(
    'ConnectionFailed: HTTPS_PROXY is not an http, https or socks5 URL',
  );
  const hasty = await fleetAt({ 'refused.test': {} }, { ...settings, requestTimeout: '1s' });
  expect(await through(mute, hasty)).toBe(
    `Timeout: ${server} (through the proxy ${mute}) did not answer within 1000ms`,
  );
});

test("AWS is called through it, also for a pod's own identity", async ({ scenario }) => {
  const { shop } = await scenario();
  const calls: string[] = [];
  const endpoint = await startHttps('aws.test', async (request, response) => {
    const action = new URLSearchParams(await text(request)).get('Action');
    calls.push(action ?? String(request.headers['x-amz-target'] ?? request.url));
    if (!action) return response.end('{}');
    const keys = `<AccessKeyId>A</AccessKeyId><SecretAccessKey>B</SecretAccessKey><Expiration>2099-01-01T00:00:00Z</Expiration>`;
    const result = `<${action}Result><Credentials>${keys}</Credentials></${action}Result>`;
    response
      .setHeader('connection', 'close')
      .end(`<${action}Response>${result}</${action}Response>`);
  });
  const role = 'arn:aws:iam::123456789012:role/certrotor';
  const folder = await fleetAt(
    {},
    {
      certificates: [shop.certificate],
      hub: { eks: { name: 'hub', roleArn: role } },
      clusters: [{ argocd: {} }, { awsSecretsManager: { prefix: 'fleet/' } }],
    },
  );
  await writeFile(join(folder, 'ca.crt'), plane.ca.cert);
  await writeFile(join(folder, 'token'), 'a-projected-token');
  const env = {
    ...awsEnvironment(endpoint),
    AWS_ACCESS_KEY_ID: undefined,
    AWS_SECRET_ACCESS_KEY: undefined,
    AWS_ROLE_ARN: role,
    AWS_WEB_IDENTITY_TOKEN_FILE: join(folder, 'token'),
    NODE_EXTRA_CA_CERTS: join(folder, 'ca.crt'),
  };

  await run('status', folder, { ...env, HTTPS_PROXY });

  expect(new Set(calls)).toEqual(
    new Set([
      'AssumeRoleWithWebIdentity',
      'AssumeRole',
      '/clusters/hub',
      'secretsmanager.ListSecrets',
    ]),
  );
  expect(await asked('aws.test')).toHaveLength(calls.length);
  const refusal = expect.stringContaining(`the proxy ${proxy.host} refused a tunnel to aws.test`);
  expect(await run('status', folder, { ...env, HTTPS_PROXY: proxy.url })).toEqual([
    refusal,
    refusal,
  ]);
});

test.for(['https', 'http'])(
  'a watch, and events to an %s sink, go through it',
  async (scheme, { scenario }) => {
    const { shop } = await scenario();
    const { url, received } = await startSink();
    const host = `${scheme}-sink.test`;
    const secure = await startHttps(host, async (request, response) => {
      received.push(JSON.parse(await text(request)));
      response.writeHead(202).end();
    });
    const folder = await fleetAt({ [`${scheme}.test`]: {} }, { certificates: [shop.certificate] });
    const K_SINK = scheme === 'https' ? secure : url.replace('127.0.0.1', host);
    const env = {
      ...RESOLVING,
      HTTPS_PROXY,
      HTTP_PROXY: HTTPS_PROXY,
      K_SINK,
      K_CA_CERTS: plane.ca.cert,
    };
    const serve = await startServe(['--watch'], { folder, env });
    onTestFinished(() => serve.kill());
    await serve.logged(/^watching/);

    await shop.setBundles('', ['validating']);

    await eventually('the repair is told', () =>
      received.some(({ type }) => type === 'certrotor.repaired'),
    );
    await shop.untilWorking();
    expect(await asked(host)).toContainEqual(
      expect.stringMatching(scheme === 'https' ? /^CONNECT/ : /^POST/),
    );
    expect(await asked(`${scheme}.test`)).not.toEqual([]);
    expect(JSON.stringify(serve.logs)).not.toContain(PASSWORD);
  },
);
