import { type DestinationStream, type Logger, pino } from 'pino';
import type { Cluster } from '../clusters/cluster.js';
import { fleetOf, readSources } from '../clusters/fleet.js';
import {
  inShard,
  matchingClusters,
  selectClusters,
  type Selection,
  type Shard,
} from '../clusters/selection.js';
import type { Sessions } from '../clusters/sessions.js';
import type { Config } from '../config/config.js';
import type { Focus } from '../job/operation.js';
import { isFailure, merged, type Result } from '../job/result.js';
import type { Environment } from '../kube/auth/credentials.js';
import { type RolloutOptions, sweepAndRollOut } from '../sweep/rollout/rollout.js';
import { type Batch, sweep, type SweepOptions } from '../sweep/sweep.js';
import { endsWithin } from '../util/async.js';
import { describeFailure } from '../util/errors.js';
import { type Clock, SECOND } from '../util/time.js';
import { clustersKeptBy, gapsIn, type Membership, updateMembership } from './membership.js';

const CLUSTERS_FRESH_FOR = 30 * SECOND;

export type SweepRequest = Pick<SweepOptions, 'signal' | 'keepWarm' | 'outOfTurn' | 'onVisit'> & {
  readonly clusters: readonly Cluster[];
  readonly focus?: Focus | undefined;
  /** Its results are kept for the page. */
  readonly isShown?: boolean;
  /** Told the name of each result that a search leaves as it was, or `*` for all that it omits. */
  readonly onUnaffected?: (name: string) => void;
  /** Hears each batch as it is, cancelled work and repeats included, before the listeners. */
  readonly onBatch?: ((batch: Batch) => void) | undefined;
  /** When to stop waiting for the listeners, in milliseconds since the epoch. */
  readonly deadline?: number;
  /** For a sweep of the whole fleet, the only kind that takes a rollout further. */
  readonly rollout?: Pick<RolloutOptions, 'firstPassSignal' | 'startsOnly'>;
};

/**
 * Hears of every reconcile before its trigger does: as each cluster ends, and once more at the end,
 * without `more`. Its failure is logged and fails nothing.
 */
export type Listener = (
  results: readonly Result[],
  request: SweepRequest,
  more?: boolean,
) => void | Promise<void>;

/** What every trigger holds: the schedule, an event, a watch and a queue all reconcile through it. */
export interface Service {
  readonly config: Config;
  readonly clock: Clock;
  readonly log: Logger;
  readonly sessions: Sessions;
  readonly shard?: Shard | undefined;
  /** This shard of the fleet, read again from its sources when it is no longer fresh. */
  clusters(): Promise<readonly Cluster[]>;
  /** As `clusters`, with those of the other shards. */
  clustersOfEveryShard(): Promise<readonly Cluster[]>;
  /** What the last reading of the fleet leaves out, and what has dropped out within a day. */
  coverageGaps(): Result[];
  /** For the service of the next configuration. Undefined until the fleet has been read. */
  membership(): Membership | undefined;
  reconcile(request: SweepRequest): Promise<Result[]>;
  listen(listener: Listener): void;
}

export interface ServiceOptions extends Pick<Service, 'config' | 'clock' | 'log' | 'shard'> {
  readonly env: Environment;
  readonly selection?: Selection;
  /** What the service of the last configuration knew of the fleet. */
  readonly previous?: Membership | undefined;
}

