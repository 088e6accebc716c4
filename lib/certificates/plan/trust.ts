// The steps that carry trust. It goes to the Secret's CA entry before the targets, since several
// products copy that entry over their caBundles.

import type { ActionReason, Finding } from '../../job/reasons.js';
import {
  type Bundle,
  bundlePem,
  effective,
  holds,
  same,
  sameSet,
  union,
  without,
} from '../../pki/bundle.js';
import { type Caller, guardsSecrets } from '../../servers/caller.js';
import { digest } from '../../util/values.js';
import { markOf, markOn } from '../record/mark.js';
import { type Authority, trust, writtenBy } from '../record/record.js';
import { pinning } from './contend.js';
import {
  describeCas,
  desired,
  fitting,
  isConceded,
  knownTrust,
  stillAlive,
} from './facts/bundles.js';
import { works } from './facts/callers.js';
import { secretObject, type Situation } from './situation.js';
import type { BundleUpdate, SecretData, SecretStep, Step, TargetsStep } from './step.js';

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

function hasExactly({ bundle }: Caller, wanted: Bundle): boolean {
  return bundle.wellFormed && sameSet(bundle.certificates, wanted);
}

function targetsStep(
  situation: Situation,
  updates: readonly BundleUpdate[],
  finding: Finding<ActionReason>,
  undone: boolean,
): TargetsStep | undefined {
  const first = updates[0]?.caller;
  if (!first) return undefined;
  // A write for the mark alone leaves what it finds, so the next write finds that with nobody's help.
  const isMarkOnly = updates.every(({ caller, bundle }) => hasExactly(caller, bundle));
  const found = digest(
    [
      isMarkOnly ? situation.record.staged?.stagedAt : finding.reason,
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
      bundle: desired(situation, caller, sharers(situation, caller)),
    }))
    .filter(
      ({ caller, bundle }) => !hasExactly(caller, bundle) || predatesStaging(situation, caller),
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

/**
 * A slow run may still be about to remove the staged CA from a target that holds it from an earlier
 * time. Any write there makes that one stale.
 */
function predatesStaging({ spec, record: { staged } }: Situation, caller: Caller): boolean {
  const mark = markOn(spec, caller);
  return staged?.stagedAt !== undefined && mark !== undefined && mark.stagedAt !== staged.stagedAt;
}

function desiredCaEntry(situation: Situation): Bundle {
  return desired(situation, {
    bundle: situation.contents.caEntry,
    git: situation.snapshot.secret?.git,
  });
}

/** The CA entry with `signer` first, and its key where the Secret carries one. */
export function caData(
  situation: Situation,
  signer: Pick<Authority, 'certificate' | 'key'> | undefined,
): SecretData {
  const { layout } = situation.contents;
  const bundle = union(signer ? [signer.certificate] : [], desiredCaEntry(situation));
  return {
    [layout.ca]: bundlePem(bundle),
    ...(layout.caKey &&
      !situation.spec.issuer &&
      signer?.key && { [layout.caKey]: signer.key.reveal() }),
  };
}

function caEntryStep(
  situation: Situation,
  wanted: Bundle,
  data: SecretData,
): SecretStep | undefined {
  const { snapshot, contents, spec, now } = situation;
  const { layout, caEntry } = contents;
  const write = {
    at: now,
    object: secretObject(spec),
    ...writtenBy(snapshot.secret?.writer),
    found: digest(`${layout.ca} ${caEntry?.text ?? ''}`),
    undone: false,
  };
  if (isConceded(situation, write, [{ found: caEntry, wanted }])) return undefined;
  return {
    kind: 'caEntry',
    reason: 'CAEntryUpdated',
    message: `set ${layout.ca} to ${describeCas(wanted)}`,
    layout,
    data,
    write,
    mark: markOf(situation.record),
  };
}

/**
 * Restores known trust there before it is restored in the targets, or whatever copies the entry
 * would undo each repair. The targets go first only when this write is, or would be, refused.
 */
export function repairCaEntry(situation: Situation): SecretStep | undefined {
  const { snapshot, contents, journal } = situation;
  const { layout, caEntry } = contents;
  if (!caEntry || !snapshot.record || snapshot.secret?.immutable) return undefined;
  const needed = fitting(situation, caEntry, knownTrust(situation).known);
  if (without(needed, effective(caEntry)).length === 0) return undefined;

  const blocked = snapshot.targets.some(
    (target) => guardsSecrets(target) && !works(situation, target),
  );
  const refusedAfter = journal.caEntryRefusedAfter ?? (blocked ? 0 : undefined);
  if (refusedAfter === journal.writes.length) return undefined;
  // The first stays first, since cert-controller expects it to match ca.key.
  const wanted = union(stillAlive(situation, caEntry), needed);
  const step = caEntryStep(situation, wanted, { [layout.ca]: bundlePem(wanted) });
  return step && { ...step, isRepair: true };
}

export function syncCaEntry(situation: Situation): SecretStep | undefined {
  const { snapshot, contents, record, spec, intent } = situation;
  const { layout, caEntry, caKey } = contents;
  const { signer, staged } = record;
  if (!snapshot.secret || snapshot.secret.immutable || trust(record).length === 0) return undefined;
  const merelyAdopted = !staged && !signer?.key && !record.delivered;
  if (!caEntry && !spec.keys.ca && merelyAdopted) return undefined;

  const wanted = desiredCaEntry(situation);
  const differs = !caEntry?.wellFormed || !sameSet(caEntry.certificates, wanted);
  const keyIsOut =
    !spec.issuer &&
    layout.caKey &&
    signer?.key &&
    !(
      same(caEntry?.certificates[0], signer.certificate) &&
      (caKey?.reveal() === signer.key.reveal() || caKey?.matches(signer.certificate))
    );
  // A CA that had already been dropped is retired with no change to any bundle.
  const marked = snapshot.secret.mark?.retiredKeys ?? [];
  const markIsOut =
    intent?.kind === 'retire' &&
    markOf(situation.record).retiredKeys.some((key) => !marked.includes(key)) &&
    !situation.journal.writes.some(({ object }) => object === secretObject(spec));
  if (!differs && !keyIsOut && !markIsOut) return undefined;
  return caEntryStep(situation, wanted, caData(situation, signer));
}
