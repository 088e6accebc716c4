// A bad setting must not reach every cluster at once. With `rollout`, a sweep first does everything
// but start the rotations that can wait. It then opens the gate for a few of those, knowing how the
// last went.

import type { Fleet } from '../clusters/fleet.js';
import { modeOf, type Operation } from '../job/operation.js';
import type { Result } from '../job/result.js';
import { DAY } from '../util/time.js';
import { type Batch, sweep, type SweepConfig, type SweepOptions } from './sweep.js';

/** For how long a rotation is blamed when its certificate is broken. */
const PROBATION = 7 * DAY;

export interface RolloutOptions extends Omit<SweepOptions, 'gate'> {
  /** Ends the first pass early enough to leave time for the waves. */
  readonly firstPassSignal?: AbortSignal;
  /** Workers do the sweep itself: only look, and report just the rotations that are started. */
  readonly startsOnly?: boolean;
}

/**
 * As `sweep`. Only a reconcile with no focus takes the rollout further. A rotation that is deferred
 * is reported as its cluster ends, and again when its wave has run or it is known to be left out.
 */
export async function* sweepAndRollOut(
  fleet: Fleet<SweepConfig>,
  operation: Operation,
  options: RolloutOptions = {},
): AsyncIterable<Batch> {
  const { rollout } = fleet.config;
  if (!rollout || operation.kind !== 'reconcile' || operation.focus) {
    yield* sweep(fleet, operation, options);
    return;
  }
  const { signal, firstPassSignal = signal, startsOnly, clusters = fleet.chosen } = options;
  // A wave that is only planned foretells the first pass's writes again, so those are kept back.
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
  for await (const batch of sweep(fleet, firstPass, { ...options, signal: firstPassSignal })) {
    const results: Result[] = [];
    for (const result of batch.results) {
      noteCasualty(result);
      const isDeferred = result.reason === 'RolloutDeferred';
      const verdict = { ...result, actions: [] };
      if (isDeferred) deferred.push(firstWritesStand || startsOnly ? verdict : result);
      results.push(isDeferred && !firstWritesStand ? verdict : result);
    }
    if (!startsOnly) yield { ...batch, results };
  }

  const tried = new Set<string>();
  let budget = rollout.maxClusters;
  // One cluster, then two, then four: a failure halts the rest of this sweep too.
  for (let size = 1; budget > 0 && !signal?.aborted; size *= 2) {
    const eligible = deferred.filter(
      ({ name, cluster }) => !casualties.has(name) && !tried.has(cluster),
    );
    const names = soonestClusters(eligible, Math.min(size, budget));
    const wave = new Set(
      eligible
        .filter(({ cluster }) => names.has(cluster))
        .map(({ cluster, name }) => idOf(cluster, name)),
    );
    if (wave.size === 0) break;

    // A cluster that refuses every write has used up no one else's turn.
    const started = new Set<string>();
    const batches = sweep(
      fleet,
      { ...operation, focus: { kind: 'wave' } },
      {
        ...options,
        onVisit: undefined,
        gate: { mayStart: (cluster, name) => wave.has(idOf(cluster, name)) },
        clusters: clusters.filter(({ name }) => names.has(name)),
      },
    );
    for await (const { cluster, results } of batches) {
      results.forEach(noteCasualty);
      if (names.has(cluster) && !results.every(wasRefused)) started.add(cluster);
      yield { cluster, results, complete: false };
    }

    deferred = deferred.filter(({ cluster, name }) => !wave.has(idOf(cluster, name)));
    for (const name of names) tried.add(name);
    budget -= started.size;
  }

  for (const result of deferred) {
    const casualty = casualties.get(result.name);
    if (startsOnly && !casualty) continue;
    const results = [casualty ? halted(result, casualty) : result];
    yield { cluster: result.cluster, results, complete: false };
  }
}

function idOf(cluster: string, certificate: string): string {
  return JSON.stringify([cluster, certificate]);
}

function soonestClusters(deferred: readonly Result[], count: number): Set<string> {
  const byExpiry = deferred.toSorted(
    (a, b) => (a.notAfter ?? 0) - (b.notAfter ?? 0) || a.cluster.localeCompare(b.cluster),
  );
  return new Set([...new Set(byExpiry.map(({ cluster }) => cluster))].slice(0, count));
}

function wasRefused({ state, actions }: Result): boolean {
  return state === 'Broken' && actions.length === 0;
}

function halted(result: Result, casualty: Result): Result {
  const message = `The rollout is halted: this certificate is broken in ${casualty.cluster} after its rotation (${casualty.reason}). Mend it there, and the rollout goes on.`;
  return { ...result, reason: 'RolloutHalted', message };
}
