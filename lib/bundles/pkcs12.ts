import * as pkijs from 'pkijs';
import { createHash } from 'node:crypto';
import { BmpString, Null, ObjectIdentifier, OctetString } from 'asn1js';
import type { Bundle } from '../pki/bundle.js';
import type { Certificate } from '../pki/certificate.js';

const CERT_BAG = '1.2.840.113549.1.12.10.1.3';
const FRIENDLY_NAME = '1.2.840.113549.1.9.20';
/** Java passes over a certificate that has neither this attribute nor a private key. */
const TRUSTED_KEY_USAGE = '2.16.840.1.113894.746875.1.1';
const ANY_USAGE = '2.5.29.37.0';
const ITERATIONS = 2048;

/** A truststore. Certificates are public, so nothing is encrypted: the password only keys the MAC. */
export async function encodeTruststore(certificates: Bundle, password: string): Promise<Buffer> {
  const bags = new pkijs.SafeContents({ safeBags: certificates.map(toBag) });
  const safe = new pkijs.AuthenticatedSafe({ safeContents: [asData(bags.toSchema().toBER())] });
  const content = safe.toSchema().toBER();

  // The library would pick a random salt, and every run would then have something to write.
  const salt = new Uint8Array(createHash('sha256').update(new Uint8Array(content)).digest()).buffer;
  const mac = await pkijs.getCrypto(true).stampDataWithPassword({
    password: new TextEncoder().encode(password).buffer,
    hashAlgorithm: 'SHA-256',
    salt,
    iterationCount: ITERATIONS,
    contentToStamp: content,
  });
  const macData = new pkijs.MacData({
    mac: new pkijs.DigestInfo({
      digestAlgorithm: new pkijs.AlgorithmIdentifier({
        algorithmId: pkijs.id_sha256,
        algorithmParams: new Null(),
      }),
      digest: new OctetString({ valueHex: mac }),
    }),
    macSalt: new OctetString({ valueHex: salt }),
    iterations: ITERATIONS,
  });
  const store = new pkijs.PFX({ version: 3, authSafe: asData(content), macData });
  return Buffer.from(store.toSchema().toBER());
}

/** The alias is the fingerprint. Subjects repeat, and Java keeps one entry for each alias. */
function toBag({ der, fingerprint }: Certificate): pkijs.SafeBag {
  return new pkijs.SafeBag({
    bagId: CERT_BAG,
    bagValue: new pkijs.CertBag({
      certId: pkijs.id_CertBag_X509Certificate,
      certValue: new OctetString({ valueHex: new Uint8Array(der) }),
    }),
    // In the order that DER gives a set.
    bagAttributes: [
      new pkijs.Attribute({
        type: TRUSTED_KEY_USAGE,
        values: [new ObjectIdentifier({ value: ANY_USAGE })],
      }),
      new pkijs.Attribute({ type: FRIENDLY_NAME, values: [new BmpString({ value: fingerprint })] }),
    ],
  });
}

function asData(bytes: ArrayBuffer): pkijs.ContentInfo {
  return new pkijs.ContentInfo({
    contentType: pkijs.id_ContentType_Data,
    content: new OctetString({ valueHex: bytes }),
  });
}
