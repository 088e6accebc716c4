import type { Cluster } from '../../clusters/cluster.js';
import { isFailure, type Result } from '../../job/result.js';
import { SECOND } from '../../util/time.js';
import { shuffled } from '../../util/values.js';
import { plural } from '../../util/words.js';
import { type Service, type SweepRequest, withoutCancelled } from '../service.js';

/** The end of the time allowed is kept for passing on the results. */
const RESERVE = { most: 5 * SECOND, share: 0.2 };
/** Under `rollout`, the share of the time that may go by before rotations are started. */
const FIRST_PASS = 0.75;
const MAX_NAMES_LOGGED = 50;

export interface ScheduledSweepOptions extends Pick<SweepRequest, 'onBatch'> {
  /** When to have returned, in milliseconds since the epoch. Default: after `sweepTimeout`. */
  readonly deadline?: number;
  readonly signal?: AbortSignal;
  /** Default: the whole fleet. */
  readonly clusters?: readonly Cluster[];
  /** After a fan-out: workers do the rest, and this only takes the rollout further. */
  readonly startsOnly?: boolean;
}

export interface SweepReport {
  /** Without the work that was stopped, which is no failure of a cluster. */
  readonly results: Result[];
  /** The clusters that were not begun, or not finished, when the sweep had to stop. */
  readonly unreached: string[];
  readonly startedAt: number;
  readonly endedAt: number;
}

/** Rejects only when the fleet's sources cannot be read. */
export async function scheduledSweep(
  service: Service,
  options: ScheduledSweepOptions = {},
): Promise<SweepReport> {
  const { clock, config, log } = service;
  const startedAt = clock.now();
  const { deadline = startedAt + config.sweepTimeout, onBatch } = options;
  const clusters = shuffled(options.clusters ?? (await service.clusters()));

  const reserve = Math.min(RESERVE.most, Math.max(deadline - startedAt, 0) * RESERVE.share);
  const time = deadline - reserve - clock.now();
  const end = new AbortController();
  const stop = (): void => end.abort();
  const timer = setTimeout(stop, Math.max(time, 0));
  options.signal?.addEventListener('abort', stop);
  if (time <= 0 || options.signal?.aborted) stop();
  const firstPassSignal = AbortSignal.any([
    end.signal,
    AbortSignal.timeout(Math.max(Math.floor(time * FIRST_PASS), 0)),
  ]);
  const rollout = options.clusters
    ? undefined
    : { firstPassSignal, startsOnly: options.startsOnly };
  const all = await service
    .reconcile({ clusters, signal: end.signal, deadline: deadline - reserve / 2, rollout, onBatch })
    .finally(() => {
      clearTimeout(timer);
      options.signal?.removeEventListener('abort', stop);
    });

  const gaps = options.clusters ? [] : service.coverageGaps();
  const report = reportOf([...all, ...gaps], { startedAt, endedAt: clock.now() });
  const { results, unreached } = report;
  const swept = `swept ${clusters.length - unreached.length} of ${plural(clusters.length, 'cluster')}`;
  log[unreached.length > 0 ? 'warn' : 'info'](
    {
      clusters: clusters.length,
      failures: results.filter(isFailure).length,
      writes: results.reduce((sum, { actions }) => sum + actions.length, 0),
      unreachedCount: unreached.length,
      unreached: unreached.slice(0, MAX_NAMES_LOGGED),
      milliseconds: report.endedAt - startedAt,
    },
    unreached.length > 0 ? `${swept}; the rest are left to a later sweep` : swept,
  );
  return report;
}

export function reportOf(
  all: readonly Result[],
  run: Omit<SweepReport, 'results' | 'unreached'>,
): SweepReport {
  const stopped = all.filter(({ reason }) => reason === 'Cancelled');
  const unreached = [...new Set(stopped.map(({ cluster }) => cluster))].sort();
  return { ...run, results: withoutCancelled(all), unreached };
}
