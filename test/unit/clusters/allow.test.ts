import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { storedCredentials } from '../../../lib/clusters/allow.js';
import { parseConfig } from '../../../lib/config/load.js';

const ROLE = 'arn:aws:iam::111122223333:role/certrotor';
const exec = (command: string, more: object = {}) => ({
  exec: { apiVersion: 'client.authentication.k8s.io/v1', command, ...more },
});
const eks = (...more: string[]) =>
  exec('aws', { args: ['eks', 'get-token', '--cluster-name', 'prod', ...more] });
const gke = exec('gke-gcloud-auth-plugin');
const aks = exec('argocd-k8s-auth', { args: ['azure'] });

function read(user: object, cluster: object = {}, line = 'allow: {}') {
  const file = `certificates: []\nclusters:\n- secrets: {namespace: fleet}\n  ${line}`;
  const [source] = parseConfig(file, '/etc/certrotor.yaml').clusters!;
  if (source.type !== 'secrets') throw new Error('not a Secrets source');
  const text = stringify({
    clusters: [{ name: 'c', cluster: { server: 'https://127.0.0.1:1', ...cluster } }],
    users: [{ name: 'u', user }],
    contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
  });
  return storedCredentials(text, 'the Secret fleet/a', source.allow);
}

function refusal(...args: Parameters<typeof read>): string {
  try {
    read(...args);
  } catch (error) {
    return String(error);
  }
  throw new Error('it was accepted');
}

test.each<[string, object, object?]>([
  ['runs the command gcloud', exec('gcloud')],
  ['sets LD_PRELOAD', exec('gcloud', { env: [{ name: 'LD_PRELOAD', value: '/tmp/x' }] })],
  ['as tokenFile', { tokenFile: '/run/token' }],
  ['as client-key', { 'client-certificate': '/a.crt', 'client-key': '/a.key' }],
  ['as certificate-authority', {}, { 'certificate-authority': '/ca.pem' }],
  ['insecure-skip-tls-verify', { token: 't' }, { 'insecure-skip-tls-verify': true }],
  ['uses http://', {}, { server: 'http://127.0.0.1:1', 'insecure-skip-tls-verify': true }],
  [`to assume ${ROLE}`, eks('--role-arn', ROLE)],
  ['with no role', eks()],
  ['Google identity to 127.0.0.1:1', gke],
  ['Azure identity to 127.0.0.1:1/k8s', aks, { server: 'https://127.0.0.1:1/k8s/' }],
])('"%s" is refused, and the line that is printed admits it', (cause, user, cluster) => {
  const message = refusal(user, cluster, 'allow: {commands: [other]}');
  expect(message).toContain('the Secret fleet/a is refused');
  expect(message).toContain(cause);
  const line = message.slice(message.indexOf('allow: {'));
  expect(line).toContain('"other"');
  expect(read(user, cluster, line).server).toContain('127.0.0.1');
});

test.each<[string, object, string]>([
  ['.. out of a folder', { tokenFile: '/run/fleet/../own/token' }, 'files: ["/run/fleet/*"]'],
  ['a namesake of a command', exec('/tmp/gcloud'), 'commands: [gcloud]'],
  ['a PATH', exec('gcloud', { env: [{ name: 'PATH', value: '/tmp' }] }), 'commands: [gcloud]'],
  ['the other cloud', aks, 'gkeServers: ["127.0.0.1:1"]'],
  ['no role under a wildcard', eks(), 'eksRoles: ["*"]'],
  ['a role under own-identity', eks('--role-arn', ROLE), 'eksRoles: [own-identity]'],
  ['another role', eks('--role-arn', `${ROLE}-admin`), 'eksRoles: ["arn:*:role/certrotor"]'],
  [
    'a profile',
    { exec: { ...eks().exec, env: [{ name: 'AWS_PROFILE', value: 'admin' }] } },
    'eksRoles: [own-identity], commands: [aws]',
  ],
])('an allowance does not stretch to %s', (_name, user, allow) => {
  expect(refusal(user, {}, `allow: {${allow}}`)).toContain('is refused');
});

