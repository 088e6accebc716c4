import { Readable } from 'node:stream';
import type { Cluster } from '../clusters/cluster.js';
import type { Fleet } from '../clusters/fleet.js';
import type { FleetSettings } from '../clusters/settings.js';
import type { Config } from '../config/config.js';
import { statusOf } from '../job/failure.js';
import type { Job, JobItem } from '../job/job.js';
import { modeOf, type Operation, type RolloutGate } from '../job/operation.js';
import { merged, type Result } from '../job/result.js';
import { startRun, startSweep, type Sweep } from '../job/run.js';
import { oncePer } from '../util/memo.js';
import { coverageGaps } from './coverage.js';
import type { JobConfig } from './job-config.js';
import { jobsFor, type Postponed, runJobs } from './jobs.js';
import { stayFor } from './stay.js';

/** A timer can fire just before the time that the clock shows. */
const WAKE_MARGIN = 50;

export type SweepConfig = FleetSettings & JobConfig & Pick<Config, 'rollout'>;

export interface SweepProgress {
  readonly total: number;
  readonly done: number;
  /** Clusters that are waiting for `propagationDelay` to pass, or for their pods. */
  readonly waiting: number;
  /** When the first of those goes on. */
  readonly resumeAt?: number;
}

/** Results of one cluster. Each write is in one batch alone, but a verdict may be given again. */
export interface Batch {
  readonly cluster: string;
  readonly results: readonly Result[];
  /** With this, everything that the operation covers in the cluster has had a result. */
  readonly complete: boolean;
}

export interface SweepOptions {
  readonly signal?: AbortSignal | undefined;
  /** Default: under `rollout`, nothing starts that can wait. */
  readonly gate?: RolloutGate;
  /** Default: those that the fleet has chosen. */
  readonly clusters?: readonly Cluster[];
  /** Leave the sessions open for the next sweep of the same clusters. */
  readonly keepWarm?: boolean;
  /** When the signal will abort at the latest, in milliseconds since the epoch. */
  readonly deadline?: number | undefined;
  /** For an event, which must not wait behind a sweep. Whoever sets it bounds how many run. */
  readonly outOfTurn?: boolean;
  /** The cluster's turn has come, and nothing of its own work has been read yet. */
  readonly onVisit?: (cluster: string) => void;
  readonly onProgress?: (progress: SweepProgress) => void;
}

/**
 * Visits each cluster on its own, and gives its results when it ends. A trust bundle that a rotation
 * had written has a further result for those writes, which `collect` joins to its own.
 */
export function sweep(
  fleet: Fleet<SweepConfig>,
  operation: Operation,
  options: SweepOptions = {},
): AsyncIterable<Batch> {
  const batches = new Readable({ objectMode: true, read: () => undefined });
  const abandoned = new AbortController();
  batches.once('close', () => abandoned.abort());
  const signal = AbortSignal.any([abandoned.signal, ...(options.signal ? [options.signal] : [])]);

  // What a CA has signed follows it, and was asked for along with it.
  const isAskedFor = operation.kind === 'request' && operation.intent.kind === 'rotate';
  const isOpen = !fleet.config.rollout || modeOf(operation) === 'status' || isAskedFor;
  const { gate = { mayStart: () => isOpen }, keepWarm, deadline } = options;
  const give = (batch: Batch): void => void batches.push(batch);
  const report = (result: Result): void =>
    give({ cluster: result.cluster, results: [result], complete: false });
  if (!options.clusters) coverageGaps(fleet, operation).forEach(report);
  const started = startSweep({ fleet, operation, gate, report }, { signal, keepWarm, deadline });
  visitAll(started, fleet.config, { ...options, signal }, give).then(
    () => batches.push(null),
    (error: unknown) => batches.destroy(new Error(statusOf(error).message)),
  );
  return batches;
}

/** One result for each thing, in no particular order. */
export async function collect(batches: AsyncIterable<Batch>): Promise<Result[]> {
  const all: Result[] = [];
  for await (const { results } of batches) for (const result of results) all.push(result);
  return merged(all);
}

/** Each event is a sweep, and a configuration may list thousands of certificates. */
const jobsUnder = oncePer(jobsFor);

async function visitAll(
  sweep: Sweep,
  config: SweepConfig,
  options: SweepOptions & { readonly signal: AbortSignal },
  give: (batch: Batch) => void,
): Promise<void> {
  const { fleet, operation } = sweep;
  const { clock } = fleet;
  const { clusters = fleet.chosen, signal, onVisit, onProgress } = options;
  const jobs = jobsUnder(config);
  const visit = options.outOfTurn ? fleet.sessions.outOfTurn(options) : sweep.visitor();

  let done = 0;
  const waiting = new Map<Cluster, number>();
  const tell = (): void =>
    onProgress?.({
      total: clusters.length,
      done,
      waiting: waiting.size,
      resumeAt: waiting.size > 0 ? Math.min(...waiting.values()) : undefined,
    });

  function pass(batch: Batch): void {
    give(batch);
    if (!batch.complete) return;
    done++;
    tell();
  }

  /** Reports all that the cluster can do by itself, and resolves with the jobs that are left. */
  async function settle(cluster: Cluster, onBegin: () => void): Promise<Postponed[]> {
    const seen: Result[] = [];
    const nextVisit = stayFor(operation, config, clock.now());
    for (let round = 1; ; round++) {
      const { results, postponed } = await visit(cluster, (stay) => {
        onBegin();
        if (round === 1) onVisit?.(cluster.name);
        return runJobs(startRun(sweep, stay), jobs, { mayPostpone: true });
      });
      seen.push(...results);
      const resumeAt = nextVisit(results, clock.now());
      if (resumeAt) {
        waiting.set(cluster, resumeAt);
        tell();
        const pause = Math.max(resumeAt - clock.now(), 0) + WAKE_MARGIN;
        await clock.sleep(pause, signal).catch(() => undefined);
        waiting.delete(cluster);
        if (!signal.aborted) continue;
      }
      pass({ cluster: cluster.name, results: merged(seen), complete: postponed.length === 0 });
      return postponed;
    }
  }

  tell();
  const settling = new Map<Cluster, Promise<Postponed[]>>();
  // One at a time stands in line: ten thousand that wait there would take more memory than the work.
  for (const cluster of clusters) {
    await new Promise<void>((next) => {
      const settled = settle(cluster, next);
      settling.set(cluster, settled);
      settled.catch(() => next());
    });
  }
  const sources = new Map<JobItem, Promise<unknown>>();
  function sourcesSettled(job: Job, item: JobItem): Promise<unknown> {
    const known = sources.get(item);
    if (known) return known;
    const isRead = job.readsFrom?.(item);
    const read = [...settling].flatMap(([cluster, settled]) => (isRead?.(cluster) ? settled : []));
    const all = Promise.allSettled(read);
    sources.set(item, all);
    return all;
  }

  const ends = Array.from(settling, async ([cluster, settled]) => {
    const postponed = await settled;
    if (postponed.length === 0) return;
    for (const { job, readers } of postponed)
      for (const item of readers) await sourcesSettled(job, item);
    const left = postponed.map(({ job }) => job);
    const { results } = await visit(cluster, (stay) => runJobs(startRun(sweep, stay), left));
    pass({ cluster: cluster.name, results, complete: true });
  });
  await Promise.all(ends);
}
