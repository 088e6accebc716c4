// Which wave a cluster is in, and what keeps the waves after it from going.

import { ALL } from '../../certificates/sources/names.js';
import type { Cluster } from '../../clusters/cluster.js';
import type { Rollout } from '../../config/rollout.js';
import { isFailure, type Result, storedOf } from '../../job/result.js';
import { matchesSelector } from '../../util/selector.js';
import { timestamp } from '../../util/time.js';

/** Why a rotation may not start now. */
export interface Hold {
  readonly reason: 'RolloutDeferred' | 'RolloutHalted';
  readonly message: string;
  /** Given where only time has to pass. */
  readonly until?: number | undefined;
}

/** The first that it matches. A source that cannot be read may have a cluster of the first. */
export function waveOf({ waves = [] }: Rollout, { labels, unreadable }: Cluster): number {
  const index = unreadable
    ? 0
    : waves.findIndex(({ selector }) => matchesSelector(selector, labels));
  return index < 0 ? waves.length : index;
}

/** A selector with a slip in it would put the canaries among the last. */
export function emptyWaves(rollout: Rollout, all: readonly Cluster[]): string[] {
  const filled = new Set(all.map((cluster) => waveOf(rollout, cluster)));
  return (rollout.waves ?? []).flatMap(({ name }, index) =>
    filled.has(index) ? [] : `No cluster is in the wave ${name} of rollout.waves.`,
  );
}

/** What is found may be anyone's, and so stops only its own kind, or nobody could ever rotate. */
function stopsLaterWaves(result: Result, certificate: string): boolean {
  const { name, discovered } = result;
  return isFailure(result) && (!discovered || [ALL, certificate].includes(name));
}

/** Each renewal begins it anew, so one that is long beside the leaf's life would never end. */
export function endOfSoak(results: readonly Result[], soak: number): number {
  return results
    .map(storedOf)
    .reduce(
      (end, { notBefore, notAfter = Infinity, restartedAt = 0 }) =>
        notBefore === undefined
          ? end
          : Math.max(
              end,
              Math.max(notBefore, restartedAt) + Math.min(soak, (notAfter - notBefore) / 4),
            ),
      0,
    );
}

/** What one wave's results say to a later cluster that would rotate this certificate. */
export function holdOfWave(
  wave: string,
  results: readonly Result[],
  certificate: string,
  { soak = 0 }: Rollout,
  now: number,
): Hold | undefined {
  const failed = results.find((result) => stopsLaterWaves(result, certificate));
  if (failed) {
    const { name, cluster, state, reason } = failed;
    return {
      reason: 'RolloutHalted',
      message: `The rollout is halted at the wave ${wave}: ${name} is ${state} in ${cluster} (${reason}). Mend it there, and the rollout goes on.`,
    };
  }
  const own = results.filter(({ name }) => name === certificate);
  const busy = own.find((result) => {
    const { deferrable, actions } = result;
    const { state } = storedOf(result);
    return (
      deferrable !== undefined || state === 'Rotating' || (state === 'Due' && actions.length > 0)
    );
  });
  if (busy) {
    const message = `Its rotation waits for the wave ${wave}, where ${busy.cluster} has yet to finish its own.`;
    return { reason: 'RolloutDeferred', message };
  }
  const until = endOfSoak(own, soak);
  if (soak === 0 || until <= now) return undefined;
  const message = `Its rotation waits until ${timestamp(until)}, while the wave ${wave} soaks.`;
  return { reason: 'RolloutDeferred', message, until };
}
