// The steps that carry trust to the Secret's CA entry and to the targets.

import {
  type Bundle,
  bundlePem,
  effective,
  type FoundBundle,
  holds,
  same,
  sameSet,
  union,
  without,
} from '../pki/bundle.js';
import { isExpired, shortId } from '../pki/certificate.js';
import { digest } from '../util/digest.js';
import type { Finding, StepReason } from './reasons.js';
import { type Authority, servingTrust, trust } from './record.js';
import { desired } from './retirement.js';
import { secretObject, type Situation } from './situation.js';
import type { Entry } from './snapshot.js';
import type { BundleUpdate, SecretData, Step, TargetsStep } from './step.js';

function ids(bundle: Bundle): string {
  return bundle.length > 4 ? `${bundle.length} CAs` : `CA ${bundle.map(shortId).join(', ')}`;
}

function differs(found: FoundBundle | undefined, wanted: Bundle): boolean {
  return !found?.wellFormed || !sameSet(found.certificates, wanted);
}

function writable({ snapshot, journal }: Situation): Entry[] {
  return snapshot.targets.filter(({ object }) => !journal.refusals.has(object));
}

function targetsStep(
  { now }: Situation,
  updates: readonly BundleUpdate[],
  finding: Finding<StepReason>,
  undone: boolean,
): TargetsStep | undefined {
  const [first] = updates;
  if (!first) return undefined;
  const found = digest(
    [finding.reason, ...updates.flatMap(({ entry }) => [entry.object, entry.bundle.text])].join(),
  );
  const write = { at: now, object: first.entry.object, by: first.entry.writer, found, undone };
  return { kind: 'targets', ...finding, updates, write };
}

/**
 * Restores trust that is already known. It comes before any other write, because a broken
 * fail-closed webhook can block them all, so it removes no CA that could still be in use.
 */
export function repair(situation: Situation): TargetsStep | undefined {
  const { snapshot, contents, record, now } = situation;
  const stored = snapshot.record;
  const inCaEntry = contents.caEntry?.certificates ?? [];
  // A staged CA is known trust once it has been everywhere, or may have signed a leaf.
  const stagedIsOut =
    stored?.staged?.held !== undefined || (stored?.staged?.neededUntil ?? 0) > now;
  const delivered = stored ? (stagedIsOut ? trust(stored) : servingTrust(stored)) : inCaEntry;
  const known = trust(record).filter(
    (ca) => holds(delivered, ca) || same(ca, record.signer?.certificate),
  );
  const restored = trust(record).filter((ca) => holds(known, ca) || holds(inCaEntry, ca));

  const damaged = writable(situation).filter(
    ({ bundle }) => without(known, effective(bundle)).length > 0,
  );
  const updates = damaged.map((entry) => ({
    entry,
    bundle: union(
      restored,
      entry.bundle.certificates.filter(
        (ca) => !isExpired(ca, now) && !record.retiredKeys.includes(ca.keyId),
      ),
    ),
  }));
  const lost = union(...damaged.map(({ bundle }) => without(known, effective(bundle))));
  const undone = stored !== undefined && lost.some((ca) => holds(delivered, ca));
  return targetsStep(
    situation,
    updates,
    { reason: 'TrustRepaired', message: `restore ${ids(lost)}` },
    undone,
  );
}

export function syncTargets(situation: Situation): Step | undefined {
  if (trust(situation.record).length === 0) return undefined;
  const repairs = repair(situation)?.updates.map(({ entry }) => entry) ?? [];
  const updates = writable(situation)
    .filter((entry) => !repairs.includes(entry))
    .map((entry) => ({ entry, bundle: desired(situation, entry.bundle.certificates) }))
    .filter(({ entry, bundle }) => differs(entry.bundle, bundle));
  const added = union(
    ...updates.map(({ entry, bundle }) => without(bundle, effective(entry.bundle))),
  );
  const removed = union(
    ...updates.map(({ entry, bundle }) => without(entry.bundle.certificates, bundle)),
  );
  const finding: Finding<StepReason> =
    added.length > 0
      ? { reason: 'TrustPublished', message: `add ${ids(added)}` }
      : { reason: 'TrustRemoved', message: `remove ${ids(removed)}` };
  return targetsStep(situation, updates, finding, false);
}

/** The CA entry with `signer` first, and its key where the Secret carries one. */
export function caData(
  situation: Situation,
  signer: Pick<Authority, 'certificate' | 'key'> | undefined,
): SecretData {
  const { layout, caEntry } = situation.contents;
  const bundle = union(
    signer ? [signer.certificate] : [],
    desired(situation, caEntry?.certificates ?? []),
  );
  return {
    [layout.ca]: bundlePem(bundle),
    ...(layout.caKey &&
      !situation.policy.issuer &&
      signer?.key && { [layout.caKey]: signer.key.reveal() }),
  };
}

/** Several tools copy this entry over caBundle, so it changes before the targets do. */
export function syncCaEntry(situation: Situation): Step | undefined {
  const { snapshot, contents, record, policy, now } = situation;
  const { layout, caEntry, caKey } = contents;
  const { signer, staged } = record;
  if (!snapshot.secret || snapshot.secret.immutable || trust(record).length === 0) return undefined;
  const merelyAdopted = !staged && !signer?.key && !record.delivered;
  if (!caEntry && !policy.keys.ca && merelyAdopted) return undefined;

  const wanted = desired(situation, caEntry?.certificates ?? []);
  const keyIsOut =
    !policy.issuer &&
    layout.caKey &&
    signer?.key &&
    !(
      same(caEntry?.certificates[0], signer.certificate) &&
      (caKey?.reveal() === signer.key.reveal() || caKey?.matches(signer.certificate))
    );
  if (!differs(caEntry, wanted) && !keyIsOut) return undefined;

  const found = digest(`${layout.ca} ${caEntry?.text ?? ''}`);
  return {
    kind: 'caEntry',
    reason: 'CAEntryUpdated',
    message: `set ${layout.ca} to ${ids(wanted)}`,
    layout,
    data: caData(situation, signer),
    write: {
      at: now,
      object: secretObject(policy),
      by: snapshot.secret.writer,
      found,
      undone: false,
    },
  };
}
