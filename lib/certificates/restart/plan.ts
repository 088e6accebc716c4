// The whole rule for pods, without I/O. A rotation is done when every ready pod serves the new leaf.
// Pods get a while to reload. Then their workload is restarted, if the guard lets it, when the
// rollout does, and after any other in the cluster.
import { RECONCILE, toDo } from '../../job/remedy.js';
import type { Result, Status } from '../../job/result.js';
import { isBlamedBy } from '../../servers/admission.js';
import { namesOf } from '../../servers/caller.js';
import { failureOf, hasOldPods, type Workload, workloadObject } from '../../servers/workloads.js';
import { SECOND, timestamp } from '../../util/time.js';
import { clamp } from '../../util/values.js';
import { sentence } from '../plan/checks/remedies.js';
import { type Approved, approveRestart } from '../plan/guard.js';
import { keeps } from '../spec.js';
import { type Case, SHORT_TURN, TO_PROGRESS, TO_RELOAD } from './case.js';
import { blockersOf, type Harm, type Restart } from './guard.js';
import { deadlockOf, heldOf, needOf, stuckOf } from './messages.js';

const LOOK_AGAIN = { least: 2 * SECOND, most: 30 * SECOND };

/** How one workload stands. Without a status, there is nothing to say. */
export interface Standing extends Pick<Result, 'revisitAt' | 'deferrable'> {
  readonly status?: Status | undefined;
  /** Whether its pods soon serve the leaf with no one's help. Omitted: they may. */
  readonly isOnItsWay?: boolean | undefined;
  readonly approved?: Approved<Restart> | undefined;
}

/** A case with a workload, and the guard's word on restarting that. */
interface Reviewed extends Case, Restart {
  readonly workload: Workload;
  readonly harm: Harm | undefined;
}

type Rule = (reviewed: Reviewed) => Standing | undefined;

/** The first that finds something keeps the restart from being made now. */
const RULES: readonly Rule[] = [done, deadlocked, refused, begun, held, undone, notYet, notItsTurn];

export function planRestart(given: Case): Standing {
  const { workload, spec, denial, isCertain, isUrgent, urgentAt, now } = given;
  const between = betweenPods(given);
  if (between) return between;
  if (!isCertain && !isUrgent) return { revisitAt: urgentAt };
  if (given.askedAt < given.reloadBy && given.begunAt === undefined) return reloading(given);
  if (!workload)
    return leftToUser(given, denial ?? 'it is of no Deployment, StatefulSet or DaemonSet');

  const bypassed = blockersOf(given).filter(
    (each) => spec.breakDeadlock && !denial && keeps(spec, each),
  );
  const review = approveRestart(given, { workload, bypassed });
  const approved = 'step' in review ? review : undefined;
  const reviewed = { ...given, workload, bypassed, harm: 'step' in review ? undefined : review };
  let found: Standing | undefined;
  for (const rule of RULES) found ??= rule(reviewed);
  return (
    found ?? {
      ...pending(given, toDo('restart it', RECONCILE), now),
      deferrable: isUrgent ? undefined : { need: needOf(given), urgentAt },
      approved,
    }
  );
}

/** The server's own verdict says that calls fail meanwhile. */
function betweenPods(given: Case): Standing | undefined {
  const { workload, isBetweenPods, isDown, begunAt } = given;
  if (!workload || !isBetweenPods || isDown || begunAt === undefined) return undefined;
  return failureOf(workload) === undefined
    ? onItsWay(given, begunAt)
    : { status: stuckOf(given, workload, begunAt), isOnItsWay: false };
}

function reloading(given: Case): Standing {
  const { workload, denial, reloadBy } = given;
  const message = `${needOf(given)} It has until ${timestamp(reloadBy)} to load the new one by itself.`;
  return {
    status: { state: 'Rotating', reason: 'AwaitingReload', message },
    revisitAt: reloadBy,
    isOnItsWay: workload && !denial ? true : undefined,
  };
}

/** Only a listed workload comes this far with no pod that lags. */
function done({
  workload,
  lags,
  isDown,
  hasLoaded,
  begunAt,
  retryAt,
  harm,
}: Reviewed): Standing | undefined {
  const wasRestarted = retryAt !== undefined && (begunAt === undefined || !hasOldPods(workload));
  return lags.length === 0 && !isDown && (wasRestarted || (harm && hasLoaded)) ? {} : undefined;
}

function needsGap({ failingGuards, bypassed }: Reviewed): boolean {
  return failingGuards.some((caller) => bypassed.includes(caller));
}

function deadlocked(reviewed: Reviewed): Standing | undefined {
  const { workload, harm, failingGuards, refusal, retryAt = 0, now } = reviewed;
  const complaint = refusal ?? (needsGap(reviewed) ? undefined : failureOf(workload));
  const isBlamed = failingGuards.some((caller) => isBlamedBy(complaint ?? '', caller));
  const hasTried = needsGap(reviewed) && now < retryAt;
  if (harm?.kind !== 'deadlock' && !isBlamed && !hasTried) return undefined;
  return {
    status: deadlockOf(reviewed),
    revisitAt: hasTried ? retryAt : undefined,
    isOnItsWay: false,
  };
}

