import type { Result } from '../../lib/job/result.js';
import { DAY } from '../../lib/util/time.js';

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
