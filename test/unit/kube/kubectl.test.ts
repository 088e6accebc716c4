// The same files go to kubectl and to our reader.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { changeUser, userIn } from '../../../lib/credentials/stored-user.js';
import { contextCredentials } from '../../../lib/kube/auth/context.js';
import { parseKubeconfig } from '../../../lib/kube/auth/kubeconfig.js';
import { decodeText } from '../../../lib/util/text.js';
import type { Json } from '../../support/cluster/client.js';
import { obtainKubectl } from '../../support/programs/kubectl.js';
import { folderWith } from './stand-in.js';

const kubectl = await obtainKubectl();

const EXEC = 'apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: a';
const ANCHORS = 'a: &a {token: first}\nb: &b {token: second, as: bot}\nc: &c token\n';

const yaml = ({ head = 'kind: Config\n', cluster = '', user = 'token: t', tail = '' } = {}) =>
  `${head}current-context: x
clusters:
- name: c
  cluster:
    server: https://127.0.0.1:1
    ${cluster}
contexts:
- {name: x, context: {cluster: c, user: u}}
users:
- name: u
  user:
    ${user}
${tail}`;
const user = (fields: string, head = '') => yaml({ user: fields, head });
const insecure = (value: string) => yaml({ cluster: `insecure-skip-tls-verify: ${value}` });
const json = (fields = '"token":"t"') => `{
\t"current-context":"x",
\t"clusters":[{"name":"c","cluster":{"server":"https://127.0.0.1:1"}}],
\t"contexts":[{"name":"x","context":{"cluster":"c","user":"u"}}],
\t"users":[{"name":"u","user":{${fields}}}]
}`;

/** Without what Go prints for a field that is not set. */
const pruned = (value: unknown) =>
  JSON.parse(
    JSON.stringify(value, (key, each) =>
      each === null || each === false || (each === '' && key === 'name') ? undefined : each,
    ),
  );

async function kubectlReads(bytes: Buffer | string) {
  const file = join(folderWith({}), 'config');
  writeFileSync(file, bytes);
  const config = JSON.parse(await kubectl(file, 'config', 'view', '--raw', '-o', 'json'));
  const section = (key: string) =>
    Object.fromEntries((config[`${key}s`] ?? []).map((each: Json) => [each.name, each[key]]));
  const [cluster, user, context] = ['cluster', 'user', 'context'].map(section);
  return { current: config['current-context'], cluster, user, context };
}

function weRead(bytes: Buffer | string) {
  const config = parseKubeconfig(decodeText(Buffer.from(bytes)), 'config');
  // It must be of use, too.
  for (const context of config.contexts.values()) contextCredentials(config, context);
  const [cluster, user, context] = [config.clusters, config.users, config.contexts].map((entries) =>
    Object.fromEntries([...entries].map(([name, entry]) => [name, entry.read(z.unknown())])),
  );
  return { current: config.currentContext, cluster, user, context };
}

test.each<[string, string | Buffer]>([
  ['no kind or apiVersion', yaml({ head: '' })],
  ['kind twice', yaml({ head: 'kind: Config\nkind: Config\n' })],
  ['a field twice', user('token: first\n    token: second')],
  ['a mapping twice', user('token: first\n  user: {username: second}')],
  ['an end marker', `${yaml()}...\n`],
  ['an empty second document', `${yaml()}---\n# The end.\n`],
  ['directives', `%YAML 1.1\n%TAG ! tag:example.com,2000:\n---\n${yaml()}`],
  ['yes', insecure('yes')],
  ['On', insecure('On')],
  ['N', insecure('N')],
  ['a tagged boolean', insecure('!!bool "y"')],
  ['a switch in a plugin', user(`exec: {${EXEC}, provideClusterInfo: on}`)],
  [
    'numbers and switches in an extension',
    yaml({
      cluster: `extensions: [{name: e, extension: {a: [010, 0x1F, 0b11, 1_000, -.5, 1e3, 08, on, "on", 1:30, 0x, 1.2.3]}}]`,
    }),
  ],
  ['text that looks like a date', user('token: 2024-01-01')],
  ['text that looks like a huge number', user('token: 12e4567')],
  ['a merge before a key', user('<<: *a\n    token: own', ANCHORS)],
  ['a merge after a key', user('token: own\n    <<: *a', ANCHORS)],
  ['a merge as yq writes it', user('!!merge <<: *a', ANCHORS)],
  ['a list of merges', user('<<: [*a, *b]', ANCHORS)],
  ['two merges', user('<<: *a\n    <<: *b', ANCHORS)],
  ['an alias as a key', user('*c : t', ANCHORS)],
  ['an anchor defined twice', user('token: *c', `${ANCHORS}d: &c later\n`)],
  ['tags', user('!own\n    token: !!binary dG9r\n    as: !!str 1\n    as-uid: !own 2')],
  ['unknown keys of any type', yaml({ head: '1: !!set {a}\nyes: !!omap [a: 1]\n' })],
  [
    'nulls',
    user('token: ~\n    exec:\n    as: a\n    as-groups: [null]\n    as-user-extra: {a: }'),
  ],
  ["nulls in a plugin's lists", user(`exec: {${EXEC}, args: [~, a], env: [{name: A}]}`)],
  ['an extension with no name', yaml({ cluster: 'extensions: [{extension: {a: 1}}]' })],
  ['a closing bracket under its key', user('as: a\n    as-groups: [\n      a\n    ]')],
  ['a comment with no space before it', user('token: "t"#note')],
  ['JSON with tabs and a last comma', json('"token":"t",')],
  ['JSON with a key twice', json('"token":"first","token":"second"')],
  ['a byte order mark', `\ufeff${json()}`],
  ['UTF-16 and CRLF', Buffer.from(`\ufeff${yaml().replaceAll('\n', '\r\n')}`, 'utf16le')],
  ['CR alone', yaml().replaceAll('\n', '\r')],
])('a kubeconfig with %s means what it does to kubectl', async (_, bytes) => {
  expect(pruned(weRead(bytes))).toEqual(pruned(await kubectlReads(bytes)));
});

