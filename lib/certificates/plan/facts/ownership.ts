// Some products keep their CA elsewhere, and put their own idea of the caBundle back now and then.
// A leaf of ours would work until they next do, so there the leaf is theirs to renew.

import { effective, holds, without } from '../../../pki/bundle.js';
import { chainsTo, isSelfSigned } from '../../../pki/chain.js';
import { isOwnWork } from '../../record/record.js';
import type { Situation } from '../situation.js';
import type { Caller } from '../snapshot.js';
import { namesOf } from './callers.js';
import { isUrgent } from './urgency.js';

/** An owner that has let the leaf come this near its end is taken not to renew it. */
function mayBeOwned(situation: Situation): boolean {
  const { leaf, record, spec } = situation;
  return (
    leaf.certificate !== undefined &&
    spec.mode === 'manage' &&
    !spec.takeOver &&
    !isOwnWork(record, leaf.certificate) &&
    !isUrgent(situation)
  );
}

/** The targets that someone gave the leaf itself, in place of its CA or the Secret's CA entry. */
export function pinning(situation: Situation): Caller[] {
  const { snapshot, contents, leaf, now } = situation;
  const { certificate } = leaf;
  if (!certificate || !mayBeOwned(situation)) return [];
  if (isSelfSigned(certificate) && holds(contents.caEntry?.certificates ?? [], certificate))
    return [];
  return snapshot.targets.filter(({ bundle }) => {
    const roots = effective(bundle);
    return (
      holds(roots, certificate) && !chainsTo(contents.chain, without(roots, [certificate]), now)
    );
  });
}

/** Whoever is to renew the leaf in our place, described for people. Trust is repaired all the same. */
export function renewingOwner(situation: Situation): string | undefined {
  const { snapshot, contents, record } = situation;
  if (!mayBeOwned(situation)) return undefined;
  const pins = pinning(situation);
  if (pins.length > 0) return `whatever puts the certificate itself into ${namesOf(pins)}`;
  if (record.signer?.key ?? record.staged ?? record.order) return undefined;
  // With a CA entry to copy, the controller of a target needs no CA of its own.
  const watched = [snapshot.secret, ...(contents.caEntry ? [] : snapshot.targets)];
  return watched.find((each) => each?.controller)?.controller;
}
