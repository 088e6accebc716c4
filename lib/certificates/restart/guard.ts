// A restart is a write like any other: it must not turn a call that works into one that fails.
import type { Caller } from '../../servers/caller.js';
import { inertiaOf, type Workload } from '../../servers/workloads.js';
import type { Case } from './case.js';

export interface Restart {
  readonly workload: Workload;
  /** The webhooks that are opened for its new pods, under `breakDeadlock`. */
  readonly bypassed: readonly Caller[];
}

export type Harm =
  | { readonly kind: 'distrusted'; readonly callers: readonly Caller[] }
  /** A change to its template would replace no pod. */
  | { readonly kind: 'inert'; readonly why: string }
  /** It would have no ready pod for a while. `until`: when that is the lesser harm, if ever. */
  | { readonly kind: 'gap'; readonly why: string; readonly until: number | undefined }
  | { readonly kind: 'deadlock' };

/** The webhooks that refuse its restart as things stand, or would as soon as that has begun. */
export function blockersOf({ guards, failingGuards, pace }: Case): readonly Caller[] {
  return [...new Set([...failingGuards, ...(pace.way === 'gap' ? guards.pods : [])])];
}

/** A rollout that takes no pod away costs nothing to try, if a sound pod or a condition may let it by. */
function mayGetPast({ lags, serving, pace }: Case, { target, admission }: Caller): boolean {
  const refused = new Set(
    lags.flatMap(({ pod, refusedBy }) => (refusedBy.includes(target) ? pod.metadata.name : [])),
  );
  return (
    pace.way === 'surge' && (refused.size < serving || Boolean(admission?.matchConditions?.length))
  );
}

export function harmOfRestart(given: Case, { workload, bypassed }: Restart): Harm | undefined {
  const { stranded, failingGuards, pace, serving, fails, isCertain, now, lastMoment } = given;
  if (workload.spec.replicas === 0) return undefined;
  if (stranded.length > 0) return { kind: 'distrusted', callers: stranded };

  const inertia = inertiaOf(workload);
  const isInTheWay = (caller: Caller): boolean =>
    !bypassed.includes(caller) && !mayGetPast(given, caller);
  if (failingGuards.some((caller) => inertia ?? isInTheWay(caller))) return { kind: 'deadlock' };
  if (inertia) return { kind: 'inert', why: inertia };
  if (pace.way !== 'gap' || serving === 0) return undefined;

  // A listed workload comes here although no pod is known to lag, and then no lasting gap may be near.
  const hasEnd =
    fails ||
    given.lags.length > 0 ||
    (!given.hasLoaded && Boolean(given.goal.record.pastLeaves?.length));
  const until = isCertain && hasEnd && !blockersOf(given).some(isInTheWay) ? lastMoment : undefined;
  return until !== undefined && (fails || now >= until)
    ? undefined
    : { kind: 'gap', why: pace.why, until };
}
