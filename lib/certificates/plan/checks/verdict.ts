import type { Holdings, Result } from '../../../job/result.js';
import { union } from '../../../pki/bundle.js';
import type { Certificate } from '../../../pki/certificate.js';
import { expiryOf } from '../../../pki/chain.js';
import { isOurs, issuedAt } from '../../../pki/spec.js';
import { namesOf } from '../../../servers/caller.js';
import { gitAdvice } from '../../../servers/gitops/change.js';
import { holdingsOf } from '../../../servers/holdings.js';
import { timestamp } from '../../../util/time.js';
import { trust } from '../../record/record.js';
import { renewingOwner } from '../contend.js';
import { trustedUntil } from '../expire.js';
import { failingCallers, works } from '../facts/callers.js';
import { endsWithItsCa, lifetimeOf, specMismatch } from '../facts/exact-leaf.js';
import { appliedFromGit } from '../facts/git.js';
import { isAbsent, isCalled, isCreatedBeforeInstall } from '../facts/installation.js';
import { isFromIssuer } from '../facts/issuer.js';
import { deferrableNeed, nextNeed, urgentAt } from '../facts/needs.js';
import { dueAt } from '../facts/renewal.js';
import { nextEviction } from '../facts/unknown-cas.js';
import { type Reloading, reloadingIn } from '../reload.js';
import { secretObject, type Situation } from '../situation.js';
import { uncalled } from './callers.js';
import { CHECKS } from './checks.js';
import { misconfiguration } from './misconfiguration.js';
import { type Judgement, sentence, trustRemedy } from './remedies.js';

export interface Verdict extends Judgement {
  readonly notBefore?: number | undefined;
  /** The earliest expiry on the way from the leaf to its CA. */
  readonly notAfter?: number | undefined;
  /** When we last staged a CA or issued a leaf. */
  readonly rotatedAt?: number | undefined;
  readonly holdings?: Result['holdings'];
  readonly deferrable?: Result['deferrable'];
  /** Whatever else is known to renew it. */
  readonly owner: string | undefined;
  /** The leaf is valid, and every caller verifies it. */
  readonly ready: boolean;
  readonly leaf: Certificate | undefined;

  /** For a certificate that an object asks for. */
  readonly fulfilment: Fulfilment | undefined;
  /** Whether anything at all may be written for it. */
  readonly writable: boolean;
  readonly warnings: readonly string[];
  readonly revisitAt: number | undefined;
  /** Given where certrotor may write, and the Secret has a leaf for pods to follow. */
  readonly reloading: Reloading | undefined;
  /** Those at which it may change by itself, past ones too. */
  readonly instants: () => number[];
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
  if (!spec.exactLeaf || !leaf.certificate) return undefined;
  return {
    isMet:
      !leaf.fault &&
      !specMismatch(situation) &&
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
  if (!isCalled(situation) && !isCreatedBeforeInstall(situation)) return uncalled(situation);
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
      message: `The certificate is valid, ${spec.purpose !== 'server' ? 'and is injected nowhere' : 'but nothing points at its service yet'}.`,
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
    `${namesOf(unlisted)} is not in targets, and will block the next CA rotation. ${trustRemedy(situation, unlisted)}.`,
  ];
}

function deferrableOf(situation: Situation, { state, reason }: Judgement): Result['deferrable'] {
  const isOurTask =
    state === 'Due' && isWritable(situation) && !(situation.owner ?? renewingOwner(situation));
  const need = isOurTask ? deferrableNeed(situation) : undefined;
  const isTheVerdict = need && (reason === 'RolloutDeferred' || reason === need.reason);
  return isTheVerdict ? { need: sentence(need.message), urgentAt: urgentAt(situation) } : undefined;
}

export function judgeCertificate(situation: Situation): Verdict {
  const { leaf, record, snapshot } = situation;
  const made = [record.staged?.certificate, leaf.certificate].find((each) => each && isOurs(each));
  const writable = isWritable(situation);
  let found: Judgement | undefined;
  for (const check of CHECKS) found ??= check(situation);
  found ??= healthy(situation);
  if (snapshot.secret?.paused) found = paused(situation, found);
  const inGit = writable || snapshot.secret?.paused ? gitAdvice(appliedFromGit(situation)) : [];
  const isRemedy = ['AppliedFromGit', 'Conflict'].includes(found.reason);
  return {
    ...found,
    message: [
      found.message,
      ...(isRemedy ? inGit : []),
      ...snapshot.passedOver.map((note) => `Passed over: ${note}.`),
    ].join('\n'),
    owner: situation.owner ?? renewingOwner(situation),
    ready:
      !leaf.fault &&
      snapshot.sawEveryTarget &&
      !misconfiguration(situation) &&
      failingCallers(situation).length === 0,
    leaf: leaf.certificate,

    fulfilment: fulfilmentOf(situation),
    writable,
    revisitAt: writable ? nextNeed(situation) : undefined,
    reloading: writable ? reloadingIn(situation) : undefined,
    instants: () => instantsIn(situation),
    warnings: [...warningsOf(situation, found), ...(isRemedy ? [] : inGit)],
    holdings: situation.includeDetails ? holdingsIn(situation) : undefined,
    deferrable: deferrableOf(situation, found),
    rotatedAt: made && issuedAt(made),
    notBefore: leaf.certificate && issuedAt(leaf.certificate),
    notAfter: leaf.path ? expiryOf(leaf.path) : leaf.certificate?.notAfter,
  };
}

function instantsIn(situation: Situation): number[] {
  const { record, contents, inSight, callers, issuer } = situation;
  const certificates = [
    ...[contents.chain, inSight, trust(record), issuer?.roots ?? [], issuer?.ca?.above ?? []],
    ...[record.replaced, record.replacedCa].map((pair) => pair?.chain ?? []),
    ...callers.map(({ bundle }) => bundle.certificates),
  ].flat();
  return [
    ...certificates.flatMap(({ notBefore, notAfter }) => [notBefore, notAfter]),
    ...record.earlier.map((ca) => trustedUntil(situation, ca)),
    nextNeed(situation) ?? Infinity,
  ];
}

function holdingsIn(situation: Situation): Holdings {
  const { callers, contents, record, snapshot } = situation;
  const earlier = (snapshot.record?.earlier ?? []).map((ca): [string, number] => [
    ca.certificate.fingerprint,
    trustedUntil(situation, ca),
  ]);
  return {
    ...holdingsOf(contents.chain, callers, {
      cas: union(trust(record), contents.caEntry?.certificates ?? []),
      next: record.staged?.certificate,
      earlier: new Map(earlier),
    }),
    formerCas: record.formerCas,
  };
}
