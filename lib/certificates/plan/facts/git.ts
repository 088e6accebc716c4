// What Git applies comes back with the next sync, so a rotation that would change it waits.
import { type Bundle, effective, holds, union } from '../../../pki/bundle.js';
import { lineageOf } from '../../../pki/chain.js';
import { type Applied, appliedAmong } from '../../../servers/gitops/change.js';
import { trust } from '../../record/record.js';
import type { Situation } from '../situation.js';
import { works } from './callers.js';
import { isUrgent, needForCa, needForLeaf } from './needs.js';

export function appliedFromGit({ snapshot: { targets, secret }, spec }: Situation): Applied[] {
  return appliedAmong(targets, { ...spec.secret, git: secret?.git });
}

/** The CAs of which a renewal needs one. Undefined where no new leaf is called for. */
function anchorsOfRenewal(situation: Situation): Bundle | undefined {
  const { record, issuer, contents, inSight, now } = situation;
  const signer = record.signer?.certificate;
  if (issuer?.problem || !needForLeaf(situation)) return undefined;
  if (!issuer)
    return signer
      ? lineageOf(signer, union(contents.chain.slice(1), trust(record), inSight), now)
      : [];
  const roots = signer && holds(issuer.roots, signer) ? [signer] : issuer.roots;
  return union(roots, issuer.ca ? [issuer.ca.certificate, ...issuer.ca.above] : []);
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

  const ofRenewal = anchorsOfRenewal(situation);
  const ofSwitch = record.staged ? [record.staged.certificate] : needForCa(situation) && [];
  if (snapshot.secret?.git) return (ofRenewal ?? ofSwitch) && 'leaf';
  // Of a caBundle that had to be repaired, it is known only that Git's lacks something.
  const isInGit = (anchors: Bundle): boolean =>
    applied.every(
      ({ git, bundle }) => git?.isCurrent && anchors.some((ca) => holds(effective(bundle), ca)),
    );
  if (ofRenewal && !isInGit(ofRenewal)) return 'leaf';
  if (!ofSwitch || isInGit(ofSwitch)) return undefined;
  return spec.issuer ? 'leaf' : 'ca';
}
