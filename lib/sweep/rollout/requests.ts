// `rotate --waves`: what a person asked for, one wave after another. It waits for no window.

import { ALL } from '../../certificates/sources/names.js';
import type { Cluster } from '../../clusters/cluster.js';
import type { Fleet } from '../../clusters/fleet.js';
import type { Rollout } from '../../config/rollout.js';
import { focusOf, type RequestOperation } from '../../job/operation.js';
import { type ReasonEntry, REASONS } from '../../job/reasons.js';
import { isFailure, merged, type Result, storedOf, withWarnings } from '../../job/result.js';
import { UsageError } from '../../util/errors.js';
import { type Batch, collect, sweep, type SweepConfig, type SweepOptions } from '../sweep.js';
import { emptyWaves, endOfSoak, waveOf } from './waves.js';

/** Why the next wave may not start. */
function objectionIn(results: readonly Result[]): string | undefined {
  const found =
    results.find(isFailure) ?? results.find((each) => storedOf(each).state === 'Rotating');
  return found && `${found.name} is ${found.state} in ${found.cluster} (${found.reason})`;
}

const UNTOUCHED: readonly ReasonEntry['group'][] = ['obstacle', 'misconfiguration', 'hold'];
const LEFT_ALONE: readonly Result['reason'][] = ['Paused', 'ManagedElsewhere', 'OnlyMonitored'];

/** What is found may be anyone's. One that could not be rotated at all says nothing of the rotation. */
function bearsOnRequest({ certificate }: RequestOperation, result: Result): boolean {
  const { name, discovered, rotatedAt, reason } = result;
  const { group }: ReasonEntry = REASONS[reason];
  const wasRotated =
    rotatedAt !== undefined && !UNTOUCHED.includes(group) && !LEFT_ALONE.includes(reason);
  return (
    result.state !== 'Broken' || !discovered || wasRotated || [ALL, certificate].includes(name)
  );
}

export async function* requestInWaves(
  fleet: Fleet<SweepConfig>,
  operation: RequestOperation,
  rollout: Rollout,
  options: SweepOptions,
): AsyncIterable<Batch> {
  const { clock, chosen } = fleet;
  const { waves = [], soak = 0 } = rollout;
  const warnings = emptyWaves(rollout, fleet.all);
  if (warnings.length === waves.length)
    throw new UsageError(`${warnings.join(' ')} Correct that, or leave out --waves`);
  const groups = Array.from({ length: waves.length + 1 }, (_, index) =>
    chosen.filter((cluster) => waveOf(rollout, cluster) === index),
  ).filter((clusters) => clusters.length > 0);

  /** The verdicts after the soak, on what was rotated. A request that is repeated has soaked already. */
  async function afterSoak(clusters: Cluster[], results: readonly Result[]): Promise<Result[]> {
    const rotated = results.filter(
      ({ kind, state }) => kind === 'Certificate' && state !== 'Skipped',
    );
    const resumeAt = endOfSoak(rotated, soak);
    options.onProgress?.({ total: clusters.length, done: clusters.length, waiting: 0, resumeAt });
    await clock.sleep(Math.max(resumeAt - clock.now(), 0), options.signal).catch(() => undefined);
    const look = { kind: 'status', focus: focusOf(operation) } as const;
    const names = new Set([ALL, ...rotated.map(({ name }) => name)]);
    const now = await collect(sweep(fleet, look, { ...options, clusters }));
    return now.filter(({ name }) => names.has(name));
  }

  let objection: string | undefined;
  for (const clusters of groups) {
    if (objection) {
      yield* clusters.map(({ name }) => notReached(name, operation, objection ?? ''));
      continue;
    }
    const seen: Result[] = [];
    for await (const batch of sweep(
      fleet,
      { ...operation, wait: true },
      { ...options, clusters },
    )) {
      seen.push(...batch.results);
      yield { ...batch, results: batch.results.map((result) => withWarnings(result, warnings)) };
    }
    if (operation.plan ?? clusters === groups.at(-1)) continue;
    const results = merged(seen).filter((result) => bearsOnRequest(operation, result));
    objection = objectionIn(results) ?? objectionIn(await afterSoak(clusters, results));
  }
}

function notReached(cluster: string, { certificate = ALL }: RequestOperation, why: string): Batch {
  const message = `Nothing was changed, since in an earlier wave ${why}. Mend that, and repeat the command with the same --request-id.`;
  const status = { state: 'Broken', reason: 'RolloutHalted', message } as const;
  const result = {
    cluster,
    kind: 'Certificate',
    name: certificate,
    ...status,
    actions: [],
  } as const;
  return { cluster, results: [result], complete: true };
}