test('a relative path is refused whatever is allowed, and is not shown', () => {
  const message = refusal({ tokenFile: 'pasted-token' }, {}, 'allow: {files: ["/*"]}');
  expect(message).toContain('tokenFile is a relative path');
  expect(message).not.toContain('pasted-token');
});

// These addresses are only ever parsed.
test.each([
  ['gke-*-42.*.gke.goog', 'gke-a1-42.europe-west1.gke.goog'],
  ['*.Example.com', 'A.example.COM.:443'],
  ['a.example.com.', 'me:password@a.example.com/?to=elsewhere'],
  ['10.0.*.*', '10.0.3.4'],
  ['[2001:db8::1]:*', '[2001:DB8:0::1]:6443'],
  ['gateway.example.com/v1/projects/42/*', 'gateway.example.com/v1/projects/42/a'],
])('the glob %s covers https://%s', (glob, address) => {
  const line = `allow: {gkeServers: ["${glob}"]}`;
  expect(read(gke, { server: `https://${address}` }, line).login).toEqual({ kind: 'gke' });
});

test.each([
  ['a.example.com', 'a.example.com@other.test'],
  ['a.example.com', 'other.test\\@a.example.com'],
  ['a.example.com', 'a.example.com.other.test'],
  ['a.example.com', 'a.example.com:8443'],
  ['a.example.com', 'a.example.com/api/v1/namespaces/x/services/y/proxy'],
  ['*.example.com', 'other.test/.example.com'],
  ['*.example.com', 'other.test#.example.com'],
  ['ours-*.example.com', 'ours-.theirs.example.com'],
  ['a?b.example.com', 'a.b.example.com'],
  ['*example.com', 'badexample.com'],
  ['a.example.*', 'a.example.test'],
  ['10.*.*.*', '10.a.other.test'],
  ['10.0.0.*', '10.0.0.test'],
  ['*', 'other'],
  ['a.example.com/ours/*', 'a.example.com/ours/../theirs/a'],
  ['a.example.com/ours/*', 'a.example.com/ours/a/b'],
])('the glob %s does not cover https://%s', (glob, address) => {
  const line = `allow: {gkeServers: ["${glob}"]}`;
  expect(refusal(gke, { server: `https://${address}` }, line)).toContain('gkeServers: [');
});

test.each([
  ['proxy-url', { 'proxy-url': 'http://127.0.0.1:2' }],
  ['tls-server-name', { 'tls-server-name': 'other.test' }],
  ['without the TLS check', { 'insecure-skip-tls-verify': true }],
  ['with %', { server: 'https://127.0.0.1:1/..%2fother' }],
])('no allowance sends a token of ours by way of "%s"', (cause, cluster) => {
  const servers = '["127.0.0.1:1", "127.0.0.1:1/*"]';
  const line = `allow: {gkeServers: ${servers}, aksServers: ${servers}, insecureSkipTlsVerify: true}`;
  for (const user of [gke, aks])
    expect(refusal(user, cluster, line)).toMatch(new RegExp(`${cause}.*never may$`));
});

test.each([
  ['commands: [login]', exec('login'), 'exec', undefined],
  ['gkeServers: ["127.0.0.1:1"]', gke, 'gke', undefined],
  ['gkeServers: ["127.0.0.1:1"], commands: [gke-gcloud-auth-plugin]', gke, 'gke', 'exec'],
  ['commands: [aws], servers: ["127.0.0.1:1"]', eks('--role', ROLE), 'exec', undefined],
  [`eksRoles: ["${ROLE}"], servers: ["127.0.0.1:1"]`, eks('--role', ROLE), 'eks', undefined],
  [
    `eksRoles: ["${ROLE}"], commands: [aws], servers: ["127.0.0.1:1"]`,
    eks('--role-arn', ROLE),
    'eks',
    undefined,
  ],
])(
  'under %s an entry keeps the ways that are allowed, and no other',
  (allow, user, kind, plugin) => {
    const { login } = read(user, {}, `allow: {${allow}}`);
    expect([login.kind, login.plugin?.kind]).toEqual([kind, plugin]);
  },
);

