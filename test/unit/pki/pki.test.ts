import { createPrivateKey, X509Certificate } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { bundlePem, effective, readBundle } from '../../../lib/pki/bundle.js';
import {
  decodeCertificate,
  KEY_USAGE,
  readCertificates,
  SERVER_AUTH,
} from '../../../lib/pki/certificate.js';
import { chainsTo } from '../../../lib/pki/chain.js';
import { issueCa, issueLeaf } from '../../../lib/pki/issue.js';
import { ALGORITHMS, keyTypeIn, PrivateKey } from '../../../lib/pki/key.js';
import { canonicalIp, covers, ipBytes, NO_NAMES, permits } from '../../../lib/pki/names.js';
import type { Template } from '../../../lib/pki/spec.js';
import { DAY, makeCa, makeLeaf } from '../../support/pki.js';

const now = Math.floor(Date.now() / 1000) * 1000;
const CA: Template = {
  subject: { commonName: 'ca' },
  names: NO_NAMES,
  keyType: 'ecdsa-p256',
  keyEncoding: 'pkcs8',
  keyUsage: KEY_USAGE.certSign,
  extendedKeyUsages: [],
  notBefore: now - DAY,
  notAfter: now + 36500 * DAY,
};
const LEAF: Template = {
  ...CA,
  subject: { commonName: 'x'.repeat(130) },
  names: {
    dns: ['a.example'],
    ip: ['127.0.0.1', '2001:db8::1', '::1'],
    uri: ['spiffe://a/b'],
    email: ['a@example.com'],
  },
  keyUsage: KEY_USAGE.digitalSignature,
  extendedKeyUsages: [SERVER_AUTH],
};

describe('issuing', () => {
  it.each([...ALGORITHMS, 'ecdsa-p521', 'ed25519'] as const)(
    'makes a %s pair that OpenSSL verifies',
    async (keyType) => {
      const ca = await issueCa({ ...CA, keyType, keyEncoding: 'traditional' });
      const { certificate, key } = await issueLeaf({ ...LEAF, keyType }, ca);
      const [leaf, root] = [
        new X509Certificate(certificate.der),
        new X509Certificate(ca.certificate.der),
      ];
      expect([root.ca, leaf.ca, leaf.checkIssued(root), leaf.verify(root.publicKey)]).toEqual([
        true,
        false,
        true,
        true,
      ]);
      expect(leaf.checkPrivateKey(createPrivateKey(key.reveal()))).toBe(true);
      expect([leaf.subject, leaf.checkIP('2001:db8::1'), Date.parse(leaf.validTo)]).toEqual([
        `CN=${'x'.repeat(64)}`,
        '2001:db8::1',
        LEAF.notAfter,
      ]);
      expect(certificate).toMatchObject({
        names: LEAF.names,
        notBefore: LEAF.notBefore,
        notAfter: LEAF.notAfter,
        keyUsage: LEAF.keyUsage,
      });
      expect(keyTypeIn(certificate)).toBe(keyType);
    },
  );

  it('refuses a key that is not the key of the CA', async () => {
    const [one, other] = [await issueCa(CA), await issueCa(CA)];
    await expect(issueLeaf(LEAF, { ...one, key: other.key })).rejects.toThrow('does not verify');
  });
});

