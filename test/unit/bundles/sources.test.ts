import { randomUUID } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { readPem } from '../../../lib/bundles/read-pem.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { toPem } from '../../../lib/pki/pem.js';
import { fingerprints, makeCa } from '../../support/pki.js';
import { temporaryFolder } from '../../support/programs/processes.js';
import { parse, refusal, usable, world } from './source-world.js';

const folder = temporaryFolder();
afterAll(() => rmSync(folder, { recursive: true }));
const [one, two, three] = await Promise.all([makeCa(), makeCa(), makeCa()]);
const expired = await makeCa({ days: [-9, -1] });
const both = one.cert + two.cert;
const truststore = { target: { pkcs12: { key: 'p12' } } };

function file(content: string | Buffer) {
  const path = join(folder, randomUUID());
  writeFileSync(path, content);
  return { file: path };
}
const fromFile = (content: string | Buffer, options = {}) =>
  world([file(content)], options).content();

/** Distinct certificates, quickly: a bundle does not check signatures. */
function copies(pem: string, count: number) {
  return Array.from({ length: count }, (_, index) => {
    const der = Buffer.from(parse(pem).der);
    der.writeUInt16BE(index, der.length - 2);
    return toPem('CERTIFICATE', der);
  }).join('');
}

test('order and repetition change no byte, in the truststore either', async () => {
  const pems = [one.cert, two.cert, three.cert];
  const render = async (list: string[]) =>
    usable(
      await world(
        list.map((inline) => ({ inline })),
        truststore,
      ).content(),
    );
  const first = await render(pems);
  expect(fingerprints(first.pem)).toEqual(fingerprints(pems.join('')).sort());
  await fc.assert(
    fc.asyncProperty(fc.shuffledSubarray([...pems, ...pems], { minLength: 5 }), async (list) => {
      expect(await render(list)).toMatchObject({ pem: first.pem, pkcs12: first.pkcs12 });
    }),
    { seed: 1, numRuns: 8 },
  );
});

test.each([
  ['CRLF', both.replaceAll('\n', '\r\n')],
  ['a byte order mark on each part', `\ufeff${one.cert}\ufeff${two.cert}`],
  ['UTF-16', Buffer.from(`\ufeff${both}`, 'utf16le')],
  ['no newline between files', one.cert.trim() + two.cert.trim()],
  ['indentation', both.replace(/^/gm, '  ')],
  ['comments', `# Root\n=====\n${'0a'.repeat(32)}\n${one.cert}\n---\nsubject=CN=a\n${two.cert}`],
])('a file with %s reads as a clean one', async (_, saved) => {
  expect(usable(await fromFile(saved)).pem).toBe(usable(await fromFile(both)).pem);
});

const keyDer = Buffer.from(one.key.replace(/-----.*-----/g, ''), 'base64');
test.each([
  ['nothing', ' \n', 'SourceMissing'],
  ['DER', parse(one.cert).der, 'SourceCorrupt.*-inform der'],
  ['a lost first line', one.cert + two.cert.slice(28), 'SourceCorrupt'],
  ['a lost line', one.cert + two.cert.replace(/\n.*\n/, '\n'), 'SourceCorrupt.*cannot be parsed'],
  ['a stray character', both.replace('MII', 'MI!I'), 'SourceCorrupt.*line 1\\.'],
  ['another kind of block', one.cert + toPem('X509 CRL', Buffer.from('a')), 'SourceCorrupt'],
  [
    'two encodings',
    Buffer.concat([Buffer.from(one.cert), Buffer.from(two.cert, 'utf16le')]),
    'SourceCorrupt',
  ],
  ['a key', both + one.key, 'SourceHoldsKey'],
  ['half a key', both + one.key.slice(0, 99), 'SourceHoldsKey'],
  ['a key labelled as a certificate', toPem('CERTIFICATE', keyDer), 'SourceCorrupt'],
  [
    "a key in a certificate's block",
    toPem('CERTIFICATE', Buffer.concat([parse(one.cert).der, keyDer])),
    'SourceCorrupt',
  ],
  ['too many certificates', one.cert.repeat(2001), 'SourceTooLarge.*2001.*2000'],
])('a file with %s is refused, named and not quoted', async (_, saved, cause) => {
  const source = file(saved);
  const message = refusal(await world([{ inline: three.cert }, source]).content());
  expect(message).toMatch(new RegExp(cause));
  expect(message).toContain(source.file);
  expect(message.replace(source.file, '')).not.toMatch(/[A-Za-z\d+/]{24}/);
});