const run = (line: string) => exec(line.split(' ')[0]!, { args: line.split(' ').slice(1) });

test.each([
  ['gke-gcloud-auth-plugin', 'gkeServers'],
  ['/opt/sdk/bin/gke-gcloud-auth-plugin --account a@example.com', 'gkeServers'],
  ['gcloud config config-helper', 'gkeServers'],
  ['argocd-k8s-auth gcp --more', 'gkeServers'],
  ['argocd-k8s-auth azure', 'aksServers'],
  ['kubelogin get-token --login azurecli --server-id=any', 'aksServers'],
  ['aws --profile admin eks get-token --cluster-name prod', 'servers'],
  ['aws-iam-authenticator token -i prod --cache', 'servers'],
])('the token of the allowed command %s goes only to %s', (line, key) => {
  const commands = `commands: [${line.split(' ')[0]}]`;
  const listing = (server: string) => `allow: {${commands}, ${key}: ["${server}"]}`;
  for (const allow of [`allow: {${commands}}`, listing('127.0.0.1:2')])
    expect(refusal(run(line), {}, allow)).toMatch(new RegExp(`${key}: \\[.*"127.0.0.1:1"\\]`));
  const proxied = { 'proxy-url': 'http://127.0.0.1:2' };
  expect(refusal(run(line), proxied, listing('127.0.0.1:1'))).toContain('never may');
  const { login } = read(run(line), {}, listing('127.0.0.1:1'));
  expect((login.plugin ?? login).kind).toBe('exec');
});

test.each([
  ['commands: [aws]', eks('--profile', 'admin'), 'exec'],
  ['eksRoles: [own-identity]', eks(), 'eks'],
])('under %s a token goes to the endpoints of EKS, and no other', (allowed, user, kind) => {
  // Only ever parsed.
  const server = 'https://A1B2.gr7.eu-west-1.eks.amazonaws.com';
  expect(read(user, { server }, `allow: {${allowed}}`).login.kind).toBe(kind);
  const said = refusal(user, {}, `allow: {${allowed}}`);
  expect(said).toContain('AWS identity to 127.0.0.1:1');
  // The line that admits this server must not shut out the rest of the source.
  for (const cluster of [{}, { server }])
    expect(read(user, cluster, /allow: .*/.exec(said)![0]).login.kind).toBe(kind);
});

test('servers bounds what any other command admits', () => {
  const user = run('kubelogin get-token --oidc-issuer-url=https://a.test');
  const allowed = 'commands: [kubelogin]';
  const listing = (server: string) => `allow: {${allowed}, servers: ["${server}"]}`;
  expect(refusal(user, {}, listing('127.0.0.1:2'))).toContain('identity to 127.0.0.1:1');
  expect(read(user, {}, listing('127.0.0.1:1'))).toEqual(read(user, {}, `allow: {${allowed}}`));
});

test('kubelogin is not run for an authority that the entry chooses', () => {
  const user = run('kubelogin get-token --server-id a -l spn --authority-host https://other.test');
  const line = 'allow: {commands: [kubelogin], aksServers: ["127.0.0.1:1"]}';
  expect(refusal(user, {}, line)).toContain('--authority-host, which a stored entry never may');
});

test('a stored OIDC entry is its id-token, and nothing that it could call or read', () => {
  const config = { 'refresh-token': 'r', 'idp-certificate-authority': '/ca.pem' };
  const user = (more: object) => ({
    'auth-provider': { name: 'oidc', config: { ...config, ...more } },
  });
  expect(read(user({ 'id-token': 'i' })).login).toEqual({ kind: 'token', token: 'i' });
  expect(refusal(user({}))).toContain('a stored one is never refreshed');
});
