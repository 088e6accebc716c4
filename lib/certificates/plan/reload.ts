// Reload: servers that read their files once are rolled for each new leaf. The record says that a
// roll is owed, and the pod template which leaf it was for, so a crash neither loses nor repeats one.

import { effective, holds } from '../../pki/bundle.js';
import { shortId } from '../../pki/certificate.js';
import { chainsTo } from '../../pki/chain.js';
import { trust } from '../record/record.js';
import type { Amender, Amendment, Situation } from './situation.js';
import type { Step } from './step.js';

/** The workloads that have yet to be rolled for the leaf in the Secret. */
export function awaitingRestart({ record, snapshot, leaf }: Situation): string[] {
  if (!record.restartOwed || !leaf.works) return [];
  return (snapshot.workloads ?? [])
    .filter(({ rolledFor }) => rolledFor !== leaf.certificate?.fingerprint)
    .map(({ object }) => object);
}

function closeRestart(situation: Situation): Amendment | undefined {
  const { record, snapshot, leaf } = situation;
  if (
    !record.restartOwed ||
    !snapshot.workloads ||
    !leaf.works ||
    awaitingRestart(situation).length > 0
  )
    return undefined;
  return {
    record: { ...record, restartOwed: undefined },
    note: { reason: 'RecordUpdated', message: 'no restart is owed' },
  };
}

/** A pod that still has the old leaf works. It is only rolled once the new one is sure to. */
export function restart(situation: Situation): Step | undefined {
  const { record, snapshot, contents, journal, leaf, now } = situation;
  const objects = awaitingRestart(situation).filter(
    (object) => !journal.restartFailures.has(object),
  );
  if (objects.length === 0 || !leaf.certificate) return undefined;
  // An unlisted caller that trusts none of our CAs fails already.
  const working = snapshot.unlisted.filter(({ bundle }) =>
    trust(record).some((ca) => holds(effective(bundle), ca)),
  );
  const trusted = [...snapshot.targets, ...working].every(({ bundle }) =>
    chainsTo(contents.chain, effective(bundle), now),
  );
  if (!trusted) return undefined;
  return {
    kind: 'restart',
    reason: 'Restarted',
    message: `roll the pods for certificate ${shortId(leaf.certificate)}`,
    objects,
    fingerprint: leaf.certificate.fingerprint,
  };
}

export const reload: readonly Amender[] = [closeRestart];
