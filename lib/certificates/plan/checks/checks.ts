// Each check is named for one thing that can be amiss.

import { toDo } from '../../../job/remedy.js';
import { shortId } from '../../../pki/certificate.js';
import { namesOf } from '../../../servers/caller.js';
import { timestamp } from '../../../util/time.js';
import { disagreement, hookDueAt, renewingOwner, supersededUntil } from '../contend.js';
import { objectionToRetiring } from '../expire.js';
import { failingCallers } from '../facts/callers.js';
import { findConflict } from '../facts/conflict.js';
import { appliedFromGit, undoneBySync } from '../facts/git.js';
import {
  cannotTell,
  deferred,
  needForCa,
  needForLeaf,
  obstacle,
  urgentAt,
} from '../facts/needs.js';
import { retire, rotate, secretObject } from '../situation.js';
import { hold, switchAt } from '../staging.js';
import { damaged, repair, syncCaEntry, syncTargets } from '../trust.js';
import {
  awaitingSigner,
  distrusted,
  failingCaller,
  hostNotCovered,
  issuerExpiring,
  misconfigured,
  notInstalled,
  retiredStillTrusted,
  unlistedFailing,
} from './callers.js';
import { type Check, conflictRemedy, remedy, sentence } from './remedies.js';

const notOurs: Check = (situation) => {
  const owner = situation.intent && (situation.owner ?? renewingOwner(situation));
  if (!owner) return undefined;
  return {
    state: 'Broken',
    reason: 'ManagedElsewhere',
    message: `Nothing was changed. ${remedy({ ...situation, owner }, 'do this')}`,
  };
};

const pausedAgainstRequest: Check = ({ snapshot, intent }) =>
  intent && snapshot.secret?.paused
    ? {
        state: 'Broken',
        reason: 'Paused',
        message: 'Nothing was changed. Repeat the command once it is resumed.',
      }
    : undefined;

const inDisagreement: Check = (situation) => {
  const cause = situation.spec.mode === 'manage' && disagreement(situation);
  if (!cause || supersededUntil(situation)) return undefined;
  return {
    state: 'Broken',
    reason: 'Conflict',
    message: `Another configuration of certrotor has other settings for ${secretObject(situation.spec)}, and each has been undoing the other: ${cause}. This one only repairs trust. Make the two agree on algorithm, issuer and names, or stop the other. ${toDo('go on once it has stopped', rotate(situation))}`,
  };
};

const heldBack: Check = ({ held }) =>
  held && {
    state: 'Broken',
    reason: held.reason,
    message: `A write is held back: ${sentence(held.message)}`,
  };

const leftToOwner: Check = (situation) => {
  const owner = renewingOwner(situation);
  const need = owner && (needForLeaf(situation) ?? needForCa(situation));
  if (!need) return undefined;
  return {
    state: 'Due',
    reason: need.reason,
    message: `${sentence(need.message)} ${remedy({ ...situation, owner }, 'renew it')}`,
  };
};

