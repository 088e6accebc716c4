import { createPrivateKey, X509Certificate } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { readCertificates } from '../../../lib/pki/certificate.js';
import { PrivateKey } from '../../../lib/pki/key.js';
import { isP256KeyOf } from '../../../lib/pki/p256.js';
import { toPem } from '../../../lib/pki/pem.js';
import { makeCa } from '../../support/pki.js';

describe.each(['pkcs8', 'sec1'] as const)('a P-256 key in %s', async (encoding) => {
  const [own, other] = [await makeCa({ encoding }), await makeCa({ encoding })];
  const certificate = readCertificates(own.cert)[0]!;
  const der = createPrivateKey(own.key).export({ format: 'der', type: encoding });

  test('is matched to its certificate, and to no other, without being loaded', () => {
    expect(isP256KeyOf(der, certificate.keyId)).toBe(true);
    expect(isP256KeyOf(der, readCertificates(other.cert)[0]!.keyId)).toBe(false);
  });

  test('with any one byte damaged matches only where OpenSSL says so too', () => {
    for (let at = 0; at < der.length; at++) {
      const key = Buffer.from(der.map((byte, index) => (index === at ? byte ^ 1 : byte)));
      expect(isP256KeyOf(key, certificate.keyId)).not.toBe(true);
      if (!new PrivateKey(toPem('PRIVATE KEY', key)).matches(certificate)) continue;
      const loaded = createPrivateKey({ key, format: 'der', type: encoding });
      expect(new X509Certificate(own.cert).checkPrivateKey(loaded)).toBe(true);
    }
  });

  test.each([0x00, 0x11, 0xff])('does not match once its scalar is filled with %i', (byte) => {
    const { d = '' } = createPrivateKey(own.key).export({ format: 'jwk' });
    const at = der.indexOf(Buffer.from(d, 'base64url'));
    const damaged = Buffer.from(der).fill(byte, at, at + 32);
    expect(new PrivateKey(toPem('PRIVATE KEY', damaged)).matches(certificate)).toBe(false);
  });
});
