import type { Renew } from '../clusters/settings.js';
import { type ReasonOf, REASONS } from '../job/reasons.js';
import type { Result } from '../job/result.js';
import { DAY, timestamp } from '../util/time.js';
import type { CurrentCredential, Validity } from './inspect.js';

const MAX_WARNING_PERIOD = 30 * DAY;
/** For a credential that nothing renews. infra/alerts/rules.yaml has the same figure. */
const NOTICE = 14 * DAY;

/**
 * When to renew, or Infinity. The margin is taken from the lifetime that was granted and is at most
 * half of it, so that a credential shorter than was asked for is not due on arrival. Nor does it
 * exceed what is asked for, or the next one would end before this one.
 */
export function dueAt({ issuedAt, expiresAt }: Validity, { renewBefore, duration }: Renew): number {
  if (expiresAt === undefined) return Infinity;
  const lifetime = Math.min(expiresAt - (issuedAt ?? -Infinity), duration);
  const margin =
    'fraction' in renewBefore ? lifetime * renewBefore.fraction : renewBefore.milliseconds;
  return expiresAt - Math.min(margin, lifetime / 2);
}

/** When to speak of a credential that another tool owns, and should have renewed by then. */
function warnAt({ issuedAt, expiresAt }: Validity): number {
  if (expiresAt === undefined) return Infinity;
  return expiresAt - Math.min((expiresAt - (issuedAt ?? -Infinity)) / 10, MAX_WARNING_PERIOD);
}

export type CredentialStatus = Pick<
  Result,
  'state' | 'reason' | 'message' | 'notBefore' | 'notAfter'
>;

export function verdict(
  reason: ReasonOf<'Credential'>,
  message: string,
  validity: Validity,
): CredentialStatus {
  const { issuedAt: notBefore, expiresAt: notAfter } = validity;
  return { state: REASONS[reason].state, reason, message, notBefore, notAfter };
}

export function awaitingRenewal(validity: Validity): CredentialStatus {
  return verdict('CredentialExpiring', 'The next reconcile renews it.', validity);
}

/** Undefined when it is time to renew, and that can be tried. */
export function statusUnlessDue(
  held: CurrentCredential,
  renew: Renew,
  now: number,
): CredentialStatus | undefined {
  const { expiresAt } = held;
  if (expiresAt === undefined) return verdict('CredentialValid', 'It names no expiry.', held);
  if (now >= expiresAt) return expired(expiresAt, 'Replace it by hand', held);
  const due = dueAt(held, renew);
  if (held.kind === 'unrenewable') {
    const message = `It expires at ${timestamp(expiresAt)} and cannot be renewed: ${held.why}.`;
    return verdict(now < due ? 'NotRenewable' : 'RenewalImpossible', message, held);
  }
  if (now >= due) return undefined;
  return verdict('CredentialValid', `It is renewed from ${timestamp(due)}.`, held);
}

/** For a credential that `owner` writes. Undefined while there is nothing to say. */
export function statusOfUnmanaged(
  validity: Validity,
  owner: string,
  now: number,
): CredentialStatus | undefined {
  const { expiresAt } = validity;
  if (expiresAt === undefined || now < warnAt(validity)) return undefined;
  const advice = `${owner} owns it, so renew it there`;
  if (now >= expiresAt) return expired(expiresAt, advice, validity);
  return verdict(
    'CredentialExpiring',
    `It expires at ${timestamp(expiresAt)}. ${advice}.`,
    validity,
  );
}

/** For a credential that neither certrotor nor an owner renews. Undefined while there is nothing to say. */
export function statusOfUnrenewed(
  credential: Validity & { readonly renews?: boolean },
  now: number,
): CredentialStatus | undefined {
  const { expiresAt = Infinity, renews } = credential;
  if (renews || expiresAt - now > NOTICE) return undefined;
  if (now >= expiresAt) return expired(expiresAt, 'Replace it by hand', credential);
  return verdict(
    'CredentialExpiring',
    `It expires at ${timestamp(expiresAt)}, and nothing renews it. Replace it, add \`renew: {}\` to its source under \`clusters\`, or make one that renews itself with \`certrotor enroll\`.`,
    credential,
  );
}

/** For `renew` on files that cannot be written, whether or not it is due. */
export function statusOfUnwritable(why: string, validity: Validity): CredentialStatus {
  return verdict(
    'RenewalImpossible',
    `A renewed credential could not be stored: ${why}. Use a \`secrets\` source, which \`certrotor enroll\` fills; or give certrotor a writable folder and files of its own; or remove \`renew\`.`,
    validity,
  );
}

function expired(at: number, advice: string, validity: Validity): CredentialStatus {
  return verdict('CredentialExpired', `It expired at ${timestamp(at)}. ${advice}.`, validity);
}
