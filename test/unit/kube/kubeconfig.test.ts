import { expect, test } from 'vitest';
import { contextCredentials } from '../../../lib/kube/auth/context.js';
import { parseKubeconfig } from '../../../lib/kube/auth/kubeconfig.js';

const SERVER = 'server: "https://127.0.0.1:6443"';
const EXEC = 'apiVersion: client.authentication.k8s.io/v1, command: ./login';

function credentials({
  cluster = SERVER,
  user = 'token: s3cret',
  context = 'cluster: c, user: u',
}) {
  const text = `clusters:
- {name: c, cluster: {${cluster}}}
users:
- {name: u, user: {${user}}}
contexts:
- {name: x, context: {${context}}}`;
  const config = parseKubeconfig(text, '/fleet/config');
  return contextCredentials(config, config.contexts.get('x')!);
}

test('paths are relative to the kubeconfig, and inline data wins over a file', () => {
  expect(
    credentials({
      cluster: `server: "127.0.0.1/k8s/", certificate-authority: ../ca.pem, tls-server-name: api, proxy-url: "socks5://127.0.0.1:1"`,
      user: `tokenFile: t, token: old, client-certificate: c.pem, client-key: k.pem, client-key-data: ${btoa('key')}, as: bot, as-groups: [ops]`,
    }),
  ).toEqual({
    server: 'https://127.0.0.1/k8s',
    ca: { file: '/ca.pem' },
    serverName: 'api',
    insecureSkipTlsVerify: false,
    proxyUrl: 'socks5h://127.0.0.1:1',
    login: { kind: 'tokenFile', file: '/fleet/t', fallback: 'old' },
    client: { cert: { file: '/fleet/c.pem' }, key: { text: 'key' } },
    impersonate: { user: 'bot', groups: ['ops'], extra: {} },
  });
});

test('a plugin is found beside the kubeconfig, and told of the cluster if it asks', () => {
  const user = `exec: {${EXEC}, args: null, env: [{name: A, value: b}], provideClusterInfo: true}`;
  expect(credentials({ user }).login).toMatchObject({
    command: '/fleet/login',
    args: [],
    env: { A: 'b' },
    clusterInfo: { server: 'https://127.0.0.1:6443' },
  });
});

test('a plugin is not run for a user with a client certificate', () => {
  const user = `client-certificate: c.pem, client-key: k.pem, exec: {${EXEC}}`;
  expect(credentials({ user }).login).toEqual({ kind: 'none' });
});

test("clusters that differ only in a plugin's config have logins that differ", () => {
  const [a, b] = ['a', 'b'].map((name) => {
    const extension = `{name: client.authentication.k8s.io/exec, extension: {name: ${name}}}`;
    const user = `exec: {${EXEC}, provideClusterInfo: true}`;
    return credentials({ cluster: `${SERVER}, extensions: [${extension}]`, user }).login;
  });
  expect(JSON.stringify(a)).not.toBe(JSON.stringify(b));
});

test('as for kubectl, unknown fields and a stray key are ignored, and bytes may be numbers', () => {
  const cluster = `${SERVER}, colour: red, certificate-authority-data: [99, 97]`;
  const user = 'token: t, client-key: k.pem, auth-provider: {name: oidc, config: {id-token: i}}';
  const { ca, login, client } = credentials({ cluster, user });
  expect([ca, login, client]).toEqual([{ text: 'ca' }, { kind: 'token', token: 't' }, undefined]);
});

test.each([
  [{ user: 'auth-provider: {name: oidc}' }, ':4: the oidc auth-provider has no id-token'],
  [{ cluster: '' }, ':2: clusters[0].cluster.server'],
  [{ cluster: 'server: "ftp://u:s3cret@127.0.0.1"' }, ':2: server is not'],
  [{ cluster: 'server: "http://127.0.0.1"' }, ':2: http:// would expose'],
  [{ cluster: 'server: "http://127.0.0.1", insecure-skip-tls-verify: true' }, ':2: a credential'],
  [{ cluster: `${SERVER}, proxy-url: s3cret` }, ':2: proxy-url'],
  [
    { cluster: `${SERVER}, certificate-authority: a, insecure-skip-tls-verify: true` },
    ':2: insecure',
  ],
  [{ user: 'token: [s3cret]' }, ':4: users[0].user.token'],
  [{ user: 'token: "s3cret\\q"' }, ':4: not valid YAML'],
  [{ user: 'token: *s3cret' }, ':4: this alias has no anchor'],
  [{ user: 'client-key-data: s3cret' }, ':4: client-certificate and client-key'],
  [
    { user: 'auth-provider: {name: gcp, config: {token: s3cret}}' },
    ':4: the legacy auth-provider "gcp"',
  ],
  [
    { user: `exec: {${EXEC}, interactiveMode: Always}` },
    ':4: certrotor gives a plugin no terminal',
  ],
  [{ user: 'as-groups: [ops]' }, ':4: as-uid, as-groups'],
  [{ context: 'cluster: gone, user: u' }, ':6: there is no cluster named "gone"'],
  [{ context: 'cluster: c, user: gone' }, ':6: there is no user named "gone"'],
])('%j is refused with its place, and no secret', (parts, message) => {
  expect(() => credentials(parts)).toThrow(`/fleet/config${message}`);
  expect(() => credentials(parts)).not.toThrow('s3cret');
});
