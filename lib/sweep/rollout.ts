// A bad setting must not reach every cluster at once. With `rollout`, a sweep first does everything
// but start the rotations that can wait. It then opens the gate for a few of those, knowing how the
// last went.

import type { Fleet } from '../clusters/fleet.js';
import { modeOf, type Operation } from '../job/operation.js';
import { merged, type Result } from '../job/result.js';
import { DAY } from '../util/time.js';
import { collect, sweep, type SweepConfig, type SweepOptions } from './sweep.js';

/** For how long a rotation is blamed when its certificate is broken. */
const PROBATION = 7 * DAY;

export interface RolloutOptions extends Omit<SweepOptions, 'gate'> {
  /** Ends the first pass early enough to leave time for the waves. */
  readonly firstPassSignal?: AbortSignal;
  /** Workers do the sweep itself: only look, and report just the rotations that are started. */
  readonly startsOnly?: boolean;
}

/** As `sweep`. Only a reconcile with no focus takes the rollout further. */
export async function* sweepAndRollOut(
  fleet: Fleet<SweepConfig>,
  operation: Operation,
  options: RolloutOptions = {},
): AsyncIterable<Result> {
  const { rollout } = fleet.config;
  if (!rollout || operation.kind !== 'reconcile' || operation.focus)
    return yield* sweep(fleet, operation, options);
  const { signal, firstPassSignal = signal, startsOnly, clusters = fleet.chosen } = options;
  // A wave that is only planned foretells the first pass's writes again.
  const firstWritesStand = !startsOnly && modeOf(operation) === 'apply';

  /** For each certificate, a cluster where it is broken after a rotation. */
  const casualties = new Map<string, Result>();
  function noteCasualty(result: Result): void {
    const { state, rotatedAt = -Infinity } = result;
    if (state === 'Broken' && fleet.clock.now() - rotatedAt < PROBATION)
      casualties.set(result.name, result);
  }

  let deferred: Result[] = [];
  const firstPass = startsOnly ? { ...operation, plan: true } : operation;
  for await (const result of sweep(fleet, firstPass, { ...options, signal: firstPassSignal })) {
    noteCasualty(result);
    if (result.reason === 'RolloutDeferred') deferred.push(result);
    else if (!startsOnly) yield result;
  }

  const tried = new Set<string>();
  let budget = rollout.maxClusters;
  // One cluster, then two, then four: a failure halts the rest of this sweep too.
  for (let size = 1; budget > 0 && !signal?.aborted; size *= 2) {
    const eligible = deferred.filter(
      ({ name, cluster }) => !casualties.has(name) && !tried.has(cluster),
    );
    const names = soonestClusters(eligible, Math.min(size, budget));
    const wave = eligible.filter(({ cluster }) => names.includes(cluster));
    if (wave.length === 0) break;

    const mayStart = (cluster: string, name: string): boolean =>
      wave.some((each) => each.cluster === cluster && each.name === name);
    const outcome = await collect(
      sweep(
        fleet,
        { ...operation, focus: { kind: 'wave' } },
        {
          ...options,
          gate: { mayStart },
          clusters: clusters.filter(({ name }) => names.includes(name)),
        },
      ),
    );
    outcome.forEach(noteCasualty);
    yield* firstWritesStand ? merged([...wave, ...outcome]) : outcome;

    deferred = deferred.filter((each) => !wave.includes(each));
    for (const name of names) tried.add(name);
    budget -= names.filter((name) => !refusedEveryWrite(name, outcome)).length;
  }

  for (const result of deferred) {
    const casualty = casualties.get(result.name);
    if (!startsOnly) yield casualty ? halted(result, casualty) : result;
    else if (casualty) yield { ...halted(result, casualty), actions: [] };
  }
}

function soonestClusters(deferred: readonly Result[], count: number): string[] {
  const byExpiry = deferred.toSorted(
    (a, b) => (a.notAfter ?? 0) - (b.notAfter ?? 0) || a.cluster.localeCompare(b.cluster),
  );
  return [...new Set(byExpiry.map(({ cluster }) => cluster))].slice(0, count);
}

/** Such a cluster has used up no one else's turn. */
function refusedEveryWrite(cluster: string, outcome: readonly Result[]): boolean {
  return outcome
    .filter((result) => result.cluster === cluster)
    .every(({ state, actions }) => state === 'Broken' && actions.length === 0);
}

function halted(result: Result, casualty: Result): Result {
  const message = `The rollout is halted: this certificate is broken in ${casualty.cluster} after its rotation (${casualty.reason}). Mend it there, and the rollout goes on.`;
  return { ...result, reason: 'RolloutHalted', message };
}
