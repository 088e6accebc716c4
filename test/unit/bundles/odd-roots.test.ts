import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { toPem } from '../../../lib/pki/pem.js';
import { makeCa } from '../../support/pki.js';
import { temporaryFolder } from '../../support/programs/processes.js';
import { opensslBinary } from '../../support/programs/tools.js';
import { parse, refusal, usable, world } from './source-world.js';

const binary = await opensslBinary();
const folder = temporaryFolder();
afterAll(() => rmSync(folder, { recursive: true }));
const openssl = (args: string, input = '') =>
  execFileSync(binary, args.split(' '), { cwd: folder, input, encoding: 'utf8', stdio: 'pipe' });

const good = await makeCa();
const NEW_ROOT = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key';
const root = openssl(`${NEW_ROOT} -subj /CN=Odd`);
const negative = openssl(`${NEW_ROOT} -subj /CN=Negative -set_serial -5`);
const content = (inline: string) => world([{ inline }]).content();

test.each([
  ['a negative serial number', negative, /negative serial number.*CN=Negative \(line 1\)/],
  [
    'a negative serial number and trust settings',
    openssl('x509 -addtrust serverAuth', negative),
    /negative serial number/,
  ],
  [
    'a malformed extension',
    openssl(`${NEW_ROOT} -subj /CN=Bad -addext subjectAltName=DER:30038701ff`),
    /malformed field.*CN=Bad/,
  ],
])('a root with %s is left out and named, and the others go on', async (_, odd, warning) => {
  const { pem, warnings } = usable(await content(odd + good.cert));
  expect([pem, warnings]).toEqual([good.cert, [expect.stringMatching(warning)]]);
});

test('a bundle of such roots alone is not written, and says why', async () => {
  expect(refusal(await content(negative.repeat(6)))).toMatch(
    /BundleEmpty.*6 certificates with a negative serial.* and 2 more/,
  );
});

test.each([
  ['-trustout', true],
  ['-setalias odd', true],
  ['-addtrust serverAuth', true],
  ['-addtrust anyExtendedKeyUsage', true],
  ['-addreject emailProtection', true],
  ['-addtrust clientAuth -addtrust serverAuth -addreject codeSigning', true],
  ['-addreject serverAuth', false],
  ['-addreject anyExtendedKeyUsage', false],
  ['-addtrust emailProtection', false],
  ['-addtrust serverAuth -addreject serverAuth', false],
])('a root marked with %s is kept if OpenSSL trusts it for servers: %s', async (flags, kept) => {
  const marked = openssl(`x509 ${flags}`, root);
  expect(marked).toContain('BEGIN TRUSTED CERTIFICATE');
  writeFileSync(join(folder, 'marked'), marked);
  const verify = () => openssl('verify -purpose sslserver -trusted marked', root);
  if (kept) verify();
  else expect(verify).toThrow('rejected');

  const { pem, warnings } = usable(await content(good.cert + marked));
  expect(pem).toBe(usable(await content(good.cert + (kept ? root : ''))).pem);
  expect(warnings).toEqual(kept ? [] : [expect.stringMatching(/rule out servers.*CN=Odd/)]);
});

test('nothing that follows a certificate in a TRUSTED block is distributed', async () => {
  const key = readFileSync(join(folder, 'key'), 'utf8').replace(/-----.*-----/g, '');
  const block = Buffer.concat([parse(root).der, Buffer.from(key, 'base64')]);
  const { pem } = usable(await content(good.cert + toPem('TRUSTED CERTIFICATE', block)));
  expect(pem).toBe(good.cert);
});
