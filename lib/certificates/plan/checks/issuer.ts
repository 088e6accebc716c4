import { MINUTE, SECOND, timestamp } from '../../../util/time.js';
import { endsWithIssuer, isDue } from '../facts/needs.js';
import { flawIn } from '../facts/order.js';
import { type Check, sentence } from './judgement.js';

const POLL = { least: SECOND, most: 5 * MINUTE };
const AGAIN = 'It is asked for again once the request is gone, or after certrotor rotate.';

export const awaitingSigner: Check = (situation) => {
  const {
    record: { order },
    snapshot: { request },
    leaf,
    now,
  } = situation;
  if (!order || order.chain || !request) return undefined;
  const name = `CertificateSigningRequest ${request.name}`;
  if (request.refusal) {
    const { type, cause } = request.refusal;
    const message = `${name} ${type === 'Denied' ? 'was denied' : 'failed'} (${cause}). ${AGAIN}`;
    return {
      state: 'Broken',
      reason: type === 'Denied' ? 'RequestDenied' : 'RequestFailed',
      message,
    };
  }
  const flaw = request.chain && flawIn(situation, order, request.chain);
  if (flaw)
    return {
      state: 'Broken',
      reason: 'BadCertificateIssued',
      message: `The certificate from ${name} is not used: ${flaw}. ${AGAIN}`,
    };

  const waits = request.approved
    ? 'is approved, and waits for its signer'
    : `waits for approval: kubectl certificate approve ${request.name}`;
  const failing = leaf.certificate && !leaf.works ? leaf.fault : undefined;
  return {
    state: failing ? 'Broken' : 'Rotating',
    reason: 'AwaitingSignature',
    message: `${failing ? `${sentence(failing.message)} ` : ''}${name} ${waits}`,
    // The longer it has taken, the less often we look.
    resumeAt: now + Math.min(Math.max(now - order.placedAt, POLL.least), POLL.most),
  };
};

export const issuerExpiring: Check = (situation) => {
  const { certificate } = situation.leaf;
  if (situation.issuer?.isRenewed) return undefined;
  if (!certificate || !endsWithIssuer(situation) || !isDue(situation, certificate, 'leaf'))
    return undefined;
  const message = `The issuer's CA expires at ${timestamp(certificate.notAfter)}, and no certificate can outlast it. Renew that CA.`;
  return { state: 'Due', reason: 'IssuerExpiring', message };
};
