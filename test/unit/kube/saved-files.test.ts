import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { storedCredentials } from '../../../lib/clusters/allow.js';
import { listKubeconfigSource } from '../../../lib/clusters/sources/kubeconfig.js';
import { textAt } from '../../../lib/clusters/sources/secrets.js';
import { createAuthenticator } from '../../../lib/kube/auth/authenticator.js';
import type { Credentials } from '../../../lib/kube/auth/credentials.js';
import { connect } from '../../../lib/kube/client.js';
import { systemClock as clock } from '../../../lib/util/time.js';
import { makeLeaf } from '../../support/pki.js';
import { at, ca, folderWith, secrets, standIn, TOKEN } from './stand-in.js';

type Save = (text: string) => string | Buffer;

const client = await makeLeaf(ca, { subject: 'CN=operator', usage: 'clientAuth' });
const NOTHING = {
  commands: [],
  env: [],
  files: [],
  eksRoles: [],
  gkeServers: [],
  aksServers: [],
  servers: [],
  insecureSkipTlsVerify: false,
  hub: false,
};

const crlf = (text: string) => text.replaceAll('\n', '\r\n');
const asIs: Save = (text) => text;
const anyText: [string, Save][] = [
  ['CRLF', crlf],
  ['a byte order mark', (text) => `\ufeff${text}`],
  ['UTF-16 from PowerShell', (text) => Buffer.from(`\ufeff${crlf(text)}`, 'utf16le')],
  ['big-endian UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
  ['trailing spaces', (text) => text.replaceAll('\n', '  \n')],
  ['no last newline', (text) => text.trimEnd()],
];
const yamlOnly: [string, Save][] = [
  ['comments', (text) => `# fleet\n${text.replaceAll('\n', ' # note\n')}`],
  ['--- at both ends', (text) => `---\n${text}---\n`],
  ['an empty document first', (text) => `---\n# Source: chart\n---\n${text}...\n`],
  [
    'anchors and a merge key',
    (text) => `x: &x {cluster: c}\n${text.replace('    cluster: c\n', '    <<: *x\n')}`,
  ],
];
const surrounded: Save = (text) => `Bag Attributes\n  friendlyName: a-b\n${text}\nSent by Ops\n`;

const kubeconfig = (server: string, field: (key: string, pem: string) => string, login: string) =>
  `kind: Config
clusters:
- name: c
  cluster:
    server: ${server}
    ${field('certificate-authority', ca.cert)}
users:
- name: u
  user:
    ${login}
    ${field('client-certificate', client.cert)}
    ${field('client-key', client.key)}
contexts:
- name: x
  context:
    cluster: c
    user: u
`;

async function readAsFiles(server: string, yaml: Save, pem: Save, token: Save) {
  const files: Record<string, string | Buffer> = { token: token(`${TOKEN}\n`) };
  const field = (key: string, text: string) => {
    files[`${key}.pem`] = pem(text);
    return `${key}: ${key}.pem`;
  };
  files.config = yaml(kubeconfig(server, field, 'tokenFile: token'));
  const path = folderWith(files);
  const found = await listKubeconfigSource({ type: 'kubeconfig', path, contexts: [], labels: {} });
  expect(found).toMatchObject([{ name: 'x', source: join(path, 'config') }]);
  return found[0]!.credentials as Credentials;
}

function readAsStored(server: string, yaml: Save, pem: Save) {
  const base64 = (saved: string | Buffer) => Buffer.from(saved).toString('base64');
  const field = (key: string, text: string) => `${key}-data: ${base64(pem(text))}`;
  const data = { value: base64(yaml(kubeconfig(server, field, `token: ${TOKEN}`))) };
  const secret = { metadata: { name: 'x', resourceVersion: '1' }, data };
  return storedCredentials(textAt(secret, 'value'), 'the Secret', NOTHING);
}

test.each<[string, Save, Save, Save]>([
  ...anyText.map(([name, save]): [string, Save, Save, Save] => [name, save, save, save]),
  ...yamlOnly.map(([name, save]): [string, Save, Save, Save] => [name, save, asIs, asIs]),
  ['text around its PEM', asIs, surrounded, asIs],
])('a kubeconfig with %s logs in, from files or stored', async (_, yaml, pem, token) => {
  const { url, requests } = await standIn();
  for (const credentials of [
    await readAsFiles(url, yaml, pem, token),
    readAsStored(url, yaml, pem),
  ]) {
    const authenticator = createAuthenticator(credentials.login, { env: {}, clock });
    const api = connect(credentials, authenticator, { requestTimeout: 30_000 });
    onTestFinished(() => api.close());
    await api.get(secrets, at);
  }
  const login = { peer: 'operator', headers: { authorization: `Bearer ${TOKEN}` } };
  expect(requests).toMatchObject([login, login]);
});
