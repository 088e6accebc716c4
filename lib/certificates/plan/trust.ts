// The steps that carry trust to the targets.

import type { ActionReason, Finding } from '../../job/reasons.js';
import { effective, holds, sameSet, union, without } from '../../pki/bundle.js';
import { digest } from '../../util/values.js';
import {
  describeCas,
  desired,
  fitting,
  isConceded,
  knownTrust,
  stillAlive,
} from './facts/bundles.js';
import { markOf, predatesStaging } from './facts/marks.js';
import { pinning } from './facts/ownership.js';
import { trust, writtenBy } from '../record/record.js';
import type { Situation } from './situation.js';
import type { Caller } from './snapshot.js';
import type { BundleUpdate, Step, TargetsStep } from './step.js';

function writable(situation: Situation): Caller[] {
  const { snapshot, journal } = situation;
  const pins = pinning(situation);
  return snapshot.targets.filter(
    (target) => !journal.refusals.has(target.object) && !pins.includes(target),
  );
}

function sharers({ snapshot }: Situation, { object }: Caller): number {
  return snapshot.targets.filter((target) => target.object === object).length;
}

function targetsStep(
  situation: Situation,
  updates: readonly BundleUpdate[],
  finding: Finding<ActionReason>,
  undone: boolean,
): TargetsStep | undefined {
  const first = updates[0]?.caller;
  if (!first) return undefined;
  const found = digest(
    [
      finding.reason,
      ...updates.flatMap(({ caller }) => [caller.object, caller.bundle.text]),
    ].join(),
  );
  const write = {
    at: situation.now,
    object: first.object,
    ...writtenBy(first.writer),
    found,
    undone,
  };
  const changes = updates.map(({ caller, bundle }) => ({ found: caller.bundle, wanted: bundle }));
  if (isConceded(situation, write, changes)) return undefined;
  return { kind: 'targets', ...finding, updates, write, mark: markOf(situation.record) };
}

/** The targets that lack trust which is already known. */
export function damaged(situation: Situation): Caller[] {
  const { known } = knownTrust(situation);
  return writable(situation).filter((target) => {
    const needed = fitting(situation, target.bundle, known, sharers(situation, target));
    return without(needed, effective(target.bundle)).length > 0;
  });
}

/** Restores trust before the record is written, because a broken fail-closed webhook can block that. */
export function repair(situation: Situation): TargetsStep | undefined {
  const { snapshot, contents, record } = situation;
  const targets = damaged(situation);
  if (targets.length === 0) return undefined;
  const { known, delivered } = knownTrust(situation);
  const inCaEntry = contents.caEntry?.certificates ?? [];
  const restored = trust(record).filter((ca) => holds(known, ca) || holds(inCaEntry, ca));
  const updates = targets.map((caller) => ({
    caller,
    bundle: union(
      fitting(situation, caller.bundle, restored, sharers(situation, caller)),
      stillAlive(situation, caller.bundle),
    ),
  }));
  const lost = union(...targets.map(({ bundle }) => without(known, effective(bundle))));
  const undone = snapshot.record !== undefined && lost.some((ca) => holds(delivered, ca));
  const finding = { reason: 'TrustRepaired', message: `restore ${describeCas(lost)}` } as const;
  const step = targetsStep(situation, updates, finding, undone);
  return step && { ...step, isRepair: true };
}

export function syncTargets(situation: Situation): Step | undefined {
  const { record } = situation;
  if (trust(record).length === 0) return undefined;
  // A repair that was conceded is not tried again under another name, until a new CA has to go there.
  const repairs = record.staged && !repair(situation) ? [] : damaged(situation);
  const updates = writable(situation)
    .filter((caller) => !repairs.includes(caller))
    .map((caller) => ({
      caller,
      bundle: desired(situation, caller.bundle, sharers(situation, caller)),
    }))
    .filter(
      ({ caller, bundle }) =>
        !caller.bundle.wellFormed ||
        !sameSet(caller.bundle.certificates, bundle) ||
        predatesStaging(record, caller),
    );
  const added = union(
    ...updates.map(({ caller, bundle }) => without(bundle, effective(caller.bundle))),
  );
  const removed = union(
    ...updates.map(({ caller, bundle }) => without(caller.bundle.certificates, bundle)),
  );
  const published = added.length > 0 ? `add ${describeCas(added)}` : 'write the same CAs again';
  const finding: Finding<ActionReason> =
    added.length === 0 && removed.length > 0
      ? { reason: 'TrustRemoved', message: `remove ${describeCas(removed)}` }
      : { reason: 'TrustPublished', message: published };
  return targetsStep(situation, updates, finding, false);
}