test.each([
  ['data as a list of bytes', yaml({ cluster: 'certificate-authority-data: [65]' })],
  [
    'base64 on several lines',
    yaml({ cluster: 'certificate-authority-data: |\n      QUJD\n      REVG' }),
  ],
  ['keys in another case', user('token: t\n    Token: other\n    AS: other')],
  ['a user with no name', yaml({ tail: '- user: {token: other}' })],
  ['an empty item', yaml({ tail: '-' })],
])('a kubeconfig with %s gives the credentials of the one that kubectl prints', async (_, text) => {
  const credentials = (given: string) => {
    const config = parseKubeconfig(given, 'config');
    return contextCredentials(config, config.contexts.get('x')!);
  };
  const printed = await kubectl(join(folderWith({ text }), 'text'), 'config', 'view', '--raw');
  expect(credentials(text)).toEqual(credentials(printed));
});

test.each([
  ['a no-break space after a key', user('token: a:\u00a0b'), ':12: a no-break space'],
  ["the escape \\', which YAML lacks", user(`token: "a\\'b"`), ':12: not valid YAML'],
  ['a list that is not indented', user('as-groups: [\na\n]'), ':13: not valid YAML'],
  ['quoted text that is not indented', user('token: "a\nb"'), ':12: not valid YAML'],
  ['a second document', `${yaml()}---\nnote: a`, ':14: a second document'],
  ['users twice', yaml({ tail: 'users: []' }), ':14: "users" is given twice'],
])('kubectl alone takes %s', async (_, text, cause) => {
  expect(await kubectlReads(text)).toMatchObject({ current: 'x' });
  expect(() => weRead(text)).toThrow(cause);
});

test.each([
  [
    'a number or a switch where text belongs',
    user('token: 010\n    as: no'),
    { token: '010', as: 'no' },
  ],
  ["JSON's escapes for slashes and emoji", json('"token":"\\/\\ud83d\\ude00"'), { token: '/😀' }],
])('we alone take %s', async (_, text, fields) => {
  await expect(kubectlReads(text)).rejects.toThrow('error loading config file');
  expect(weRead(text).user).toEqual({ u: fields });
});

test.each([
  ['a name twice', yaml({ tail: '- {name: u}' }), 'a second user is named "u"'],
  ['a switch in quotes', insecure('"yes"'), 'insecure-skip-tls-verify'],
  ['a control character', user("token: 'a\u0001'"), ':12: a control character'],
])('both refuse %s', async (_, text, cause) => {
  await expect(kubectlReads(text)).rejects.toThrow('error loading config file');
  expect(() => weRead(text)).toThrow(cause);
});

const renewed = (text: string) =>
  changeUser(Buffer.from(text), 'u', userIn(Buffer.from(text), 'u')!, { token: 'new' })!;

test.each([
  ['a field twice', user('token: first\n    token: second')],
  ['a merge before its other keys', user('<<: *a\n    as: bot', ANCHORS)],
  ['JSON with a key twice', json('"token":"first","token":"second"')],
])('renewal changes the token that kubectl uses, in a file with %s', async (_, text) => {
  const before = await kubectlReads(text);
  expect(await kubectlReads(renewed(text))).toEqual({
    ...before,
    user: { u: { ...before.user.u, token: 'new' } },
  });
});

test('renewal refuses a token that a later merge would override', () => {
  expect(() => renewed(user('token: own\n    <<: *a', ANCHORS))).toThrow('cannot be changed alone');
});
