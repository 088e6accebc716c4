import type { Certificate } from '../../../pki/certificate.js';
import { isOurs, issuedAt } from '../../../pki/spec.js';
import { DAY, type RenewBefore, roughly } from '../../../util/time.js';
import type { CertificateSpec, Lifetime } from '../../spec.js';
import type { Layout } from './layout.js';

/** cert-controller replaces a leaf or CA with this much left, and the caBundles with it. */
const CERT_CONTROLLER_LOOKAHEAD = 90 * DAY;
const CERT_CONTROLLER_MARGIN = 10 * DAY;
const SPREAD = 0.1;

/** How long before its end a certificate of that lifetime is due. */
export function lead(renewBefore: RenewBefore, lifetime: number): number {
  return 'fraction' in renewBefore ? renewBefore.fraction * lifetime : renewBefore.milliseconds;
}

export function sharesWithCertController(layout: Layout, spec: CertificateSpec): boolean {
  return layout.certController && !spec.takeOver;
}

/**
 * When a certificate is due. Our own come due up to a tenth earlier, by their fingerprint, so that
 * those made together drift apart.
 */
export function dueAt(
  certificate: Certificate,
  settings: Lifetime,
  certController: boolean,
): number {
  const lifetime = certificate.notAfter - issuedAt(certificate);
  const floor = certController
    ? Math.min(
        CERT_CONTROLLER_LOOKAHEAD + CERT_CONTROLLER_MARGIN,
        lead(settings.renewBefore, settings.duration),
      )
    : 0;
  const early = Math.max(lead(settings.renewBefore, lifetime), floor);
  const chance = isOurs(certificate)
    ? parseInt(certificate.fingerprint.slice(0, 4), 16) / 0x10000
    : 0;
  return (
    certificate.notAfter - early - chance * SPREAD * Math.max(0, Math.min(early, lifetime - early))
  );
}

/** The setting that would make a running cert-controller replace what we issue. */
export function clashWithCertController(spec: CertificateSpec): string | undefined {
  if (spec.issuer) return "it wants the CA's key in the Secret, which an issuer does not give";
  if (spec.ca.nameConstraints)
    return 'it wants its own name in the CA, which ca.nameConstraints forbids';
  if (spec.algorithm?.startsWith('ecdsa')) {
    return `it cannot read the CA key that algorithm ${spec.algorithm} gives`;
  }
  for (const [prefix, { duration, renewBefore }] of [
    ['', spec],
    ['ca.', spec.ca],
  ] as const) {
    const left = lead(renewBefore, duration);
    if (left <= CERT_CONTROLLER_LOOKAHEAD) {
      return `it replaces a certificate with 90d left, and ${prefix}duration and ${prefix}renewBefore renew with ${roughly(left)} left`;
    }
  }
  return undefined;
}
