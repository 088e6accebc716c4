import { createPrivateKey } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { readCertificates } from '../../../lib/pki/certificate.js';
import { PrivateKey } from '../../../lib/pki/key.js';
import { toPem } from '../../../lib/pki/pem.js';
import { makeCa } from '../../support/pki.js';

describe.each(['pkcs8', 'sec1'] as const)('a P-256 key in %s', async (encoding) => {
  const [own, other] = [await makeCa({ encoding }), await makeCa({ encoding })];
  const certificate = readCertificates(own.cert)[0]!;
  const der = createPrivateKey(own.key).export({ format: 'der', type: encoding });

  test('matches its certificate, and no other', () => {
    expect(new PrivateKey(own.key).matches(certificate)).toBe(true);
    expect(new PrivateKey(other.key).matches(certificate)).toBe(false);
  });

  test.each([0x00, 0x11, 0xff])('does not match once its scalar is filled with %i', (byte) => {
    const { d = '' } = createPrivateKey(own.key).export({ format: 'jwk' });
    const at = der.indexOf(Buffer.from(d, 'base64url'));
    const damaged = Buffer.from(der).fill(byte, at, at + 32);
    expect(new PrivateKey(toPem('PRIVATE KEY', damaged)).matches(certificate)).toBe(false);
  });
});
