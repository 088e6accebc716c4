// All that is known of one workload whose pods lag, and the times by which it goes.
import type { Caller } from '../../servers/caller.js';
import { type Pace, paceOf, type Workload, workloadObject } from '../../servers/workloads.js';
import { MINUTE } from '../../util/time.js';
import { clamp } from '../../util/values.js';
import { urgentBefore } from '../plan/facts/needs.js';
import type { Turn } from '../record/record.js';
import type { CertificateSpec } from '../spec.js';
import type { Goal, Lag } from './lag.js';
import { restartFor } from './marks.js';

/** The kubelet updates a volume within a minute and a half. */
export const TO_RELOAD = 3 * MINUTE;
/** Without a new pod for this long, a restart is stuck. It is a Deployment's own default. */
export const TO_PROGRESS = 10 * MINUTE;
/** Two sweeps of the usual schedule. */
const LAST_MOMENT = 10 * MINUTE;
/** For how long a restart stands in the way of one whose calls fail, or are about to. */
export const SHORT_TURN = MINUTE;

/** A workload that may need a restart, or the pods that have none. */
export interface Subject {
  readonly workload: Workload | undefined;
  readonly lags: readonly Lag[];
  /** It is under `restart`, and owed one for this leaf. */
  readonly isListed: boolean;
  /** How many of its pods take calls of the API server, for this certificate or another. */
  readonly serving: number;
  /** There are such pods, and each is known to have the leaf. */
  readonly hasLoaded: boolean;
  /** It should serve this certificate, and its own webhook lets it have no pod. */
  readonly isDown: boolean;
  /** It has just been restarted for this leaf, has no pod that lags, and calls do not arrive yet. */
  readonly isBetweenPods: boolean;
  /** The webhooks that it serves, and that fail closed on its new pods or on itself. */
  readonly guards: Readonly<Record<'pods' | 'workload', readonly Caller[]>>;
  /** The callers, of whatever certificate, that would refuse what a new pod of it loads. */
  readonly stranded: readonly Caller[];
  /** A Service selects its pods by a label that a new one lacks, as a leader's. */
  readonly isPinned: boolean;
  /** A label selector for its pods. */
  readonly selector: string;
  /** When the newest of its pods was made. */
  readonly lastPodAt: number;
  /** Why certrotor is not to write to it. */
  readonly denial?: string | undefined;
  /** Why the API server has just refused its restart. */
  readonly refusal?: string | undefined;
}

export interface Circumstances {
  readonly spec: CertificateSpec;
  readonly goal: Goal;
  readonly now: number;
  /** When the run began to ask the pods what they serve. */
  readonly askedAt: number;
  /** The longest that it may be until the next run, where that is known. */
  readonly interval?: number | undefined;
  /** Start none that can wait for its turn in a rollout. */
  readonly deferring: boolean;
  /** `retire` needs proof, so nothing waits, and a pod that cannot be seen is restarted too. */
  readonly isDemanded: boolean;
  /** The restarts of the cluster that have begun, and are not done. */
  readonly underWay: readonly Turn[];
}

export interface Case extends Subject, Circumstances {
  /** All calls to one of its pods fail already. */
  readonly fails: boolean;
  /** Those of its guards that fail already. */
  readonly failingGuards: readonly Caller[];
  readonly pace: Pace;
  /** It is known to need a restart. A pod that cannot be seen may have reloaded. */
  readonly isCertain: boolean;
  readonly isUrgent: boolean;
  /** When calls to it fail. */
  readonly end: number;
  readonly reloadBy: number;
  readonly urgentAt: number;
  /** From when a short gap is better than the lasting one. */
  readonly lastMoment: number;
  /** From when it waits for no other restart. */
  readonly lastTurn: number;
  /** Of its restart for this leaf, as its pod template has it. */
  readonly begunAt: number | undefined;
  /** Given once a restart has been tried: when it may be tried again. */
  readonly retryAt: number | undefined;
}

export function caseOf(subject: Subject, circumstances: Circumstances): Case {
  const { workload, lags, isListed, isDown, guards } = subject;
  const { spec, goal, now, isDemanded, interval = 0 } = circumstances;
  const { record } = goal;
  // A further leaf gives no further time to a pod that has not loaded the one before.
  const since = Math.min(goal.since, ...lags.map((lag) => lag.since));
  const working = lags.filter(({ isFailing }) => !isFailing);
  const worksFor = ({ pod }: Lag): boolean =>
    working.some((each) => each.pod.metadata.name === pod.metadata.name);
  const fails = isDown || !lags.every(worksFor);
  const [first = record.pastLeaves?.at(-1)] = (fails ? lags : working).toSorted(
    (a, b) => a.notAfter - b.notAfter,
  );
  const { notBefore = since, notAfter: end = since } = first ?? {};
  const left = Math.max(end - since, 0);
  // On a slow schedule, the last run before the end is the last chance.
  const lastMoment =
    end -
    Math.max(Math.min(LAST_MOMENT, left / 4), interval > LAST_MOMENT / 2 ? interval + MINUTE : 0);
  const urgentAt = Math.min(end - urgentBefore(end - notBefore, spec), lastMoment);
  const isFrozen = lags.some((lag) => lag.isFrozen);

  const begunAt = workload && restartFor(workload, spec, goal, now);
  const noted = record.restarts?.find(
    ({ object }) => workload && object === workloadObject(workload),
  );
  const triedAt = begunAt ?? noted?.at;
  // Often near the leaf's end and seldom far from it, so that undoing a restart makes no loop.
  const pauseAfter = (time: number): number =>
    clamp(Math.abs((isDown ? since : end) - time) / 2, MINUTE, fails ? 10 * MINUTE : Infinity);

  return {
    ...subject,
    ...circumstances,
    fails,
    failingGuards: [...new Set([...guards.pods, ...guards.workload])].filter(
      ({ target }) => isDown || lags.some(({ refusedBy }) => refusedBy.includes(target)),
    ),
    pace: paceIn(subject),
    isCertain: isListed || isDown || isFrozen || lags.some(({ isSeen }) => isSeen),
    isUrgent: fails || isDemanded || now > urgentAt || lags.some((lag) => lag.isUrgent),
    end,
    urgentAt,
    reloadBy: isListed || isFrozen || fails ? -Infinity : since + Math.min(TO_RELOAD, left / 2),
    lastMoment,
    lastTurn: end - Math.min(SHORT_TURN, left / 4),
    begunAt,
    retryAt: triedAt === undefined ? undefined : triedAt + pauseAfter(triedAt),
  };
}

function paceIn({ workload, serving, isPinned }: Subject): Pace {
  if (isPinned) return { way: 'gap', why: 'is selected by a label that its new pods lack' };
  if (workload) return paceOf(workload, serving);
  return serving > 1 ? { way: 'rolling' } : { way: 'gap', why: 'is the only pod' };
}
