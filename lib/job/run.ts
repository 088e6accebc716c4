import type { Cluster } from '../clusters/cluster.js';
import type { Fleet } from '../clusters/fleet.js';
import type { Visit, VisitOptions, Visitor } from '../clusters/sessions.js';
import type { KubeApi } from '../kube/api.js';
import { dryRun } from '../kube/dry-run.js';
import { once } from '../util/memo.js';
import type { Clock } from '../util/time.js';
import {
  type Focus,
  focusOf,
  type Mode,
  modeOf,
  type Operation,
  type RolloutGate,
} from './operation.js';
import type { Result } from './result.js';

/** One operation on the fleet: what all its runs share. */
export interface Sweep {
  readonly fleet: Fleet;
  readonly operation: Operation;
  readonly gate: RolloutGate;
  /** For work that its runs share, and that none of them may stop alone. */
  readonly signal: AbortSignal;
  /** Hands in a result, for any cluster. */
  report(result: Result): void;
  /** A queue of its own. Visits that others wait for must not stand behind those. */
  visitor(): Visitor;
  /** Rejects with a `UsageError` if there is no hub. */
  useHub<T>(work: (api: KubeApi) => Promise<T>): Promise<T>;
}

/** A sweep's visit to one cluster. Unless its mode is `apply`, its `api` is a dry run. */
export interface Run extends Visit {
  readonly withNewDeadline: <T>(work: (run: Run) => Promise<T>) => Promise<T>;
  readonly sweep: Sweep;
  readonly clock: Clock;
  readonly mode: Mode;
  readonly focus?: Focus | undefined;
}

export function startSweep(
  given: Pick<Sweep, 'fleet' | 'operation' | 'gate' | 'report'>,
  options: VisitOptions,
): Sweep {
  const { fleet } = given;
  const hub = once((): Promise<Cluster> => fleet.findHub());
  const visitHub = fleet.sessions.outOfTurn(options);
  return {
    ...given,
    signal: options.signal ?? new AbortController().signal,
    visitor: () => fleet.sessions.visitor(options),
    useHub: async (work) => visitHub(await hub(), ({ api }) => work(api)),
  };
}

export function startRun(sweep: Sweep, visit: Visit, operation = sweep.operation): Run {
  const mode = modeOf(operation);
  const connect = mode === 'apply' ? undefined : dryRun();
  const about = { sweep, clock: sweep.fleet.clock, mode, focus: focusOf(operation) };
  const runOf = (each: Visit): Run => ({
    ...each,
    ...about,
    api: connect?.(each.api) ?? each.api,
    withNewDeadline: (work) => each.withNewDeadline((next) => work(runOf(next))),
  });
  return runOf(visit);
}

/** Takes a command that only looks through the chosen clusters. */
export function inspectEach<T>(
  fleet: Fleet,
  operation: Operation,
  signal: AbortSignal,
  work: (run: Run) => Promise<T>,
): Promise<T[]> {
  const gate = { mayStart: () => true };
  const sweep = startSweep({ fleet, operation, gate, report: () => undefined }, { signal });
  const visit = sweep.visitor();
  return Promise.all(
    fleet.chosen.map((cluster) => visit(cluster, (stay) => work(startRun(sweep, stay)))),
  );
}
