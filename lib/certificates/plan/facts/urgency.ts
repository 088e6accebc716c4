// Which rotations can wait for their turn in a rollout.

import { expiryOf } from '../../../pki/chain.js';
import { issuedAt } from '../../../pki/spec.js';
import { DAY } from '../../../util/time.js';
import { secretObject, type Situation } from '../situation.js';
import { findConflict } from './conflict.js';
import { hostsToAdd, type Need, needForCa, needForLeaf } from './needs.js';
import { departure } from './request.js';

const LAST_DAYS = 2 * DAY;
const LAST_SHARE = 0.1;
const DELAYS_NEEDED = 3;

export function urgentAt({ leaf, record, spec }: Situation): number {
  const { certificate, path } = leaf;
  if (!leaf.works || !certificate || !path || record.requested) return -Infinity;
  const lifetime = certificate.notAfter - issuedAt(certificate);
  const margin = Math.max(
    Math.min(LAST_DAYS, lifetime * LAST_SHARE),
    DELAYS_NEEDED * spec.propagationDelay,
  );
  return expiryOf(path) - margin;
}

export function isUrgent(situation: Situation): boolean {
  return situation.now > urgentAt(situation);
}

/** The need that this run leaves for later. */
export function deferred(situation: Situation): Need | undefined {
  return situation.deferring ? deferrableNeed(situation) : undefined;
}

/** A rotation that has been started is always finished. */
export function deferrableNeed(situation: Situation): Need | undefined {
  if (
    (situation.record.staged ?? situation.record.order) ||
    situation.spec.mode === 'monitor' ||
    isUrgent(situation) ||
    hostsToAdd(situation).length > 0 ||
    // Whoever changed the request is waiting for it, as Helm does.
    departure(situation) !== undefined
  )
    return undefined;
  return needForCa(situation) ?? needForLeaf(situation);
}

/** Someone keeps putting the old leaf back, so a new one is pointless until that is about to run out. */
export function isFutile(situation: Situation): boolean {
  const { record, spec, now } = situation;
  return findConflict(record.writes, now)?.object === secretObject(spec) && !isUrgent(situation);
}