function refused(reviewed: Reviewed): Standing | undefined {
  const { refusal } = reviewed;
  if (refusal === undefined) return undefined;
  const message = `${needOf(reviewed)} Its restart was refused: ${sentence(refusal)}`;
  return { status: { state: 'Broken', reason: 'RestartFailed', message }, isOnItsWay: false };
}

/** A restart counts when its pods serve the leaf. */
function begun(reviewed: Reviewed): Standing | undefined {
  const { workload, begunAt, lastPodAt, harm, now } = reviewed;
  // A controller that was refused tries ever more seldom. A new template makes it try at once.
  if (begunAt === undefined || harm?.kind === 'inert' || needsGap(reviewed)) return undefined;
  return failureOf(workload) === undefined && now < Math.max(begunAt, lastPodAt) + TO_PROGRESS
    ? pending(reviewed, 'It is being restarted.', begunAt)
    : { status: stuckOf(reviewed, workload, begunAt), isOnItsWay: false };
}

function held(reviewed: Reviewed): Standing | undefined {
  const { harm, denial } = reviewed;
  if (harm?.kind === 'distrusted') {
    const message = `${needOf(reviewed)} Do not restart it, since ${namesOf(harm.callers)} would refuse what a new pod loads.`;
    return { status: { state: 'Due', reason: 'StaleCertificateServed', message } };
  }
  if (harm?.kind === 'inert') return leftToUser(reviewed, `it ${harm.why}`);
  if (harm?.kind !== 'gap') return denial === undefined ? undefined : leftToUser(reviewed, denial);

  const blockers = blockersOf(reviewed);
  const effect =
    blockers.length > 0
      ? `${namesOf(blockers)} would then refuse its new pod`
      : 'calls would fail meanwhile';
  const until = denial === undefined ? harm.until : undefined;
  const later =
    until === undefined
      ? ''
      : `. It does so at ${timestamp(until)}, when a short gap is the lesser harm`;
  return leftToUser(reviewed, `it ${harm.why}, and ${effect}${later}`, until);
}

function undone(reviewed: Reviewed): Standing | undefined {
  const { retryAt = 0, now } = reviewed;
  if (now >= retryAt) return undefined;
  const cause = `something took certrotor's annotations off its pod template before the pods were replaced. It tries again at ${timestamp(retryAt)}`;
  return leftToUser(reviewed, cause, retryAt);
}

function notYet(reviewed: Reviewed): Standing | undefined {
  const { workload, goal, isListed, fails, isUrgent, urgentAt, lastMoment, deferring, now } =
    reviewed;
  if (
    !isListed &&
    !fails &&
    hasOldPods(workload) &&
    now < Math.min(goal.since + TO_RELOAD, lastMoment)
  )
    return pending(reviewed, 'Its pods are being replaced already.', goal.since);
  if (isUrgent) return undefined;
  if (now < goal.trustedAt)
    return pending(reviewed, 'It is restarted once the caBundles have spread.', goal.since);
  if (!goal.isCalm())
    return {
      status: pending(reviewed, 'It is restarted once the Secret has settled.', now).status,
      revisitAt: urgentAt,
    };
  if (!deferring) return undefined;
  const need = needOf(reviewed);
  const message = `${need} Its restart waits for its turn in the rollout.`;
  return {
    status: { state: 'Due', reason: 'RolloutDeferred', message },
    deferrable: { need, urgentAt },
    revisitAt: urgentAt,
  };
}

function notItsTurn(reviewed: Reviewed): Standing | undefined {
  const { workload, lags, underWay, fails, lastTurn, now } = reviewed;
  const ahead = underWay.find(({ object, at }) => {
    const until = fails
      ? at + SHORT_TURN
      : Math.min(at + TO_PROGRESS, lags.length > 0 ? lastTurn : Infinity);
    return object !== workloadObject(workload) && now < until;
  });
  return ahead && pending(reviewed, `It is restarted after ${ahead.object}.`, ahead.at);
}

/** Pods are not watched. Most rollouts take seconds, and a slow one is looked at less often. */
function onItsWay({ now }: Case, since: number): Standing {
  return {
    revisitAt: now + clamp((now - since) / 4, LOOK_AGAIN.least, LOOK_AGAIN.most),
    isOnItsWay: true,
  };
}

function pending(given: Case, next: string, since: number): Standing {
  return {
    status: { state: 'Rotating', reason: 'RestartPending', message: `${needOf(given)} ${next}` },
    ...onItsWay(given, since),
  };
}

function leftToUser(given: Case, cause: string, revisitAt?: number): Standing {
  const isFrozen = given.lags.some((lag) => lag.isFrozen);
  return { status: heldOf(given, cause), revisitAt, isOnItsWay: isFrozen ? false : undefined };
}
