// A Secret that is made before its product is installed, or again after it was removed, is in the
// way of the installer, which wants to make its own.

import { hasService } from './callers.js';
import type { Situation } from '../situation.js';

/** A CRD outlives its product, so a caller counts only while its Service may be there. */
export function isCalled(situation: Situation): boolean {
  return situation.callers.some((caller) => hasService(situation, caller));
}

/** Undefined when it is not known. */
export function servicesAreGone({ snapshot, spec }: Situation): boolean | undefined {
  return snapshot.missingServices && snapshot.missingServices.length === spec.services.length;
}

/** Whether the product is to be left as it is until it is installed. */
export function isAbsent(situation: Situation): boolean {
  const { snapshot, record, spec } = situation;
  // A Service that asks is there, and its pods may register their webhook only once they run.
  if (spec.createSecret !== 'whenInstalled') return false;
  const gone = servicesAreGone(situation);
  if (isCalled(situation) || (snapshot.blindSpots.length > 0 && !gone)) return false;
  const wasRemoved = !snapshot.secret && record.leaf !== undefined && !record.createdBeforeInstall;
  return wasRemoved || gone !== false;
}

/** Whether it is the Secret that an install hook makes for pods that are still to come. */
export function isCreatedBeforeInstall({ record, spec, callers }: Situation): boolean {
  if (spec.purpose !== 'server') return callers.length === 0;
  return record.createdBeforeInstall === true && spec.createSecret === 'always';
}
