// OpenSSL 3 takes longer to load a private key than a sweep spends on all else about a certificate.
// The default kind of key has a fixed layout, so its public half can be worked out without that.

import { createECDH } from 'node:crypto';
import { digest } from '../util/values.js';

const CURVE = '06082a8648ce3d030107';
const ALGORITHM = `301306072a8648ce3d0201${CURVE}`;
const SCALAR = '0201010420([0-9a-f]{64})';
const POINT = 'a144034200(04[0-9a-f]{128})';
/** PKCS #8 and SEC 1, as both OpenSSL and Go write them. */
const LAYOUTS = [
  new RegExp(`^308187020100${ALGORITHM}046d306b${SCALAR}${POINT}$`),
  new RegExp(`^3077${SCALAR}a00a${CURVE}${POINT}$`),
];
export const PUBLIC_KEY_PREFIX = Buffer.from(`3059${ALGORITHM}034200`, 'hex');

const curve = createECDH('prime256v1');

/**
 * Whether a private key is the one that `keyId` names. Undefined for any other kind or layout of key.
 * As in Go, the secret scalar decides: the copy of the public point beside it is not believed.
 */
export function isP256KeyOf(der: Buffer, keyId: string): boolean | undefined {
  const hex = der.toString('hex');
  const [, scalar, stated] = LAYOUTS.map((layout) => layout.exec(hex)).find(Boolean) ?? [];
  if (!scalar) return undefined;
  try {
    curve.setPrivateKey(scalar, 'hex');
  } catch {
    return false;
  }
  const point = curve.getPublicKey();
  return (
    point.toString('hex') === stated && digest(Buffer.concat([PUBLIC_KEY_PREFIX, point])) === keyId
  );
}
