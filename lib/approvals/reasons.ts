import type { KubeErrorCode } from '../kube/errors.js';

/** Why a rule does not approve a request, in the order of the checks. */
export const REFUSALS = [
  'RequesterNotAllowed',
  'RequestTooLarge',
  'RequestMalformed',
  'RequestSignatureInvalid',
  'MastersRequested',
  'CaRequested',
  'RequestAmbiguous',
  'RequestKeyWeak',
  'ExtensionNotAllowed',
  'CommonNameNotAllowed',
  'OrganizationNotAllowed',
  'SubjectNotAllowed',
  'UsageNotAllowed',
  'DurationNotAllowed',
  'SanNotAllowed',
  'NodeNotFound',
  'SanNotOnNode',
  'AccessReviewRefused',
] as const;

export interface Refusal {
  readonly reason: (typeof REFUSALS)[number];
  readonly message: string;
}

export type ApprovalReason =
  | Refusal['reason']
  | 'AutoApproved'
  | 'AutoDenied'
  | 'AwaitingApproval'
  | 'AwaitingDenial'
  | 'RequestChanged'
  | 'RequestsDeferred'
  | 'MoreRequests'
  | 'InternalError'
  | KubeErrorCode;

const LONGEST_QUOTE = 100;

/** A requester's text: short, on one line, and with nothing that can pass for something else. */
export function quote(text: string): string {
  const short = text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}...` : text;
  return JSON.stringify(short).replace(
    /[^ -~]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