test('a text that is cut anywhere inside a block is refused', () => {
  for (let end = one.cert.length + 1; end < both.trimEnd().length; end += 1)
    expect(() => readPem(both.slice(0, end), 'It')).toThrow('cut short');
});

test('a missing file, object or key is named', async () => {
  expect(refusal(await world([{ file: join(folder, 'no') }]).content())).toMatch(
    /SourceMissing.*no such file/,
  );
  const { a, content } = world([{ secret: 'shop/roots', key: 'constructor' }]);
  expect(refusal(await content())).toContain('Secret/shop/roots does not exist');
  a.secret('roots', { other: one.cert });
  expect(refusal(await content())).toContain('has no key constructor');
});

test("a member's object is its own, as text or binary, and the hub's is read once", async () => {
  const { a, b, hub, content } = world([
    { configMap: 'shop/roots', key: 'k' },
    { secret: 'shop/roots', key: 'k', from: 'hub' },
  ]);
  const metadata = { namespace: 'shop', name: 'roots' };
  a.put('configmaps', { metadata, data: { k: one.cert } });
  const k = Buffer.from(`\ufeff${two.cert}`, 'utf16le').toString('base64');
  b.put('configmaps', { metadata, binaryData: { k } });
  hub.secret('roots', { k: three.cert, 'tls.key': three.key });
  const held = async (cluster: 'a' | 'b', fresh = false) =>
    fingerprints(usable(await content(cluster, fresh)).pem);

  expect(await held('a')).toEqual(fingerprints(one.cert + three.cert).sort());
  expect(await held('b')).toEqual(fingerprints(two.cert + three.cert).sort());
  expect(hub.reads).toBe(1);

  hub.secret('roots', { k: one.cert });
  expect(await held('a', true)).toEqual(fingerprints(one.cert));
});

test('only a failure of the whole destination rejects', async () => {
  const { a, hub, content } = world([
    { secret: 'shop/roots', key: 'k' },
    { secret: 'shop/roots', key: 'k', from: 'hub' },
  ]);
  a.secret('roots', { k: one.cert });
  hub.failure = new KubeError('Timeout', 'no answer');
  expect(refusal(await content())).toMatch(/^Unreachable SourceUnreachable.*hub.*no answer/);
  a.failure = new KubeError('Forbidden', 'not allowed');
  expect(refusal(await content())).toBe('Broken Forbidden: not allowed');
  a.failure = new KubeError('ConnectionFailed', 'refused');
  await expect(content()).rejects.toBe(a.failure);
});

test('every public root is there, and one content is rendered once', async () => {
  const { content } = world([{ publicRoots: true }], truststore);
  const [inA, inB] = [usable(await content('a')), usable(await content('b'))];
  expect(fingerprints(inA.pem)).toEqual(fingerprints(rootCertificates.join('\n')).sort());
  expect(inB.pkcs12).toBe(inA.pkcs12);
});

test('expired certificates go only on request, and never leave a bundle empty', async () => {
  const filter = { bundle: { filterExpired: true } };
  expect(usable(await fromFile(one.cert + expired.cert)).certificates).toHaveLength(2);
  expect(usable(await fromFile(one.cert + expired.cert, filter)).pem).toBe(one.cert);
  expect(refusal(await fromFile(expired.cert, filter))).toMatch(/BundleEmpty.*expired/);
});

test('a bundle past 1 MiB is refused with its size, and the truststore counts', async () => {
  const { cert } = await makeCa({ subject: `CN=${'a'.repeat(2000)}` });
  const most = Math.floor(2 ** 20 / cert.length);
  expect(usable(await fromFile(copies(cert, most))).certificates).toHaveLength(most);
  expect(refusal(await fromFile(copies(cert, most + 1)))).toContain(
    `BundleTooLarge: The bundle comes to ${(most + 1) * cert.length} bytes`,
  );
  expect(refusal(await fromFile(copies(cert, most), truststore))).toContain('with its truststore');
});

test('sources that together have too many certificates are refused, naming the largest', async () => {
  const large = file(copies(one.cert, 2000));
  const message = refusal(await world([{ inline: two.cert }, large]).content());
  expect(message).toContain(`2001 certificates, and the limit is 2000. The file ${large.file}`);
});
