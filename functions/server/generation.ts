// All that `serve` builds from one configuration. A reload builds the next behind the same
// listener, and then retires this one, so that no part of it has to know how to change.

import { setMaxListeners } from 'node:events';
import type { Config } from '../../lib/config/config.js';
import type { Result } from '../../lib/job/result.js';
import { createEventFunction, type EventFunction } from '../../lib/service/cloudevents/function.js';
import type { Monitor } from '../../lib/service/observers/monitor.js';
import { pushMetrics } from '../../lib/service/observers/push.js';
import { type ResultCache, withResultCache } from '../../lib/service/observers/result-cache.js';
import { publishResults } from '../../lib/service/observers/sink.js';
import { sweepMetricsOf } from '../../lib/service/observers/sweep-metrics.js';
import { createService, type Service, type ServiceOptions } from '../../lib/service/service.js';
import { isRetryable } from '../../lib/service/triggers/dispatcher.js';
import { createScheduler, type Scheduler } from '../../lib/service/triggers/scheduler.js';
import { watchFleet } from '../../lib/service/triggers/watch.js';
import { endsWithin } from '../../lib/util/async.js';
import { SECOND } from '../../lib/util/time.js';
import { refuseShardedRollout, refuseUnscheduledShard } from '../cli/shardable.js';
import { hostOf } from './address.js';

const TO_STOP = 5 * SECOND;
const RETRY_AFTER = 5 * SECOND;

export interface GenerationOptions extends Omit<ServiceOptions, 'config'> {
  readonly monitor: Monitor;
  readonly address: string;
  readonly watch?: boolean | undefined;
}

export interface Generation {
  readonly service: Service;
  readonly events: EventFunction;
  readonly cache: ResultCache;
  readonly scheduler: Scheduler;
  /** The address to listen on, which this configuration protects well enough. */
  readonly host: string;
  /** How many there were when it was built. */
  readonly clusters: number;
  /** Aborts when a retired generation's time to finish is over. */
  readonly cancelled: AbortSignal;
  /** Starts the schedule and the watches. */
  start(): void;
  /** Starts nothing more, and cancels what has not finished, replies included, within the grace. */
  retire(grace: number, replies?: Promise<void>): Promise<void>;
}

/** Starts nothing, and so leaves nothing behind when it rejects a configuration. */
export async function createGeneration(
  config: Config,
  { monitor, address, watch, ...options }: GenerationOptions,
): Promise<Generation> {
  const { env, log, selection, shard } = options;
  refuseShardedRollout(config, shard);
  refuseUnscheduledShard(config, shard);
  const { service, cache } = withResultCache(createService({ ...options, config }));
  const retired = new AbortController();
  const cancel = new AbortController();
  setMaxListeners(0, cancel.signal);

  publishResults(service, env, cache);
  const scheduler = createScheduler(service, {
    signal: cancel.signal,
    async onSwept(report) {
      // What a cancelled sweep did not reach would look like a fleet with fewer faults.
      if (cancel.signal.aborted) return;
      const metrics = sweepMetricsOf(report);
      monitor.swept(metrics);
      await pushMetrics(service, metrics, { selection });
    },
  });
  const events = await createEventFunction(service, { env, sweep: () => scheduler.sweep() });
  const host = hostOf(address, events.authenticates);
  // Last, since it logs how the fleet has changed.
  const { length: clusters } = await service.clusters();

  return {
    ...{ service, events, cache, scheduler, host, clusters },
    cancelled: cancel.signal,
    start() {
      scheduler.start();
      if (watch) void repairOnChange(service, { events, scheduler, signal: retired.signal });
    },
    async retire(grace, replies) {
      retired.abort();
      const work = Promise.all([scheduler.stop(), events.dispatcher.drain(cancel.signal), replies]);
      if (!(await endsWithin(work, grace)))
        log.warn('the grace is over; the next reconcile finishes whatever was begun');
      // Even if that has ended: a fan-out belongs to its ping alone.
      cancel.abort();
      await endsWithin(work, TO_STOP);
      service.sessions.close();
    },
  };
}

interface Triggers {
  readonly events: EventFunction;
  readonly scheduler: Scheduler;
  readonly signal: AbortSignal;
}

function repairOnChange(service: Service, { events, scheduler, signal }: Triggers): Promise<void> {
  // A burst shares one reconcile, and should not pile up handlers on it.
  const followed = new WeakSet<Promise<Result[]>>();
  return watchFleet(service, {
    signal,
    onGap: ({ name }) => scheduler.wake(name),
    onChange(cluster, object, heard) {
      const repair = events.dispatcher.changed(cluster, object, heard);
      if (followed.has(repair)) return;
      followed.add(repair);
      // Nobody sends a watch event again, so the retry is ours.
      const retry = (): void => scheduler.wake(cluster.name, service.clock.now() + RETRY_AFTER);
      repair.then((results) => {
        if (results.some(isRetryable)) retry();
      }, retry);
    },
  });
}
