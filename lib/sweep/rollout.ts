// A bad setting must not reach every cluster at once. With `rollout`, a sweep first does everything
// but start the rotations that can wait. It then starts a few of those, knowing how the last went.

import type { Result } from '../job/result.js';
import { DAY } from '../util/time.js';
import { accumulate, sweep, type SweepOptions } from './sweep.js';

/** For how long a rotation is blamed when its certificate is broken. */
const PROBATION = 7 * DAY;

export interface RolloutOptions extends SweepOptions {
  /** Ends the first pass early enough to leave time for the second. */
  readonly firstPassSignal?: AbortSignal;
  /** Workers do the sweep itself: only look, and report just the rotations that are started. */
  readonly startsOnly?: boolean;
}

/** For the whole fleet. Any narrower `sweep` starts nothing that can wait while `rollout` is set. */
export async function sweepAndRollOut(options: RolloutOptions): Promise<Result[]> {
  const { config, clock, mode, signal, firstPassSignal = signal, startsOnly } = options;
  if (!config.rollout || mode === 'status') return sweep(options);

  let results = await sweep({
    ...options,
    mode: startsOnly ? 'plan' : mode,
    signal: firstPassSignal,
  });
  const started: Result[] = [];
  const tried = new Set<string>();
  let budget = config.rollout.maxClusters;

  // One cluster, then two, then four: a failure halts the rest of this sweep too.
  for (let wave = 1; budget > 0 && !signal?.aborted; wave *= 2) {
    const halted = casualties(results, clock.now());
    const waiting = results
      .filter(
        ({ reason, name, cluster }) =>
          reason === 'RolloutDeferred' && !halted.has(name) && !tried.has(cluster),
      )
      .sort((a, b) => (a.notAfter ?? 0) - (b.notAfter ?? 0));
    const names = new Set(
      [...new Set(waiting.map(({ cluster }) => cluster))].slice(0, Math.min(wave, budget)),
    );
    if (names.size === 0) break;

    const clusters = options.clusters.filter(({ name }) => names.has(name));
    const starting = new Set(waiting.map(({ name }) => name));
    const outcome = await sweep({ ...options, clusters, starting });
    for (const name of names) tried.add(name);
    // A cluster that refused every write has used up no one else's turn.
    const refused = (name: string): boolean =>
      outcome.every(
        (result) =>
          result.cluster !== name || (result.state === 'Broken' && result.actions.length === 0),
      );
    budget -= [...names].filter((name) => !refused(name)).length;
    started.push(...outcome);
    results =
      mode === 'plan'
        ? accumulate(withoutActionsOf(results, outcome), outcome)
        : accumulate(results, outcome);
  }

  const halted = casualties(results, clock.now());
  const explained = results.map((result) => explainHalt(result, halted.get(result.name)));
  return startsOnly
    ? [
        ...started,
        ...explained
          .filter(({ reason }) => reason === 'RolloutHalted')
          .map((result) => ({ ...result, actions: [] })),
      ]
    : explained;
}

/** For each certificate, a cluster where it is broken after a rotation. */
function casualties(results: readonly Result[], now: number): Map<string, Result> {
  const broken = results.filter(
    ({ state, rotatedAt = -Infinity }) => state === 'Broken' && now - rotatedAt < PROBATION,
  );
  return new Map(broken.map((result) => [result.name, result]));
}

/** A second plan for the same certificate foretells the first one's writes again. */
function withoutActionsOf(results: readonly Result[], again: readonly Result[]): Result[] {
  return results.map((result) =>
    again.some(({ cluster, name }) => cluster === result.cluster && name === result.name)
      ? { ...result, actions: [] }
      : result,
  );
}

function explainHalt(result: Result, casualty: Result | undefined): Result {
  if (result.reason !== 'RolloutDeferred' || !casualty) return result;
  const message = `The rollout is halted: this certificate is broken in ${casualty.cluster} after its rotation (${casualty.reason}). Mend it there, and the rollout goes on.`;
  return { ...result, reason: 'RolloutHalted', message };
}