export function createService(options: ServiceOptions): Service {
  const { config, clock, log, env, selection = {}, shard } = options;
  const listeners: Listener[] = [(results) => logResults(log, results)];
  let membership = options.previous;
  let fleet = fleetOf(config, { env, clock }, membership && clustersKeptBy(config, membership));
  let started = false;
  let listing: { clusters: Promise<readonly Cluster[]>; until: number } | undefined;

  function clustersOfEveryShard(): Promise<readonly Cluster[]> {
    if (listing && clock.now() < listing.until) return listing.clusters;
    // A selection that matches nothing is a mistake at the start. Later, its cluster has left.
    const select = started ? matchingClusters : selectClusters;
    const clusters = readSources(config, env, fleet.all).then(({ all, gaps }) => {
      const selected = select(all, selection);
      fleet = { ...fleet, all, chosen: inShard(selected, shard), gaps };
      membership = updateMembership(membership, fleet, log, clock.now());
      started = true;
      return selected;
    });
    clusters.catch(() => (listing = undefined));
    listing = { clusters, until: clock.now() + CLUSTERS_FRESH_FOR };
    return clusters;
  }

  /** An event may be about another shard's cluster, whose trust bundles are then ours to write. */
  function fleetFor({ clusters }: SweepRequest): typeof fleet {
    return shard ? { ...fleet, chosen: [...new Set([...fleet.chosen, ...clusters])] } : fleet;
  }

  return {
    config,
    clock,
    log,
    sessions: fleet.sessions,
    shard,
    clusters: () => clustersOfEveryShard().then(() => fleet.chosen),
    clustersOfEveryShard,
    coverageGaps: () => (membership ? gapsIn(membership, clock.now()) : []),
    membership: () => membership,
    async reconcile(request) {
      const { focus, rollout, isShown, onUnaffected } = request;
      const heard: Promise<void>[] = [];
      function tell(results: readonly Result[], more: boolean): void {
        const hear = async (listener: Listener): Promise<void> => {
          try {
            await listener(results, request, more);
          } catch (error) {
            log.warn(`results were not passed on: ${describeFailure(error)}`);
          }
        };
        heard.push(...listeners.map(hear));
      }

      const start = rollout ? sweepAndRollOut : sweep;
      const batches = start(
        fleetFor(request),
        { kind: 'reconcile', focus, isShown, onUnaffected },
        { ...request, ...rollout },
      );
      const results: Result[] = [];
      const said = new Set<string>();
      for await (const batch of batches) {
        for (const result of batch.results) results.push(result);
        request.onBatch?.(batch);
        tell(
          withoutCancelled(batch.results).flatMap((result) => withoutRepeats(result, said)),
          true,
        );
      }
      tell([], false);
      const patience = request.deadline === undefined ? undefined : request.deadline - clock.now();
      if (!(await endsWithin(Promise.all(heard), patience)))
        log.warn('results were still being passed on at the deadline');
      return merged(results);
    },
    listen: (listener) => void listeners.push(listener),
  };
}

/** Being told to stop is no fault of a cluster. Only the writes made before it are worth telling. */
export function withoutCancelled(results: readonly Result[]): Result[] {
  return results.flatMap((result): Result[] => {
    if (result.reason !== 'Cancelled') return [result];
    return result.actions.length > 0 ? [{ ...result, state: 'Skipped' }] : [];
  });
}

/** A rollout or a rotation may judge a thing twice in one reconcile. Its faults are told once. */
function withoutRepeats(result: Result, said: Set<string>): Result[] {
  const { cluster, kind, name, reason, warnings, actions } = result;
  function isNew(text: string): boolean {
    const id = JSON.stringify([cluster, kind, name, text]);
    return !said.has(id) && Boolean(said.add(id));
  }
  if (isFailure(result) && !isNew(reason) && actions.length === 0) return [];
  return [warnings ? { ...result, warnings: warnings.filter(isNew) } : result];
}

/** One line for each write, warning and failure. A healthy fleet logs nothing here. */
function logResults(log: Logger, results: readonly Result[]): void {
  for (const result of results) {
    const { cluster, kind, name, state, reason, message } = result;
    for (const action of result.actions) {
      const { object, requestId, undoneWriter } = action;
      log.info(
        { cluster, kind, name, object, reason: action.reason, requestId, undoneWriter },
        action.message,
      );
    }
    for (const warning of result.warnings ?? []) log.warn({ cluster, kind, name }, warning);
    if (isFailure(result)) log.error({ cluster, kind, name, state, reason }, message);
  }
}

/** JSON lines. Log messages, never error objects: those may carry a request with its headers. */
export function createLog(destination: DestinationStream): Logger {
  return pino(
    {
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    destination,
  );
}
