import { createHash, X509Certificate } from 'node:crypto';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { mountFault } from '../../../lib/sweep/mount.js';
import { makeCa, makeLeaf } from '../../support/pki.js';
import { mount } from '../../support/cluster/volume.js';

const root = await mkdtemp(join(tmpdir(), 'mount-'));
afterAll(() => rm(root, { recursive: true }));
const ca = await makeCa();
const [old, { cert, key }] = [await makeLeaf(ca), await makeLeaf(ca)];
const fingerprint = createHash('sha256').update(new X509Certificate(cert).raw).digest('hex');

async function faultOf(files: Record<string, string>, keys = {}) {
  const folder = await mkdtemp(join(root, 'volume-'));
  await mount(folder, files);
  return mountFault(folder, fingerprint, keys);
}

test.each<[string, Record<string, string>]>([
  ['the usual names', { 'tls.crt': cert + ca.cert, 'tls.key': key }],
  ['remapped names', { a: ca.cert, b: cert, c: key }],
  ['one file', { 'both.pem': key + cert }],
  ['CRLF and a BOM', { 'tls.crt': `\ufeff${cert.replaceAll('\n', '\r\n')}`, 'tls.key': key }],
])('the pair is found with %s', async (_, files) => {
  expect(await faultOf(files)).toBeUndefined();
});

test.each<[string, Record<string, string>, string]>([
  ['an empty volume', {}, 'no certificate'],
  ['the old pair', { 'tls.crt': old.cert, 'tls.key': old.key }, 'another certificate'],
  ['the old key', { 'tls.crt': cert, 'tls.key': old.key }, 'not its key'],
  ['a copy beside an old tls.crt', { 'tls.crt': old.cert, cert, key }, 'another certificate'],
  ['the leaf behind another', { 'tls.crt': old.cert + cert, key }, 'another certificate'],
])('%s is not the certificate', async (_, files, fault) => {
  expect(await faultOf(files)).toContain(fault);
});

test('configured names come before the usual ones', async () => {
  const files = { 'tls.crt': old.cert, 'tls.key': old.key, c: cert, k: key };
  expect(await faultOf(files, { cert: 'c', key: 'k' })).toBeUndefined();
});

test('an earlier version that kubelet has yet to delete does not count', async () => {
  const folder = join(root, 'swapped');
  await mount(folder, { c: cert, k: key });
  await mount(folder, { c: old.cert, k: old.key });
  expect(await mountFault(folder, fingerprint, {})).toContain('another certificate');
});

test('a plain folder is read once it exists, and its subfolders are passed over', async () => {
  const folder = join(root, 'plain');
  expect(await mountFault(folder, fingerprint, {})).toBe(`${folder} does not exist`);
  await mkdir(join(folder, 'more'), { recursive: true });
  await writeFile(join(folder, 'pair.pem'), cert + key);
  expect(await mountFault(folder, fingerprint, {})).toBeUndefined();
});
