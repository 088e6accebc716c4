import { join } from 'node:path';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { listKubeconfigSource } from '../../../lib/clusters/sources/kubeconfig.js';
import { folderWith } from './stand-in.js';

const TOKEN = 'a-token-that-must-not-be-shown';

const kubeconfig = (name: string, extension = {}) => ({
  apiVersion: 'v1',
  clusters: [{ name, cluster: { server: 'https://127.0.0.1:1', extensions: [{ extension }] } }],
  contexts: [{ name, context: { cluster: name, user: name } }],
  kind: 'Config',
  users: [{ name, user: { token: TOKEN } }],
});
const yaml = (name: string) => stringify(kubeconfig(name));
const json = (name: string, indent?: number) => JSON.stringify(kubeconfig(name), null, indent);
const fromWindows = (name: string) => `\ufeff${yaml(name).replaceAll('\n', '\r\n')}`;

async function list(path: string) {
  const found = await listKubeconfigSource({ type: 'kubeconfig', path, contexts: [], labels: {} });
  return found.map(({ name, credentials }) =>
    credentials instanceof Error ? credentials.message : name,
  );
}

test.each([
  ['---', `${yaml('eu')}---\n${yaml('us')}`],
  ['cat', yaml('eu') + yaml('us')],
  ['cat, with no last line break', yaml('eu').trimEnd() + yaml('us')],
  ['cat, with byte order marks and CRLF', fromWindows('eu') + fromWindows('us')],
  ['cat, in JSON', `${json('eu', 2)}\n${json('us', 2)}\n`],
  ['cat, in JSON on one line', json('eu') + json('us')],
  ['cat, JSON after YAML', yaml('eu') + json('us')],
  ['cat, YAML after JSON', `${json('eu')}\n${yaml('us')}`],
])('kubeconfigs joined by %s are refused, alone or in a folder', async (_, text) => {
  const folder = folderWith({ fleet: text, other: yaml('asia') });
  const refusal = expect.stringMatching(/fleet:\d+: several kubeconfigs are joined.* in a folder/);
  const alone = await list(join(folder, 'fleet'));
  expect(alone).toEqual([refusal]);
  expect(alone.join()).not.toContain(TOKEN);
  expect(await list(folder)).toEqual([refusal, 'asia']);
});

test.each([
  ['--- before and after it', `---\n${yaml('eu')}---\n`],
  ['a key named contexts in an extension', JSON.stringify(kubeconfig('eu', { contexts: [] }))],
])('one kubeconfig with %s is read', async (_, text) => {
  expect(await list(join(folderWith({ text }), 'text'))).toEqual(['eu']);
});
