import { randomBytes } from 'node:crypto';
import { bundlePem } from '../../pki/bundle.js';
import { KEY_USAGE } from '../../pki/certificate.js';
import { requestPem } from '../../pki/issue.js';
import { keyTypeOf } from '../../pki/key.js';
import { NO_NAMES } from '../../pki/names.js';
import { issueRemotely, requestRemotely } from '../../pki/remote.js';
import { BACKDATE, type SubjectName, type Template } from '../../pki/spec.js';
import { type Clock, SECOND } from '../../util/time.js';
import { openKey } from './key.js';
import type { KmsKeyName } from './settings.js';

const TIMEOUT = 15 * SECOND;

export interface KmsCaOrder {
  readonly key: KmsKeyName;
  readonly subject: SubjectName;
  readonly duration: number;
  /** Make a request for another CA to sign, in place of a root. */
  readonly request: boolean;
}

/** In PEM. Rejects with an `IssuerError`. */
export async function makeKmsCa(
  order: KmsCaOrder,
  clock: Clock,
  signal: AbortSignal,
): Promise<string> {
  const key = (await openKey(order.key, TIMEOUT, clock, signal)).until(signal);
  const template: Template = {
    subject: order.subject,
    names: NO_NAMES,
    // Without certrotor's mark, or a certificate's own CA would later take this one's name.
    serial: Buffer.concat([Buffer.of(1), randomBytes(16)]),
    keyType: keyTypeOf(key.publicKey),
    keyEncoding: 'pkcs8',
    keyUsage: KEY_USAGE.digitalSignature | KEY_USAGE.certSign,
    extendedKeyUsages: [],
    notBefore: clock.now() - BACKDATE,
    notAfter: clock.now() + order.duration,
  };
  if (order.request) return requestPem(await requestRemotely(template, key));
  return bundlePem([await issueRemotely(template, key)]);
}
