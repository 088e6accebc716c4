// A bad setting must not reach every cluster at once. With `rollout`, a sweep first does everything
// but start the rotations that can wait. It then starts those that the gate lets through, a few at a
// time, knowing how the last went.

import type { Cluster } from '../../clusters/cluster.js';
import type { Fleet } from '../../clusters/fleet.js';
import type { Rollout } from '../../config/rollout.js';
import { modeOf, type Operation } from '../../job/operation.js';
import { isFailure, type Result, withWarnings } from '../../job/result.js';
import { timestamp } from '../../util/time.js';
import { type Batch, sweep, type SweepConfig, type SweepOptions } from '../sweep.js';
import { createGate, type Gate } from './gate.js';
import { requestInWaves } from './requests.js';
import { emptyWaves, type Hold, waveOf } from './waves.js';

export interface RolloutOptions extends Omit<SweepOptions, 'gate'> {
  /** Ends the first pass early enough to leave time for the rotations. */
  readonly firstPassSignal?: AbortSignal;
  /** Workers do the sweep itself: only look, and report just the rotations that are started or held. */
  readonly startsOnly?: boolean;
}

type Reconcile = Extract<Operation, { kind: 'reconcile' }>;

/**
 * As `sweep`. Only a reconcile with no focus takes the rollout further. A rotation that is deferred
 * is reported as its cluster ends, and again when it has been started or it is known what holds it.
 */
export async function* sweepAndRollOut(
  fleet: Fleet<SweepConfig>,
  operation: Operation,
  options: RolloutOptions = {},
): AsyncIterable<Batch> {
  const { rollout } = fleet.config;
  if (rollout && operation.kind === 'request' && operation.inWaves) {
    yield* requestInWaves(fleet, operation, rollout, options);
    return;
  }
  const goesFurther = operation.kind === 'reconcile' && !operation.focus;
  if (!rollout || !(goesFurther || operation.kind === 'status')) {
    yield* sweep(fleet, operation, options);
    return;
  }
  const { signal, firstPassSignal = signal, startsOnly, clusters = fleet.chosen } = options;
  // A start that is only planned foretells the first pass's writes again, so those are kept back.
  const firstWritesStand = !startsOnly && modeOf(operation) === 'apply';
  const gate = createGate(rollout, fleet.all, fleet.clock);

  const deferred: Result[] = [];
  const firstPass = startsOnly && goesFurther ? { ...operation, plan: true } : operation;
  for await (const batch of sweep(fleet, firstPass, { ...options, signal: firstPassSignal })) {
    const results: Result[] = [];
    for (const result of batch.results) {
      gate.see(result);
      const verdict = { ...result, actions: [] };
      if (result.deferrable) deferred.push(firstWritesStand || startsOnly ? verdict : result);
      results.push(result.deferrable && !firstWritesStand ? verdict : result);
    }
    if (!startsOnly) yield { ...batch, results };
  }
  const ahead = { clusters: leftOutAhead(rollout, fleet.all, clusters, deferred), signal };
  for await (const { results } of sweep(fleet, { kind: 'reconcile', plan: true }, ahead))
    for (const result of results) gate.see(result);

  const warnings = emptyWaves(rollout, fleet.all);
  const warned = (result: Result): Result => withWarnings(result, warnings);
  const begun = new Set<string>();
  if (goesFurther) {
    for await (const batch of startSome(fleet, operation, options, gate, deferred)) {
      for (const { cluster, name } of batch.results) begun.add(idOf(cluster, name));
      yield { ...batch, results: batch.results.map(warned) };
    }
  }
  for (const result of deferred.filter(({ cluster, name }) => !begun.has(idOf(cluster, name)))) {
    const hold = gate.holdOn(result);
    if (startsOnly && !hold) continue;
    yield { cluster: result.cluster, results: [warned(held(result, hold))], complete: false };
  }
}

/** To narrow a run to some clusters must not take them past the waves before theirs. */
function leftOutAhead(
  rollout: Rollout,
  all: readonly Cluster[],
  chosen: readonly Cluster[],
  deferred: readonly Result[],
): Cluster[] {
  const waiting = new Set(deferred.map(({ cluster }) => cluster));
  const seen = new Set(chosen.map(({ name }) => name));
  const last = chosen.reduce(
    (most, cluster) =>
      waiting.has(cluster.name) ? Math.max(most, waveOf(rollout, cluster)) : most,
    0,
  );
  return all.filter((cluster) => !seen.has(cluster.name) && waveOf(rollout, cluster) < last);
}

/** One cluster, then two, then four: a failure halts the rest of this sweep too. */
async function* startSome(
  fleet: Fleet<SweepConfig>,
  operation: Reconcile,
  options: RolloutOptions,
  gate: Gate,
  deferred: readonly Result[],
): AsyncIterable<Batch> {
  const { signal, clusters = fleet.chosen } = options;
  const tried = new Set<string>();
  let budget = fleet.config.rollout?.maxClusters ?? Infinity;
  for (let size = 1; budget > 0 && !signal?.aborted; size *= 2) {
    const eligible = deferred.filter(
      (result) => !tried.has(result.cluster) && !gate.holdOn(result),
    );
    const names = soonestClusters(eligible, Math.min(size, budget));
    if (names.size === 0) break;
    const admitted = new Set(eligible.map(({ cluster, name }) => idOf(cluster, name)));

    // A cluster that refuses every write has used up no one else's turn.
    const started = new Set<string>();
    const batches = sweep(
      fleet,
      { ...operation, focus: { kind: 'admitted' } },
      {
        ...options,
        onVisit: undefined,
        gate: {
          mayStart: (cluster, name) => names.has(cluster) && admitted.has(idOf(cluster, name)),
        },
        clusters: clusters.filter(({ name }) => names.has(name)),
      },
    );
    for await (const { cluster, results } of batches) {
      for (const result of results) gate.seeOutcome(result);
      if (names.has(cluster) && !results.every(wasRefused)) started.add(cluster);
      yield { cluster, results, complete: false };
    }
    for (const name of names) tried.add(name);
    budget -= started.size;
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

function held(result: Result, hold: Hold | undefined): Result {
  const { deferrable } = result;
  if (!hold || !deferrable || isFailure(result)) return result;
  const { reason, until = 0 } = hold;
  const { need, urgentAt } = deferrable;
  const message = `${need} ${hold.message} From ${timestamp(urgentAt)} it is urgent, and waits for nothing.`;
  return {
    ...result,
    state: 'Due',
    reason,
    message,
    heldUntil: until ? Math.min(until, urgentAt) : undefined,
  };
}
