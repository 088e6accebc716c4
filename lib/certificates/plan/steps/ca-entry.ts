// The Secret's CA entry. Several products copy it over their caBundles, so it changes before those.

import {
  type Bundle,
  bundlePem,
  effective,
  same,
  sameSet,
  union,
  without,
} from '../../../pki/bundle.js';
import { digest } from '../../../util/values.js';
import {
  describeCas,
  desired,
  fitting,
  isConceded,
  knownTrust,
  stillAlive,
} from '../facts/bundles.js';
import { works } from '../facts/callers.js';
import { markOf } from '../facts/marks.js';
import { type Authority, trust, writtenBy } from '../../record/record.js';
import { secretObject, type Situation } from '../situation.js';
import type { SecretData, SecretStep } from '../step.js';

/** The CA entry with `signer` first, and its key where the Secret carries one. */
export function caData(
  situation: Situation,
  signer: Pick<Authority, 'certificate' | 'key'> | undefined,
): SecretData {
  const { layout, caEntry } = situation.contents;
  const bundle = union(signer ? [signer.certificate] : [], desired(situation, caEntry));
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
    (target) => target.guardsSecrets && !works(situation, target),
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

  const wanted = desired(situation, caEntry);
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
