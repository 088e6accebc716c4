// A CA whose key is in AWS KMS. certrotor makes the certificate, and KMS signs it.

import { sourcePermissions } from '../../bundles/job.js';
import { stateOfCa, unusable } from '../../certificates/ca-issuer.js';
import type { Issuer } from '../../certificates/issuer.js';
import type { Run } from '../../job/run.js';
import type { Bundle } from '../../pki/bundle.js';
import { isInDate } from '../../pki/certificate.js';
import { digest } from '../../util/values.js';
import { caSource, readCaSource } from '../ca.js';
import { IssuerError } from '../pacer.js';
import { remoteIssuer, type Signing } from '../remote.js';
import type { KmsKey } from './key.js';
import type { KmsSettings } from './settings.js';

const SOURCE = 'issuer.awsKms.certificate';

export function awsKmsIssuer(settings: KmsSettings): Issuer {
  const { key, certificate } = settings;
  return {
    ...remoteIssuer('issuer.awsKms', settings, (run) => open(settings, run)),
    files: certificate.type === 'file' ? [certificate.path] : [],
    kmsKeyId: key.keyId,
    hubPermissions: () => sourcePermissions(caSource(SOURCE, certificate), 'hub'),
  };
}

async function open(settings: KmsSettings, run: Run): Promise<Signing> {
  const { config, clock } = run.sweep.fleet;
  const given = await readCaSource(caSource(SOURCE, settings.certificate), run);
  if (typeof given === 'string') throw new IssuerError('refused', given);
  // The AWS SDK is slow to load, so only a configuration with this issuer pays for it.
  const { openKey } = await import('./key.js');
  const key = await openKey(settings.key, config.requestTimeout, clock, run.sweep.signal);
  const [own] = certificatesOfKey(key, given, clock.now());

  return {
    state: own
      ? stateOfCa(own, given, SOURCE, clock.now())
      : unusable(
          `${SOURCE} has no certificate for the key ${settings.key.keyId}; certrotor kms-ca makes one`,
        ),
    async sign(order, { certificate: ca, above }, signal) {
      const { issueRemotely } = await import('../../pki/remote.js');
      const publicKey = order.key.publicKey();
      const leaf = await issueRemotely(order.template, key.until(signal), { publicKey, ca });
      return [leaf, ca, ...above];
    },
  };
}

/** The best first: a key that was certified again has several. */
function certificatesOfKey({ publicKey }: KmsKey, all: Bundle, now: number): Bundle {
  const id = digest(publicKey.export({ format: 'der', type: 'spki' }));
  return all
    .filter(({ keyId }) => keyId === id)
    .toSorted(
      (a, b) => Number(isInDate(b, now)) - Number(isInDate(a, now)) || b.notAfter - a.notAfter,
    );
}
