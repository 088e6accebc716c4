import type { Result } from '../../lib/job/result.js';
import { DAY, MINUTE } from '../../lib/util/time.js';

export const NOW = Date.UTC(2026, 5, 1, 9, 30);

export function resultOf(cluster: string, name: string, rest: Partial<Result> = {}): Result {
  const verdict = {
    state: 'Healthy',
    reason: 'Valid',
    message: 'Trusted by all 3 targets.',
  } as const;
  return { cluster, kind: 'Certificate', name, ...verdict, actions: [], ...daysLeft(71), ...rest };
}

export function daysLeft(days: number) {
  return { notBefore: NOW + (days - 90) * DAY, notAfter: NOW + days * DAY };
}

/** Made-up results, in no order. They are the ones in docs/status.png. */
export const SAMPLE: readonly Result[] = [
  resultOf('prod-eu-1', 'kueue'),
  resultOf('prod-us-1', 'knative', { ...daysLeft(89), step: 'Retire' }),
  resultOf('staging', 'volcano', daysLeft(48)),
  resultOf('prod-eu-1', 'keda', {
    ...daysLeft(29),
    state: 'Rotating',
    reason: 'AwaitingPropagation',
    message:
      'Every target trusts the new CA 7c1e09ab. The first reconcile after 2026-06-01T09:34:00Z issues from it.',
    step: 'Switch',
    resumeAt: NOW + 4 * MINUTE,
  }),
  resultOf('prod-us-1', 'ingress-nginx', {
    ...daysLeft(22),
    state: 'Due',
    reason: 'CARenewalDue',
    message: 'The CA expires at 2026-06-23T09:30:00Z. Run certrotor reconcile to renew it.',
    step: 'Stage',
  }),
  resultOf('edge-7', 'kueue', {
    ...daysLeft(40),
    state: 'Unreachable',
    reason: 'Timeout',
    message: 'edge-7.example.com did not answer within 10s',
  }),
  resultOf('prod-ap-2', 'gatekeeper', {
    ...daysLeft(-2),
    state: 'Broken',
    reason: 'Expired',
    message:
      'The certificate expired at 2026-05-30T09:30:00Z. It is only monitored: whatever manages it must reissue it.',
  }),
];
