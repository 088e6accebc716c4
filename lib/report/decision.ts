import type { Result } from './result.js';

/** What this very reconcile decided of a signing request, as against what it found decided. */
export function decisionIn({ kind, actions }: Result): 'approved' | 'denied' | undefined {
  if (kind !== 'CertificateSigningRequest') return undefined;
  const reasons = actions.map(({ reason }) => reason);
  if (reasons.includes('AutoApproved')) return 'approved';
  return reasons.includes('AutoDenied') ? 'denied' : undefined;
}
