import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createAuthenticator } from '../../../lib/kube/auth/authenticator.js';
import { contextCredentials } from '../../../lib/kube/auth/context.js';
import { parseKubeconfig } from '../../../lib/kube/auth/kubeconfig.js';
import type { ExecPlugin } from '../../../lib/kube/auth/providers/exec.js';
import { systemClock } from '../../../lib/util/time.js';
import { makeLeaf } from '../../support/pki.js';
import { at, ca, failure, folderWith, ok, secrets, standIn, status } from './stand-in.js';

const never = new AbortController().signal;

function plugin(script: string): ExecPlugin {
  const apiVersion = 'client.authentication.k8s.io/v1';
  return { kind: 'exec', apiVersion, command: process.execPath, args: ['-e', script], env: {} };
}

/** A plugin whose tokens are `run-1`, `run-2` and so on. */
function counting(more = {}) {
  const log = join(folderWith({ log: '' }), 'log');
  const login = plugin(`
    fs.appendFileSync(process.env.LOG, '.');
    const status = { token: 'run-' + fs.statSync(process.env.LOG).size, ...${JSON.stringify(more)} };
    console.log(JSON.stringify({ kind: 'ExecCredential', status }));`);
  return { login: { ...login, env: { LOG: log } }, runs: () => readFileSync(log).length };
}

test('a plugin runs once for many requests, and once more when they all get a 401', async () => {
  const { login, runs } = counting();
  const { client } = await standIn((response, { headers }) =>
    (headers.authorization === 'Bearer run-2' ? ok : status(401))(response),
  );
  const api = client({ login });
  await Promise.all(Array.from({ length: 20 }, () => api.get(secrets, at)));
  expect(runs()).toBe(2);
});

test('a second 401 is final', async () => {
  const { login, runs } = counting();
  const { client } = await standIn(status(401));
  expect((await failure(client({ login }).get(secrets, at))).code).toBe('Unauthorized');
  expect(runs()).toBe(2);
});

test('a plugin runs again shortly before its token expires', async () => {
  const { login } = counting({ expirationTimestamp: new Date(60_000).toISOString() });
  let now = 0;
  const clock = { ...systemClock, now: () => now };
  const authenticator = createAuthenticator(login, { env: {}, clock });
  const seen = [];
  for (now of [0, 40_000, 55_000]) seen.push((await authenticator.identity(never)).authorization);
  expect(seen).toEqual(['Bearer run-1', 'Bearer run-1', 'Bearer run-2']);
});

test("a plugin's client certificate is presented", async () => {
  const { cert, key } = await makeLeaf(ca, { subject: 'CN=from-plugin', usage: 'clientAuth' });
  const { login } = counting({ clientCertificateData: cert, clientKeyData: key });
  const { client, requests } = await standIn();
  await client({ login }).get(secrets, at);
  expect(requests[0]?.peer).toBe('from-plugin');
});

test('one caller giving up does not stop a plugin that another waits for', async () => {
  const authenticator = createAuthenticator(counting().login, { env: {}, clock: systemClock });
  const controller = new AbortController();
  const leaving = failure(authenticator.identity(controller.signal));
  const staying = authenticator.identity(never);
  controller.abort();
  expect((await leaving).code).toBe('Cancelled');
  expect((await staying).authorization).toBe('Bearer run-1');
});

test.each([
  [
    'exit code 3',
    plugin('console.log("s3cret"); console.error("s3cret"); process.exit(3)'),
    30_000,
  ],
  ['did not print an ExecCredential', plugin('console.log("s3cret")'), 30_000],
  ['more than 1 MiB', plugin('console.log("s3cret".repeat(1e6))'), 30_000],
  ['did not finish', plugin('setInterval(() => {}, 1000)'), 100],
  ['is not installed', { ...plugin(''), command: 'certrotor-no-such-plugin' }, 30_000],
])('a plugin fails with "%s", and is not quoted', async (cause, login, execTimeout) => {
  const authenticator = createAuthenticator(login, { env: {}, clock: systemClock, execTimeout });
  const error = await failure(authenticator.identity(never));
  expect(error).toMatchObject({ code: 'BadCredentials', message: expect.stringContaining(cause) });
  expect(error.message).not.toContain('s3cret');
});

test('a token file is read again after a 401', async () => {
  const file = join(folderWith({ token: '\ufeffold\r\n' }), 'token');
  const { client, requests } = await standIn((response, _, count) => {
    writeFileSync(file, 'new\n');
    (count === 1 ? status(401) : ok)(response);
  });
  await client({ login: { kind: 'tokenFile', file } }).get(secrets, at);
  expect(requests.map(({ headers }) => headers.authorization)).toEqual([
    'Bearer old',
    'Bearer new',
  ]);
});

test('the token stands in for a token file until that can be read', async () => {
  const file = join(folderWith(), 'token');
  const { client, requests } = await standIn((response, _, count) => {
    writeFileSync(file, 'from-file');
    (count === 1 ? status(401) : ok)(response);
  });
  await client({ login: { kind: 'tokenFile', file, fallback: 'inline' } }).get(secrets, at);
  expect(requests.map(({ headers }) => headers.authorization)).toEqual([
    'Bearer inline',
    'Bearer from-file',
  ]);
});

/** Signs in through a kubeconfig with this exec entry, whose CA is a file. */
function signInBy(exec: object) {
  const file = join(folderWith({ 'ca.pem': ca.cert }), 'kubeconfig');
  const cluster = { server: 'https://127.0.0.1:1', 'certificate-authority': 'ca.pem' };
  const text = JSON.stringify({
    clusters: [{ name: 'c', cluster }],
    users: [{ name: 'u', user: { exec: { apiVersion: plugin('').apiVersion, ...exec } } }],
    contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
  });
  const config = parseKubeconfig(text, file);
  const { login } = contextCredentials(config, config.contexts.get('x')!);
  return createAuthenticator(login, { env: {}, clock: systemClock }).identity(never);
}

test("a plugin is told the content of the cluster's CA file, and not its path", async () => {
  const { command, args } = plugin(`console.log(JSON.stringify({
    kind: 'ExecCredential', status: { token: process.env.KUBERNETES_EXEC_INFO } }))`);
  const { authorization = '' } = await signInBy({ command, args, provideClusterInfo: true });
  expect(JSON.parse(authorization.slice('Bearer '.length)).spec.cluster).toEqual({
    server: 'https://127.0.0.1:1',
    'certificate-authority-data': btoa(ca.cert),
  });
});

test('the installHint of a missing plugin is shown, as one harmless line', async () => {
  const installHint = 'Run:\n\u001b brew install it';
  const { message } = await failure(signInBy({ command: 'certrotor-no-such-plugin', installHint }));
  expect(message).toMatch(/is not installed\. Its entry says: Run: .*brew install it$/);
  expect(message).not.toContain('\u001b');
});

test('a missing token file, or a token of two lines, sends nothing', async () => {
  const { client, requests } = await standIn();
  const file = join(folderWith(), 'absent');
  for (const login of [
    { kind: 'tokenFile', file },
    { kind: 'token', token: 'a\nb' },
  ] as const) {
    expect((await failure(client({ login }).get(secrets, at))).code).toBe('BadCredentials');
  }
  expect(requests).toEqual([]);
});
