// The checks that go by the callers, whatever the configuration says of them.

import { effective } from '../../../pki/bundle.js';
import { shortId } from '../../../pki/certificate.js';
import { chainsTo } from '../../../pki/chain.js';
import { covers } from '../../../pki/names.js';
import { listOf } from '../../../util/words.js';
import { isAbsent, uncalled } from '../amendments/installation.js';
import { dialling, namesOf, works } from '../facts/callers.js';
import { renewingOwner } from '../facts/ownership.js';
import { leafNames } from '../facts/templates.js';
import type { Situation } from '../situation.js';
import type { Caller } from '../snapshot.js';
import { type Check, cure, sentence } from './judgement.js';
import { misconfiguration } from './misconfiguration.js';
import { nameRemedy, trustRemedy } from './remedies.js';

export const misconfigured: Check = (situation) => {
  const found = misconfiguration(situation);
  return (
    found && {
      state: 'Broken',
      reason: found.reason,
      message: `${sentence(found.message)} Nothing is written until then.`,
    }
  );
};

export const notInstalled: Check = (situation) =>
  isAbsent(situation) ? uncalled(situation) : undefined;

function distrusting({ contents, leaf, now }: Situation, callers: readonly Caller[]): Caller[] {
  return callers.filter(
    ({ bundle }) => leaf.works && !chainsTo(contents.chain, effective(bundle), now),
  );
}

export const distrusted: Check = (situation) => {
  const objects = distrusting(situation, situation.snapshot.targets).map(({ object }) => object);
  if (objects.length === 0) return undefined;
  const message = `The caBundle of ${[...new Set(objects)].join(', ')} does not verify the certificate. ${cure(situation, 'repair it')}`;
  return { state: 'Broken', reason: 'CABundleMismatch', message };
};

/** A host that the next leaf will cover is a reason to renew, and is not named here. */
export const hostNotCovered: Check = (situation) => {
  const { certificate } = situation.leaf;
  const failing = dialling(situation).filter(
    ({ host }) =>
      certificate && !covers(certificate.names, host) && !covers(leafNames(situation), host),
  );
  if (failing.length === 0) return undefined;
  const hosts = listOf(failing.map(({ host }) => host));
  const otherwise =
    situation.spec.found === 'object'
      ? ''
      : "; or, if another server answers there, have targets name only this one's webhooks";
  const message = `${namesOf(failing)} dials ${hosts}, which the certificate does not cover. ${nameRemedy(situation, failing)}${otherwise}.`;
  return { state: 'Broken', reason: 'HostNotCovered', message };
};

export const unlistedFailing: Check = (situation) => {
  const failing = distrusting(situation, situation.snapshot.unlisted);
  if (failing.length === 0) return undefined;
  const message = `The caBundle of ${namesOf(failing)} does not verify the certificate, and the configuration leaves it out. ${trustRemedy(situation, failing)}.`;
  return { state: 'Broken', reason: 'UnlistedTarget', message };
};

/** Whatever the checks before this one have excused, no verdict after it may hide a caller that fails. */
export const failingCaller: Check = (situation) => {
  const failing = situation.callers.filter((caller) => !works(situation, caller));
  if (failing.length === 0) return undefined;
  const owner = situation.owner ?? renewingOwner(situation);
  const hosts = listOf(failing.map(({ host }) => host));
  const message = `The certificate is not valid for ${hosts}, which ${namesOf(failing)} dials. ${cure({ ...situation, owner }, 'reissue it')}`;
  return { state: 'Broken', reason: 'NameMissing', message };
};

/** `retire` has done its work only if no caller is left with a CA that it banned. */
export const retiredStillTrusted: Check = (situation) => {
  const { snapshot, record, intent } = situation;
  if (intent?.kind !== 'retire') return undefined;
  const retiredIn = ({ bundle }: Caller): string[] =>
    bundle.certificates.filter(({ keyId }) => record.retiredKeys.includes(keyId)).map(shortId);
  const callers = snapshot.unlisted.filter((caller) => retiredIn(caller).length > 0);
  if (callers.length === 0) return undefined;
  const message = `${namesOf(callers)} still trusts the retired CA ${listOf(callers.flatMap(retiredIn))}. ${trustRemedy(situation, callers)}.`;
  return { state: 'Broken', reason: 'UnlistedTarget', message };
};
