// What the status of a certificate says of a CA that should be gone.

import type { ResultReason } from '../job/reasons.js';
import type { Result } from '../job/result.js';

/** With these it is not known what the Secret or the record holds. */
const BLIND: readonly ResultReason[] = [
  'DiscoveryIncomplete',
  'DiscoveryLimit',
  'Forbidden',
  'InternalError',
  'NotSettled',
  'RecordTooNew',
  'RecordUnreadable',
];

/** Nothing, for a certificate that is clear of it. Any other fault of its is for `status` to tell. */
export function asEvidence(result: Result, sought: string): Result[] {
  const { kind, state, reason, holdings } = result;
  if (kind !== 'Certificate' || state === 'Unreachable' || BLIND.includes(reason)) return [result];
  const present = (message: string): Result[] => [
    { ...result, state: 'Broken', reason: 'CAPresent', message, warnings: undefined },
  ];
  const role = holdings?.cas.find(({ fingerprint }) => fingerprint === sought)?.role;
  if (role === 'current' || holdings?.leaf?.chain.includes(sought))
    return present('Its leaf is from that CA. Run certrotor rotate --ca, and then retire.');
  if (role) return present('That CA is still among those that it trusts. Run certrotor retire.');
  return holdings?.leaf?.hasUnknownCa
    ? present('Its leaf may be from that CA: it is from none that is known here. Reconcile it.')
    : [];
}
