import { once } from 'node:events';
import { BlockList, isIP } from 'node:net';
import type { Selection, Shard } from '../../lib/clusters/selection.js';
import type { Result } from '../../lib/job/result.js';
import { createEventFunction, type EventFunction } from '../../lib/service/cloudevents/function.js';
import { createMonitor } from '../../lib/service/observers/monitor.js';
import { pushMetrics } from '../../lib/service/observers/push.js';
import { withResultCache } from '../../lib/service/observers/result-cache.js';
import { publishResults } from '../../lib/service/observers/sink.js';
import { sweepMetricsOf } from '../../lib/service/observers/sweep-metrics.js';
import { createLog, createService, type Service } from '../../lib/service/service.js';
import { isRetryable } from '../../lib/service/triggers/dispatcher.js';
import { createScheduler, type Scheduler } from '../../lib/service/triggers/scheduler.js';
import { watchFleet } from '../../lib/service/triggers/watch.js';
import { endsWithin } from '../../lib/util/async.js';
import { UsageError } from '../../lib/util/errors.js';
import { SECOND } from '../../lib/util/time.js';
import type { Host } from '../cli/command.js';
import { refuseShardedRollout, refuseUnscheduledShard } from '../cli/shardable.js';
import { findConfig } from '../find-config.js';
import { listen } from './http.js';
import { routesOf } from './routes.js';

/** Together, within the 30 s that Kubernetes allows by default. */
const GRACE = { toFinish: 20 * SECOND, toStop: 5 * SECOND };
const RETRY_AFTER = 5 * SECOND;

export interface ServeOptions {
  readonly config?: string;
  readonly selection?: Selection;
  readonly shard?: Shard | undefined;
  readonly port?: string;
  readonly address: string;
  readonly watch?: boolean;
}

/** Resolves once the signal has aborted and the work has drained. */
export async function serve(
  options: ServeOptions,
  { env, stderr, clock, signal }: Host,
): Promise<void> {
  const { selection, shard } = options;
  const port = portOf(options.port, env);
  const config = await findConfig(env, options.config);
  refuseShardedRollout(config, shard);
  refuseUnscheduledShard(config, shard);
  const log = createLog(stderr);
  const { service, cache } = withResultCache(
    createService({ config, clock, log, env, selection, shard }),
  );
  const monitor = createMonitor(service, cache);
  const cancel = new AbortController();

  publishResults(service, env, cache);
  const scheduler = createScheduler(service, {
    signal: cancel.signal,
    onSwept(report) {
      const metrics = sweepMetricsOf(report);
      monitor.swept(metrics);
      return pushMetrics(service, metrics, { selection });
    },
  });
  const events = await createEventFunction(service, { env, sweep: () => scheduler.sweep() });
  const host = hostOf(options.address, events.authenticates);
  const { length: clusters } = await service.clusters();

  monitor.addQueue('reconcile', events.dispatcher);
  monitor.addQueue('approval', events.dispatcher.approvals);
  const routes = routesOf({ service, events, cache, monitor, draining: signal });
  const server = await listen(routes, { host, port, log });
  log.info({ url: server.url, clusters, shard }, `listening on ${server.url}`);
  scheduler.start();
  if (options.watch) void repairOnChange(service, { events, scheduler, signal });

  if (!signal.aborted) await once(signal, 'abort');
  log.info('draining');
  const work = Promise.all([
    scheduler.stop(),
    events.dispatcher.drain(cancel.signal),
    server.answered(),
  ]);
  if (!(await endsWithin(work, GRACE.toFinish))) {
    log.warn('the grace is over; the next reconcile finishes whatever was begun');
    cancel.abort();
    await endsWithin(work, GRACE.toStop);
  }
  server.close();
  log.info('stopped');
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
    onChange(cluster, object) {
      const repair = events.dispatcher.changed(cluster, object);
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

const DEFAULT_PORT = 8080;

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

function portOf(flag: string | undefined, env: NodeJS.ProcessEnv): number {
  const text = flag ?? (env.PORT || undefined);
  if (text === undefined) return DEFAULT_PORT;
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65535) return Number(text);
  const place = flag === undefined ? 'PORT' : '--port';
  throw new UsageError(`${place} must be a whole number from 0 to 65535, not "${text}"`);
}

/** No name is looked up, so the address that is judged here is the one that is bound. */
export function hostOf(flag: string, authenticates: boolean): string {
  const host = flag === 'localhost' ? '127.0.0.1' : flag.replace(/^\[(.*)\]$/, '$1');
  const family = isIP(host);
  if (family === 0)
    throw new UsageError(`--host must be an IP address or localhost, not "${flag}"`);
  if (authenticates || loopback.check(host, family === 6 ? 'ipv6' : 'ipv4')) return host;
  throw new UsageError(
    `--host ${flag} would let anyone who can reach it send events; configure events.auth, or set events.auth.insecureAllowAnonymous: true`,
  );
}