describe("the API server's rules", () => {
  const verifies = (chain: string, roots: string) =>
    chainsTo(readCertificates(chain), readCertificates(roots), Date.now());

  it('go by the signature, not the name', async () => {
    const [ca, namesake] = [await makeCa(), await makeCa()];
    const { cert } = await makeLeaf(ca);
    expect([verifies(cert, namesake.cert), verifies(cert, namesake.cert + ca.cert)]).toEqual([
      false,
      true,
    ]);
  });

  it('let a leaf share the subject of its CA', async () => {
    const ca = await makeCa({ subject: 'CN=same' });
    expect(verifies((await makeLeaf(ca, { subject: 'CN=same' })).cert, ca.cert)).toBe(true);
  });

  it('want the issuer name byte for byte', async () => {
    const ca = await makeCa({ subject: 'CN=shop' });
    const otherCase = await makeCa({ subject: 'CN=SHOP' });
    const { cert } = await makeLeaf({ cert: otherCase.cert, key: ca.key });
    expect(new X509Certificate(cert).verify(new X509Certificate(ca.cert).publicKey)).toBe(true);
    expect(verifies(cert, ca.cert)).toBe(false);
  });

  it('refuse an expired CA, and a signer that is no CA', async () => {
    const expired = await makeCa({ days: [-9, -1] });
    const leaf = await makeLeaf(await makeCa(), { subject: 'CN=leaf' });
    expect(verifies((await makeLeaf(expired)).cert, expired.cert)).toBe(false);
    expect(verifies((await makeLeaf(leaf)).cert, leaf.cert)).toBe(false);
  });

  it('match a wildcard to one label, and never the common name', () => {
    const names = { ...NO_NAMES, dns: ['*.Shop.svc'], ip: ['::1'] };
    const hosts = ['hook.shop.svc', 'a.hook.shop.svc', 'shop.svc', '0:0:0:0:0:0:0:1'];
    expect(hosts.map((host) => covers(names, host))).toEqual([true, false, false, true]);
  });

  it('hold every name to the constraints of a CA', () => {
    const constraints = {
      permitted: {
        ...NO_NAMES,
        dns: ['shop.svc'],
        ip: [Buffer.from([127, 0, 0, 0, 255, 0, 0, 0])],
      },
      excluded: { ...NO_NAMES, dns: ['.admin.shop.svc'], ip: [] },
    };
    const allowed = (dns: string[], ip: string[] = []) =>
      permits(constraints, { names: { ...NO_NAMES, dns, ip } });
    expect([
      allowed(['shop.svc', 'admin.shop.svc'], ['127.0.0.9']),
      allowed(['myshop.svc']),
      allowed(['a.admin.shop.svc']),
      allowed([], ['::1']),
    ]).toEqual([true, false, false, false]);
  });
});

describe('reading PEM', () => {
  it('finds the same certificates through CRLF and text around them', async () => {
    const pem = (await makeCa()).cert + (await makeCa()).cert;
    expect(
      bundlePem(effective(readBundle(`Bag Attributes\n${pem}# end`.replaceAll('\n', '\r\n')))),
    ).toBe(pem);
  });

  it('knows that Go misses a block that does not start a line', async () => {
    const { cert } = await makeCa();
    for (const text of [`\ufeff${cert}`, cert.trim() + cert]) {
      expect(readBundle(text).certificates).not.toEqual([]);
      expect(effective(readBundle(text))).toEqual([]);
    }
  });

  it('reads PKCS #8 bytes under an RSA label', async () => {
    const ca = await makeCa({ encoding: 'pkcs1' });
    const pkcs8 = createPrivateKey(ca.key).export({ type: 'pkcs8', format: 'pem' }).toString();
    expect(
      new PrivateKey(pkcs8.replaceAll('PRIVATE', 'RSA PRIVATE')).matches(
        readCertificates(ca.cert)[0]!,
      ),
    ).toBe(true);
  });

  it('never throws on a damaged certificate or key, and never trusts a changed one', async () => {
    const ca = await issueCa(CA);
    const { certificate, key } = await issueLeaf(LEAF, ca);
    const signedPart = certificate.der.length - 90;
    fc.assert(
      fc.property(fc.nat(signedPart), fc.integer({ min: 1, max: 255 }), (at, flip) => {
        const der = Buffer.from(certificate.der);
        der[at]! ^= flip;
        const damaged = decodeCertificate(der.toString('base64'));
        expect(damaged !== undefined && chainsTo([damaged], [ca.certificate], now)).toBe(false);
        expect(new PrivateKey(key.reveal().slice(0, at % 200)).matches(certificate)).toBe(false);
      }),
      { seed: 1, numRuns: 1000 },
    );
  });

  it('gives an address the same bytes however it is written', () => {
    fc.assert(
      fc.property(
        fc.ipV6().filter((ip) => !canonicalIp(ip).includes('.')),
        (ip) => {
          expect(ipBytes(ip)).toHaveLength(16);
          expect(ipBytes(canonicalIp(ip))).toEqual(ipBytes(ip));
        },
      ),
      { seed: 1 },
    );
  });
});
