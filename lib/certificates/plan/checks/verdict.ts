import type { Result } from '../../../job/result.js';
import type { Certificate } from '../../../pki/certificate.js';
import { expiryOf } from '../../../pki/chain.js';
import { isOurs, issuedAt } from '../../../pki/spec.js';
import { timestamp } from '../../../util/time.js';
import { isAbsent, isAhead, isCalled, uncalled } from '../amendments/installation.js';
import { switchAt } from '../amendments/staging.js';
import { nextEviction } from '../amendments/strangers.js';
import { CHECKS } from './checks.js';
import { type Judgement, sentence } from './judgement.js';
import { misconfiguration } from './misconfiguration.js';
import { trustRemedy } from './remedies.js';
import { namesOf, works } from '../facts/callers.js';
import { holdingsOf } from '../facts/holdings.js';
import { needForCa } from '../facts/needs.js';
import { isFromIssuer } from '../facts/order.js';
import { renewingOwner } from '../facts/ownership.js';
import { dueAt } from '../facts/renewal.js';
import { departure, endsWithItsCa, lifetimeOf } from '../facts/request.js';
import { deferrableNeed, urgentAt } from '../facts/urgency.js';
import { secretObject, type Situation } from '../situation.js';

export interface Verdict extends Judgement {
  readonly notBefore?: number | undefined;
  /** The earliest expiry on the way from the leaf to its CA. */
  readonly notAfter?: number | undefined;
  /** When we last staged a CA or issued a leaf. */
  readonly rotatedAt?: number | undefined;
  readonly holdings?: Result['holdings'];
  readonly deferrable?: Result['deferrable'];
  /** The step of a CA rotation that comes next. */
  readonly step?: 'Stage' | 'Switch' | 'Retire' | undefined;
  /** The leaf is valid, and every caller verifies it. */
  readonly ready: boolean;
  readonly leaf: Certificate | undefined;
  /** For a certificate that an object asks for. */
  readonly fulfilment: Fulfilment | undefined;
  /** Whether anything at all may be written for it. */
  readonly writable: boolean;
  readonly warnings: readonly string[];
}

export interface Fulfilment {
  /** The Secret has a valid pair that is as was asked, and every target accepts it. */
  readonly isMet: boolean;
  /** It has yet to come from the issuer as that now is. */
  readonly awaitsIssuer: boolean;
  /** Its CA's end has cut it short. */
  readonly isShortened: boolean;
  readonly renewAt: number;
}

function fulfilmentOf(situation: Situation): Fulfilment | undefined {
  const { spec, leaf, snapshot } = situation;
  if (!spec.request || !leaf.certificate) return undefined;
  return {
    isMet:
      !leaf.fault &&
      !departure(situation) &&
      !misconfiguration(situation) &&
      snapshot.targets.every((target) => works(situation, target)),
    awaitsIssuer: spec.issuer !== undefined && !isFromIssuer(situation),
    isShortened: endsWithItsCa(situation) && lifetimeOf(leaf.certificate) < spec.duration,
    renewAt: dueAt(leaf.certificate, spec, false),
  };
}

function healthy(situation: Situation): Judgement {
  const { callers, spec } = situation;
  const count = callers.length;
  if (!isCalled(situation) && !isAhead(situation)) return uncalled(situation);
  const owner = situation.owner ?? renewingOwner(situation);
  if (owner) {
    return {
      state: 'Healthy',
      reason: 'ManagedElsewhere',
      message: `Valid, and left to ${owner}. Set takeOver: true once that is switched off.`,
    };
  }
  const resumeAt = spec.mode === 'manage' ? nextEviction(situation) : undefined;
  if (count === 0)
    return {
      state: 'Healthy',
      reason: 'NoTargets',
      message: `The certificate is valid, ${spec.found === 'object' ? 'and is injected nowhere' : 'but nothing points at its service yet'}.`,
      resumeAt,
    };
  const eviction =
    resumeAt === undefined ? '' : ` An unknown CA is removed after ${timestamp(resumeAt)}.`;
  return {
    state: 'Healthy',
    reason: 'Valid',
    message: `Trusted by ${count === 1 ? 'its target' : `all ${count} targets`}.${eviction}`,
    resumeAt,
  };
}

function pendingStep(situation: Situation): Verdict['step'] {
  const { record, spec } = situation;
  if (spec.mode === 'monitor' || renewingOwner(situation)) return undefined;
  if (record.staged) return switchAt(situation) === undefined ? 'Stage' : 'Switch';
  if (needForCa(situation)) return 'Stage';
  return record.earlier.length > 0 ? 'Retire' : undefined;
}

export function isWritable(situation: Situation): boolean {
  const { spec, snapshot } = situation;
  return (
    spec.mode === 'manage' &&
    !snapshot.secret?.paused &&
    !isAbsent(situation) &&
    !misconfiguration(situation)
  );
}

/** Pausing stops writes. It hides nothing that is amiss. */
function paused({ spec }: Situation, { state, reason, message }: Judgement): Judgement {
  const note = `It is paused: remove the annotation certrotor/paused from ${secretObject(spec)} to resume.`;
  return state === 'Healthy'
    ? { state: 'Skipped', reason: 'Paused', message: `${note} ${message}` }
    : { state, reason, message: `${message}\n${note}` };
}

/** What is no fault today, and will keep a renewal from happening. */
function warningsOf(situation: Situation, { state }: Judgement): string[] {
  const { unlisted } = situation.snapshot;
  if (state !== 'Healthy' || situation.spec.mode === 'monitor') return [];
  const owner = renewingOwner(situation);
  if (owner) return [`Renewal is left to ${owner}. If that does not renew it, set takeOver: true.`];
  if (unlisted.length === 0) return [];
  return [
    `${namesOf(unlisted)} is no target, and so would hold back a new CA. ${trustRemedy(situation, unlisted)}.`,
  ];
}

function deferrableOf(situation: Situation, { state, reason }: Judgement): Result['deferrable'] {
  const isOurTask =
    state === 'Due' && isWritable(situation) && !(situation.owner ?? renewingOwner(situation));
  const need = isOurTask ? deferrableNeed(situation) : undefined;
  const isTheVerdict = need && (reason === 'RolloutDeferred' || reason === need.reason);
  return isTheVerdict ? { need: sentence(need.message), urgentAt: urgentAt(situation) } : undefined;
}

export function judge(situation: Situation): Verdict {
  const { leaf, record, snapshot } = situation;
  const made = [record.staged?.certificate, leaf.certificate].find((each) => each && isOurs(each));
  let found: Judgement | undefined;
  for (const check of CHECKS) found ??= check(situation);
  found ??= healthy(situation);
  if (snapshot.secret?.paused) found = paused(situation, found);
  return {
    ...found,
    message: [found.message, ...snapshot.passedOver.map((note) => `Passed over: ${note}.`)].join(
      '\n',
    ),
    step: pendingStep(situation),
    ready:
      !leaf.fault &&
      snapshot.sawEveryTarget &&
      !misconfiguration(situation) &&
      situation.callers.every((caller) => works(situation, caller)),
    leaf: leaf.certificate,
    fulfilment: fulfilmentOf(situation),
    writable: isWritable(situation),
    warnings: warningsOf(situation, found),
    holdings: situation.takesStock ? holdingsOf(situation) : undefined,
    deferrable: deferrableOf(situation, found),
    rotatedAt: made && issuedAt(made),
    notBefore: leaf.certificate && issuedAt(leaf.certificate),
    notAfter: leaf.path ? expiryOf(leaf.path) : leaf.certificate?.notAfter,
  };
}
