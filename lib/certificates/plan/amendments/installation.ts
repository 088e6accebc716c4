// A Secret that is made before its product is installed, or again after it was removed, is in the
// way of the installer, which wants to make its own.

import { listOf } from '../../../util/words.js';
import type { Judgement } from '../checks/judgement.js';
import { hasService, namesOf } from '../facts/callers.js';
import { type Amendment, secretObject, type Situation } from '../situation.js';
import { RECORD_SUFFIX } from '../../spec.js';

/** A CRD outlives its product, so a caller counts only while its Service may be there. */
export function isCalled(situation: Situation): boolean {
  return situation.callers.some((caller) => hasService(situation, caller));
}

/** Undefined when it is not known. */
function servicesAreGone({ snapshot, spec }: Situation): boolean | undefined {
  return snapshot.missingServices && snapshot.missingServices.length === spec.services.length;
}

/** Whether the product is to be left as it is until it is installed. */
export function isAbsent(situation: Situation): boolean {
  const { snapshot, record, spec } = situation;
  // A Service that asks is there, and its pods may register their webhook only once they run.
  if (spec.awaitInstall === false || spec.found === 'annotation') return false;
  const gone = servicesAreGone(situation);
  if (isCalled(situation) || (snapshot.blindSpots.length > 0 && !gone)) return false;
  const wasRemoved = !snapshot.secret && record.leaf !== undefined && !record.ahead;
  return wasRemoved || (spec.awaitInstall === true && gone !== false);
}

/** Whether it is the Secret that an install hook makes for pods that are still to come. */
export function isAhead({ record, spec, callers }: Situation): boolean {
  if (spec.found === 'object') return callers.length === 0;
  return record.ahead === true && !spec.awaitInstall;
}

export function noteAhead(situation: Situation): Amendment | undefined {
  const { record, snapshot, leaf, spec } = situation;
  const called = isCalled(situation);
  if (!leaf.certificate && !called && (!snapshot.record || spec.awaitInstall === false))
    return { record: { ...record, ahead: true } };
  if (!record.ahead || !called) return undefined;
  return {
    record: { ...record, ahead: undefined },
    note: { reason: 'RecordUpdated', message: 'the product is now installed' },
  };
}

/** The verdict on a certificate that nothing calls, or whose Service is gone. */
export function uncalled(situation: Situation): Judgement {
  const { callers, snapshot, record, spec } = situation;
  const services = listOf(spec.services.map(({ namespace, name }) => `${namespace}/${name}`));
  const failing = callers.filter(({ object }) => !object.startsWith('CustomResourceDefinition/'));
  if (failing.length > 0) {
    const message = `${namesOf(failing)} calls the Service ${services}, which does not exist. Install the product, or remove what is left of it.`;
    return { state: 'Broken', reason: 'ServiceMissing', message };
  }
  const hint =
    snapshot.nearby.length > 0
      ? ` Other Services are called there: ${listOf(snapshot.nearby)}.`
      : '';
  if (!isAbsent(situation) && !servicesAreGone(situation)) {
    const message = `The certificate is kept valid, but no webhook, CRD, APIService or Provider calls ${services}.${hint}`;
    return { state: 'Skipped', reason: 'NoTargets', message };
  }
  const cause = servicesAreGone(situation)
    ? `The Service ${services} does not exist`
    : `Nothing calls the Service ${services}`;
  const wayBack =
    !snapshot.secret && record.leaf
      ? ` ${secretObject(spec)} is not made again before the product is back, unless you delete ${secretObject(spec)}${RECORD_SUFFIX}.`
      : '';
  return { state: 'Skipped', reason: 'NotInstalled', message: `${cause}.${hint}${wayBack}` };
}
