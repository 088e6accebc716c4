import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { decodeCertificate, readCertificates } from '../../../lib/pki/certificate.js';
import { isSignedBy } from '../../../lib/pki/chain.js';
import { makeCa, makeLeaf } from '../../support/pki.js';

const read = ({ cert }: { cert: string }) => readCertificates(cert)[0]!;
const pair = await makeCa();
const [ca, leaf] = [read(pair), read(await makeLeaf(pair, { names: ['hook.shop.svc'] }))];

test('a plain certificate verifies under its CA, and not under a namesake', async () => {
  expect(leaf.plain && ca.plain).toBeDefined();
  expect(isSignedBy(leaf, ca)).toBe(true);
  expect(isSignedBy(leaf, read(await makeCa()))).toBe(false);
});

test('RSA keys and names beyond ASCII are left to OpenSSL', async () => {
  for (const options of [{ encoding: 'pkcs1' }, { subject: 'CN=café' }] as const) {
    const other = await makeCa(options);
    expect(read(other).plain).toBeUndefined();
    expect(isSignedBy(read(await makeLeaf(other)), read(other))).toBe(true);
  }
});

test('with any one bit flipped, what passes as plain loads in OpenSSL and does not verify', () => {
  let passed = 0;
  for (let bit = 0; bit < leaf.der.length * 8; bit++) {
    const der = leaf.der.map((byte, at) => (at === bit >> 3 ? byte ^ (1 << (bit & 7)) : byte));
    const damaged = decodeCertificate(Buffer.from(der).toString('base64'));
    if (!damaged?.plain) continue;
    passed++;
    expect(() => new X509Certificate(der)).not.toThrow();
    expect(isSignedBy(damaged, ca)).toBe(false);
  }
  expect(passed).toBeGreaterThan(1000);
}, 60_000);
