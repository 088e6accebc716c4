// What Git applies comes back with the next sync, so a rotation that would change it waits.
import { type Bundle, effective, holds } from '../../../pki/bundle.js';
import type { Caller } from '../../../servers/caller.js';
import { type Applied, appliedAmong } from '../../../servers/gitops/change.js';
import type { Situation } from '../situation.js';
import { works } from './callers.js';
import { isUrgent, needForCa, needForLeaf } from './needs.js';

export function appliedFromGit({ snapshot: { targets, secret }, spec }: Situation): Applied[] {
  return appliedAmong(targets, { ...spec.secret, git: secret?.git });
}

/** The CAs of which the next leaf needs one. Undefined where that is the present one's. */
function nextAnchors(situation: Situation): Bundle | undefined {
  const { record, issuer, spec } = situation;
  if (record.staged) return [record.staged.certificate];
  if (!spec.issuer) return needForCa(situation) && [];
  const roots = issuer?.roots ?? [];
  const isKept = record.signer && holds(roots, record.signer.certificate);
  return isKept || issuer?.problem || !needForLeaf(situation) ? undefined : roots;
}

/**
 * What a sync would undo: any new leaf, or only one from a new CA. Near the leaf's end calls fail
 * either way, so nothing waits. A person's request is no such reason.
 */
export function undoneBySync(situation: Situation): 'leaf' | 'ca' | undefined {
  const { snapshot, record, spec } = situation;
  const applied = snapshot.targets.filter((target) => target.git && works(situation, target));
  if (spec.mode === 'monitor' || (applied.length === 0 && !snapshot.secret?.git)) return undefined;
  if (isUrgent({ ...situation, record: { ...record, requested: undefined } })) return undefined;

  const anchors = nextAnchors(situation);
  if (snapshot.secret?.git) return (anchors ?? needForLeaf(situation)) && 'leaf';
  const isInGit = ({ git, bundle }: Caller): boolean =>
    git?.isCurrent === true && (anchors ?? []).some((ca) => holds(effective(bundle), ca));
  if (!anchors || applied.every(isInGit)) return undefined;
  return spec.issuer ? 'leaf' : 'ca';
}
