// Each check is named for one thing that can be amiss.

import { effective } from '../pki/bundle.js';
import { shortId } from '../pki/certificate.js';
import { chainsTo } from '../pki/chain.js';
import { timestamp } from '../util/time.js';
import { findConflict } from './conflict.js';
import { awaitingSigner, issuerExpiring } from './issuer-checks.js';
import { type Check, cure, sentence } from './judgement.js';
import { cannotTell, needForCa, needForLeaf, obstacle } from './needs.js';
import { conflictRemedy } from './remedies.js';
import { awaitingRestart } from './restart.js';
import { objectionToRetiring } from './retirement.js';
import { hold, switchAt } from './staging.js';
import { repair, syncCaEntry, syncTargets } from './trust-steps.js';
import { deferred } from './urgency.js';

const notOurs: Check = (situation) => {
  if (!situation.owner || !situation.intent) return undefined;
  return {
    state: 'Broken',
    reason: 'ManagedElsewhere',
    message: `Nothing was written. ${cure(situation, 'do this')}`,
  };
};

const inConflict: Check = ({ record, policy, now }) => {
  const conflict = findConflict(record.writes, now);
  if (!conflict) return undefined;
  const resumeAt = conflict.notBefore > now ? conflict.notBefore : undefined;
  return {
    state: 'Broken',
    reason: 'Conflict',
    message: conflictRemedy(conflict, policy),
    resumeAt,
  };
};

const obstructed: Check = (situation) => {
  const found = obstacle(situation);
  return found && { state: 'Broken', ...found };
};

const faultyLeaf: Check = (situation) => {
  const { leaf, record } = situation;
  if (!leaf.fault || cannotTell(situation) || deferred(situation)) return undefined;
  // Pods go on serving what they have: nothing is known to fail while the new CA spreads.
  if (record.staged && (leaf.works || leaf.fault.reason === 'CertificateMissing')) return undefined;
  const waiting = rotating(situation);
  const message = `${sentence(leaf.fault.message)} ${waiting?.message ?? cure(situation, 'reissue it')}`;
  return { state: 'Broken', reason: leaf.fault.reason, message, resumeAt: waiting?.resumeAt };
};

const unwritable: Check = ({ journal: { refusals }, record }) => {
  if (refusals.size === 0) return undefined;
  const message = `${sentence([...refusals.values()].join('; '))}${record.staged ? ' The switch to the new CA waits for this.' : ''}`;
  return { state: 'Broken', reason: 'TargetUnwritable', message };
};

export const distrusted: Check = (situation) => {
  const { snapshot, contents, leaf, now } = situation;
  const objects = snapshot.targets
    .filter(({ bundle }) => leaf.works && !chainsTo(contents.chain, effective(bundle), now))
    .map(({ object }) => object);
  if (objects.length === 0) return undefined;
  const message = `The caBundle of ${[...new Set(objects)].join(', ')} does not verify the certificate. ${cure(situation, 'repair it')}`;
  return { state: 'Broken', reason: 'CABundleMismatch', message };
};

const retireRefused: Check = (situation) => {
  const objection = objectionToRetiring(situation);
  if (!objection) return undefined;
  const forceable = !objectionToRetiring({ ...situation, intent: { kind: 'retire', force: true } });
  const advice = forceable
    ? ' Try again once every pod serves the new certificate, or use --force and accept failed admissions.'
    : '';
  const message = `No CA was retired. ${sentence(objection)}${advice}`;
  return { state: 'Broken', reason: 'RetireRefused', message };
};

const rotating: Check = (situation) => {
  const { staged } = situation.record;
  if (!staged) return undefined;
  const ca = `CA ${shortId(staged.certificate)}`;
  const held = hold(situation, staged);
  if (held)
    return {
      state: 'Broken',
      reason: held.reason,
      message: `The switch to ${ca} is held back: ${sentence(held.message)}`,
    };
  const at = switchAt(situation);
  if (at === undefined) {
    return {
      state: 'Rotating',
      reason: 'AwaitingPropagation',
      message: `${ca} is staged. ${cure(situation, 'bring it to every target')}`,
    };
  }
  const resumeAt = Math.min(at, situation.leaf.certificate?.notAfter ?? at);
  const message = `Every target trusts the new ${ca}. The first reconcile after ${timestamp(resumeAt)} issues from it.`;
  return { state: 'Rotating', reason: 'AwaitingPropagation', message, resumeAt };
};

const blind: Check = ({ snapshot }) =>
  snapshot.sawEveryTarget
    ? undefined
    : {
        state: 'Broken',
        reason: 'DiscoveryIncomplete',
        message: `Not every target could be seen: ${sentence(snapshot.blindSpots.join('; '))}`,
      };

const awaitingTurn: Check = (situation) => {
  const need = deferred(situation);
  return (
    need && {
      state: 'Due',
      reason: 'RolloutDeferred',
      message: `${sentence(need.message)} Its rotation waits for its turn under rollout.maxClusters.`,
    }
  );
};

const due: Check = (situation) => {
  const need = needForCa(situation) ?? needForLeaf(situation);
  return (
    need && {
      state: 'Due',
      reason: need.reason,
      message: `${sentence(need.message)} ${cure(situation, 'renew it')}`,
    }
  );
};

const restarting: Check = (situation) => {
  const failures = [...situation.journal.restartFailures].map(
    ([object, cause]) => `${object} cannot be rolled: ${cause}`,
  );
  if (failures.length > 0)
    return { state: 'Broken', reason: 'RestartFailed', message: sentence(failures.join('; ')) };
  const objects = awaitingRestart(situation);
  if (objects.length === 0) return undefined;
  return {
    state: 'Rotating',
    reason: 'RestartPending',
    message: `${objects.join(', ')} has the old certificate. ${cure(situation, 'roll it')}`,
  };
};

const outOfSync: Check = (situation) => {
  const step =
    situation.policy.mode === 'manage' &&
    (repair(situation) ?? syncTargets(situation) ?? syncCaEntry(situation));
  if (!step) return undefined;
  return {
    state: 'Due',
    reason: 'TrustOutOfSync',
    message: `The certificate verifies, but the bundles differ. ${cure(situation, step.message)}`,
  };
};

/** The first that finds something gives the verdict: causes stand before their symptoms. */
export const CHECKS = [
  notOurs,
  obstructed,
  inConflict,
  awaitingSigner,
  faultyLeaf,
  unwritable,
  distrusted,
  retireRefused,
  rotating,
  blind,
  restarting,
  awaitingTurn,
  due,
  issuerExpiring,
  outOfSync,
];
