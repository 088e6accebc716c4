import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { ca, folderWith } from '../../unit/kube/stand-in.js';
import { withSmallHeap } from './small-heap.js';

const MEBIBYTE = 1024 * 1024;

const readPath = withSmallHeap('reader.ts');
const read = (kind: string, text: string) => readPath(kind, join(folderWith({ f: text }), 'f'));
const filled = (piece: string) => piece.repeat((MEBIBYTE - 16) / piece.length);
const times = <T>(length: number, make: (index: number) => T) =>
  Array.from({ length }, (_, index) => make(index));
const chain = (length: number, use: (alias: string) => string) =>
  ['k0: &k0 {x: 1}', ...times(length, (i) => `k${i + 1}: &k${i + 1} ${use(`*k${i}`)}`)].join('\n');

describe.each([
  ['configuration', '1 MiB'],
  ['kubeconfig', '16 MiB'],
])('a %s, with a small heap,', (kind, size) => {
  test.each([
    ['aliases that double', chain(40, (a) => `[${a}, ${a}]`), 'more than [15]00000 values'],
    ['merges that double', chain(40, (a) => `{<<: [${a}, ${a}]}`), 'more than [15]00000 values'],
    ['aliases of long text', `[&a ${'x'.repeat(500_000)}${', *a'.repeat(4000)}]`, '00000 values'],
    ['nesting through aliases', chain(100, (a) => `[[[${a}]]]`), 'more than 64 levels'],
    ['nested brackets', filled('['), 'more than 64 levels'],
    ['nested lists', filled('- '), 'more than 64 levels'],
    ['tiny values', `[${filled('1,')}]`, 'more than 500000 YAML tokens'],
    ['stray brackets', filled(']'), 'not valid YAML'],
    ['stray commas', `[${','.repeat(490_000)}]`, 'not valid YAML'],
    ['unknown tags', '- !x\n'.repeat(120_000), 'is a YAML tag|not a kubeconfig'],
    ['bad escapes', `"${'\\q'.repeat(490_000)}"`, 'not valid YAML'],
    ['too many escapes', `"${filled('\\q')}"`, 'more than 500000 YAML tokens'],
    ['one key over and over', 'users: 1\n'.repeat(50_000), 'given twice|expected array'],
  ])('is refused for %s', async (_, text, cause) => {
    const outcome = await read(kind, text);
    expect(outcome).toMatch(new RegExp(`/f:\\d+:.*(${cause})`));
    expect(outcome.length).toBeLessThan(4000);
  });

  test('is refused if it never ends', async () => {
    expect(await readPath(kind, '/dev/zero')).toContain(`larger than the limit of ${size}`);
  });
});

test.each([
  ['YAML', (value: object) => stringify(value, { lineWidth: 0 })],
  ['JSON', (value: object) => JSON.stringify(value, null, 2)],
])('a %s kubeconfig of 2,500 clusters with RSA-sized credentials is read', async (_, write) => {
  const data = 'QUJD'.repeat(450);
  const cluster = { server: 'https://127.0.0.1:1', 'certificate-authority-data': data };
  const user = { 'client-certificate-data': data, 'client-key-data': data };
  const text = write({
    clusters: times(2500, (i) => ({ name: `c${i}`, cluster: { ...cluster } })),
    users: times(2500, (i) => ({ name: `u${i}`, user: { ...user } })),
    contexts: times(2500, (i) => ({ name: `x${i}`, context: { cluster: `c${i}`, user: `u${i}` } })),
  });
  expect(await read('kubeconfig', text)).toBe('2500 contexts');
});

const LARGE = 15_000_000;
const large = (piece: string, bytes = LARGE) => piece.repeat(bytes / Buffer.byteLength(piece));
const SERVER = 'server: https://127.0.0.1:1';
const withCluster = (fields: string, contexts = 1) =>
  `clusters:\n- name: c\n  cluster:\n    ${fields}\ncontexts:\n` +
  times(contexts, (i) => `- {name: a-rather-long-name-${i}, context: {cluster: c}}\n`).join('');
const withNote = (value: string) => `${withCluster(SERVER)}note: ${value}\n`;
const LINE = `${'QUJD'.repeat(16)}\n  `;

test.each<[string, () => string, string]>([
  ['lines in double quotes', () => withNote(`"${large(LINE)}"`), 'YAML tokens'],
  ['one escape', () => withNote(`"\\t${large('a')}"`), 'YAML tokens'],
  [
    'the most text in double quotes',
    () => withNote(`"\\t${'語'.repeat(1_990_000)}"`),
    '^1 contexts',
  ],
  ['lines in single quotes', () => withNote(`'${large(LINE)}'`), '^1 contexts'],
  ['quotes in single quotes', () => withNote(`'${large("a''")}'`), 'YAML tokens'],
  ['a block of short lines', () => withNote(`>\n${large(`  ${'é'.repeat(14)}\n`)}`), '^1 contexts'],
  ['carriage returns', () => large('a\r'), 'YAML tokens'],
  ['one address', () => withCluster(`${SERVER}/${large('é')}`), 'longer than 2048 characters'],
  [
    'a CA that many contexts share',
    () => withCluster(`${SERVER}\n    certificate-authority-data: ${large('/', 2e6)}`, 2000),
    'come to more than 48 MiB',
  ],
])('a large kubeconfig of %s is read or refused, with a small heap', async (_, text, outcome) => {
  expect(await read('kubeconfig', text())).toMatch(new RegExp(outcome));
});

test('a folder of large kubeconfigs is read with a small heap', async () => {
  const folder = folderWith({ config: withNote(`語${large('a')}`) });
  for (let copy = 1; copy < 9; copy++) symlinkSync('config', join(folder, `${copy}.yaml`));
  expect(await readPath('kubeconfig', folder)).toBe('9 contexts');
});

test('a configuration that is all faults, just within the limits, lists the first few', async () => {
  const entry = `{name: a, secret: a/b, service: a/b, dnsNames: [${'_,'.repeat(90)}]}`;
  const outcome = await read('configuration', `certificates: [&c ${entry}${', *c'.repeat(999)}]`);
  expect(outcome).toMatch(/is not a DNS name[^]*: and \d+ more$/);
});

test('a configuration of 2,000 certificates is read', async () => {
  const certificates = times(2000, (i) => ({
    name: `c${i}`,
    secret: `n${i}/tls`,
    service: `n${i}/hook`,
  }));
  expect(await read('configuration', stringify({ certificates }))).toBe('2000 certificates');
});

const BEGIN = '-----BEGIN CERTIFICATE-----\n';
const END = '-----END CERTIFICATE-----\n';

test.each([
  ['opening markers', filled(BEGIN), 'cut short'],
  ['dashes', filled('-'), 'holds no PEM certificate'],
  ['one open block', BEGIN + filled(' \n'), 'cut short'],
  ['empty blocks', filled(BEGIN + END), 'the limit is 2000'],
])('a mebibyte of %s is no caBundle and no source', async (_, text, cause) => {
  expect(await read('caBundle', text)).toBe('0 certificates');
  expect(await read('source', text)).toContain(cause);
});

test('a source may hold 2,000 certificates and no more, and a caBundle any number', async () => {
  expect(await read('source', ca.cert.repeat(2000))).toBe('2000 certificates');
  expect(await read('source', ca.cert.repeat(2001))).toContain('the limit is 2000');
  expect(await read('caBundle', ca.cert.repeat(2001))).toBe('2001 certificates');
});
