import type { Renew } from '../clusters/settings.js';
import type { Result, State } from '../job/result.js';
import { timestamp } from '../util/time.js';
import { dueAt, noticeAt } from './due.js';
import type { Held, Term } from './held.js';

/** Stable codes. docs/credentials.md explains each. */
export const CREDENTIAL_REASONS = {
  CredentialValid: 'Healthy',
  CredentialRenewed: 'Healthy',
  CredentialExpiring: 'Due',
  RenewalPending: 'Due',
  RenewalNotLonger: 'Due',
  NotRenewable: 'Skipped',
  RenewalImpossible: 'Broken',
  RenewalDenied: 'Broken',
  RenewalUnproven: 'Broken',
  RenewalFailed: 'Broken',
  CredentialExpired: 'Broken',
} as const satisfies Record<string, State>;
type Reason = keyof typeof CREDENTIAL_REASONS;

export type CredentialStatus = Pick<
  Result,
  'state' | 'reason' | 'message' | 'notBefore' | 'notAfter'
>;

export function verdict(reason: Reason, message: string, term: Term): CredentialStatus {
  const { issuedAt: notBefore, expiresAt: notAfter } = term;
  return { state: CREDENTIAL_REASONS[reason], reason, message, notBefore, notAfter };
}

/** Ends a renewal, and leaves the present credential in use. */
export class Setback extends Error {
  override readonly name = 'Setback';

  constructor(
    readonly reason: Reason,
    message: string,
  ) {
    super(message);
  }
}

/** Undefined when it is time to renew, and that can be tried. */
export function judge(held: Held, renew: Renew, now: number): CredentialStatus | undefined {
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
export function judgeForeign(term: Term, owner: string, now: number): CredentialStatus | undefined {
  const { expiresAt } = term;
  if (expiresAt === undefined || now < noticeAt(term)) return undefined;
  const advice = `${owner} owns it, so renew it there`;
  if (now >= expiresAt) return expired(expiresAt, advice, term);
  return verdict('CredentialExpiring', `It expires at ${timestamp(expiresAt)}. ${advice}.`, term);
}

function expired(at: number, advice: string, term: Term): CredentialStatus {
  return verdict('CredentialExpired', `It expired at ${timestamp(at)}. ${advice}.`, term);
}
