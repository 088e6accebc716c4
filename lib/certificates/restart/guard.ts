// A restart is a write like any other: it must not turn a call that works into one that fails.
import type { Caller } from '../../servers/caller.js';
import { inertiaOf, paceOf, type Workload } from '../../servers/workloads.js';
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
export function blockersOf({ workload, guards, serving, fails }: Case): readonly Caller[] {
  if (fails) return [...new Set([...guards.pods, ...guards.workload])];
  return (workload ? paceOf(workload, serving).way === 'gap' : serving <= 1) ? guards.pods : [];
}

/** A rollout that takes no pod away costs nothing to try, if a sound pod or a condition may let it by. */
function mayGetPast({ lags, serving }: Case, blockers: readonly Caller[]): boolean {
  const failing = new Set(
    lags.flatMap(({ pod, isFailing }) => (isFailing ? pod.metadata.name : [])),
  );
  return (
    failing.size < serving || blockers.every(({ admission }) => admission?.matchConditions?.length)
  );
}

export function harmOfRestart(given: Case, { workload, bypassed }: Restart): Harm | undefined {
  const { lags, serving, fails, isCertain, now, lastMoment } = given;
  const stranded = lags.flatMap((lag) => lag.stranded);
  if (stranded.length > 0) return { kind: 'distrusted', callers: stranded };
  if (workload.spec.replicas === 0) return undefined;

  const inertia = inertiaOf(workload);
  const pace = paceOf(workload, serving);
  const blockers = blockersOf(given).filter((caller) => inertia ?? !bypassed.includes(caller));
  if (
    fails &&
    blockers.length > 0 &&
    (inertia ?? !(pace.way === 'surge' && mayGetPast(given, blockers)))
  )
    return { kind: 'deadlock' };
  if (inertia) return { kind: 'inert', why: inertia };

  // A listed workload comes here although no pod is known to lag, and then no lasting gap may be near.
  const hasEnd =
    lags.length > 0 || (!given.hasLoaded && Boolean(given.goal.record.pastLeaves?.length));
  const until = isCertain && hasEnd && blockers.length === 0 ? lastMoment : undefined;
  const isHarmful = pace.way === 'gap' && serving > 0 && !fails && now < (until ?? Infinity);
  return isHarmful ? { kind: 'gap', why: pace.why, until } : undefined;
}
