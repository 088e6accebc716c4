import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { ca, folderWith } from '../kube/stand-in.js';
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
    ['unknown tags', '- !x\n'.repeat(120_000), 'is a YAML tag'],
    ['bad escapes', `"${'\\q'.repeat(490_000)}"`, 'not valid YAML'],
    ['too many escapes', `"${filled('\\q')}"`, 'more than 500000 YAML tokens'],
    ['one key over and over', 'a: 1\n'.repeat(50_000), 'given twice'],
  ])('is refused for %s', async (_, text, cause) => {
    const outcome = await read(kind, text);
    expect(outcome).toMatch(new RegExp(`/f:\\d+:.*${cause}`));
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

test('a server address of a million slashes is read', async () => {
  const text = `clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1${filled('/')}a'}}]
contexts: [{name: x, context: {cluster: c}}]`;
  expect(await read('kubeconfig', text)).toBe('1 contexts');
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