const inConflict: Check = (situation) => {
  const { record, now } = situation;
  const conflict = findConflict(record.writes, now);
  if (!conflict) return undefined;
  const resumeAt = conflict.notBefore > now ? conflict.notBefore : undefined;
  return {
    state: 'Broken',
    reason: 'Conflict',
    message: conflictRemedy(conflict, appliedFromGit(situation).length > 0),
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
  if (leaf.works && awaitingSuccessor(situation)) return undefined;
  // Pods go on serving what they have: nothing is known to fail while the new CA spreads.
  if (record.staged && (leaf.works || leaf.fault.reason === 'CertificateMissing')) return undefined;
  if (undoneBySync(situation)) return heldForGit(situation);
  const waiting = rotating(situation);
  const message = `${sentence(leaf.fault.message)} ${waiting?.message ?? remedy(situation, 'reissue it')}`;
  return { state: 'Broken', reason: leaf.fault.reason, message, resumeAt: waiting?.resumeAt };
};

const unwritable: Check = ({ journal: { refusals }, record }) => {
  if (refusals.size === 0) return undefined;
  const message = `${sentence([...refusals.values()].join('; '))}${record.staged ? ' The switch to the new CA waits for this.' : ''}`;
  return { state: 'Broken', reason: 'TargetUnwritable', message };
};

const retireRefused: Check = (situation) => {
  const objection = objectionToRetiring(situation);
  if (!objection) return undefined;
  const { record, unprovenReason, intent } = situation;
  const isForPods = objection === unprovenReason;
  const canWait =
    isForPods || (!situation.leaf.fault && (record.staged ?? record.order ?? record.requested));
  const advice =
    canWait && !(intent?.kind === 'retire' && intent.isWaiting)
      ? `\n${toDo('stay until every pod serves the new certificate', retire(situation))}`
      : '';
  return {
    state: 'Broken',
    reason: 'RetireRefused',
    message: `No CA was retired. ${sentence(objection)}${advice}`,
    resumeAt: rotating(situation)?.resumeAt,
    awaits: isForPods ? 'proof' : undefined,
  };
};

/** After a leak, an exit code of 0 must mean that the CA which is being replaced is gone. */
const retireTooEarly: Check = (situation) => {
  const { record, intent } = situation;
  if (intent?.kind !== 'retire') return undefined;
  const replacing =
    record.staged ??
    (record.requested?.scope === 'ca' || needForLeaf(situation)?.reason === 'IssuerChanged');
  if (!replacing || !record.signer) return undefined;
  return {
    state: 'Broken',
    reason: 'RetireRefused',
    message: `CA ${shortId(record.signer.certificate)} is still trusted, since the certificate in the Secret chains to it. ${toDo('finish its replacement and drop it', ...(record.staged ? [] : [rotate(situation)]), retire(situation))}`,
    resumeAt: rotating(situation)?.resumeAt,
  };
};

const heldForGit: Check = (situation) => {
  const need = undoneBySync(situation) && (needForCa(situation) ?? needForLeaf(situation));
  if (!need || renewingOwner(situation)) return undefined;
  const { record, intent } = situation;
  const urgent = timestamp(urgentAt({ ...situation, record: { ...record, requested: undefined } }));
  return {
    state: intent?.kind === 'rotate' || failingCallers(situation).length > 0 ? 'Broken' : 'Due',
    reason: 'AppliedFromGit',
    message: `${sentence(need.message)} A sync would undo its rotation, which waits for the change below. From ${urgent} it is urgent, and goes ahead.`,
  };
};

const awaitingHook: Check = (situation) => {
  const resumeAt = hookDueAt(situation);
  if (resumeAt === undefined) return undefined;
  const message = `${secretObject(situation.spec)} is gone, and is its installer's hook. If that has not made it again by ${timestamp(resumeAt)}, certrotor will.`;
  return { state: 'Rotating', reason: 'AwaitingPropagation', message, resumeAt };
};

const awaitingSuccessor: Check = (situation) => {
  const resumeAt = supersededUntil(situation);
  if (!resumeAt || situation.spec.mode !== 'manage' || !disagreement(situation)) return undefined;
  if (failingCallers(situation).length > 0) return undefined;
  const message = `A certrotor that started after this one has written ${secretObject(situation.spec)} with other settings. If this one still runs at ${timestamp(resumeAt)}, it applies its own.`;
  return { state: 'Rotating', reason: 'AwaitingPropagation', message, resumeAt };
};

const rotating: Check = (situation) => {
  const { staged } = situation.record;
  if (!staged || renewingOwner(situation)) return undefined;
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
      message: `${ca} is staged. ${remedy(situation, 'bring it to every target')}`,
    };
  }
  const resumeAt = Math.min(at, situation.leaf.certificate?.notAfter ?? at);
  const message = `Every target trusts the new ${ca}. The first reconcile after ${timestamp(resumeAt)} issues from it.`;
  return { state: 'Rotating', reason: 'AwaitingPropagation', message, resumeAt };
};

const blind: Check = ({ snapshot }) =>
  snapshot.blindSpots.length === 0
    ? undefined
    : {
        state: 'Unknown',
        reason: 'DiscoveryIncomplete',
        message: `Not every caller could be seen: ${sentence(snapshot.blindSpots.join('; '))}`,
      };

const awaitingTurn: Check = (situation) => {
  const need = deferred(situation);
  return (
    need && {
      state: 'Due',
      reason: 'RolloutDeferred',
      message: `${sentence(need.message)} Its rotation waits for its turn in the rollout.`,
    }
  );
};

const due: Check = (situation) => {
  const need = needForCa(situation) ?? needForLeaf(situation);
  return (
    need && {
      state: 'Due',
      reason: need.reason,
      message: `${sentence(need.message)} ${remedy(situation, 'renew it')}`,
    }
  );
};

const outOfSync: Check = (situation) => {
  if (situation.spec.mode === 'monitor' || renewingOwner(situation)) return undefined;
  const step = repair(situation) ?? syncTargets(situation) ?? syncCaEntry(situation);
  const conceded = step ? [] : damaged(situation);
  if (!step && conceded.length === 0) return undefined;
  const next = step
    ? remedy(situation, step.message)
    : `Another writer keeps removing an earlier CA from ${namesOf(conceded)}. ${toDo('drop it once no pod needs it', retire(situation))}`;
  return {
    state: 'Due',
    reason: 'TrustOutOfSync',
    message: `The certificate verifies, but the bundles differ. ${next}`,
  };
};

/** The first that finds something gives the verdict: causes stand before their symptoms. */
export const CHECKS = [
  misconfigured,
  notInstalled,
  pausedAgainstRequest,
  notOurs,
  obstructed,
  inDisagreement,
  inConflict,
  heldBack,
  awaitingHook,
  awaitingSigner,
  faultyLeaf,
  unwritable,
  distrusted,
  hostNotCovered,
  unlistedFailing,
  retireRefused,
  retireTooEarly,
  retiredStillTrusted,
  heldForGit,
  awaitingSuccessor,
  rotating,
  failingCaller,
  leftToOwner,
  awaitingTurn,
  due,
  issuerExpiring,
  outOfSync,
  blind,
];
