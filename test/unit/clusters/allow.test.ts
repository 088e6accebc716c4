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
