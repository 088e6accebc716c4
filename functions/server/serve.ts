import { once } from 'node:events';
import type { Shard } from '../../lib/clusters/selection.js';
import { createMonitor } from '../../lib/service/observers/monitor.js';
import { createLog, type ServiceOptions } from '../../lib/service/service.js';
import { SECOND } from '../../lib/util/time.js';
import type { Host } from '../cli/command.js';
import { configPath, findScope, type ScopeFlags } from '../find-config.js';
import { portOf } from './address.js';
import { createGeneration, type Generation } from './generation.js';
import { listen } from './http.js';
import { followFile } from './reload.js';
import { routesOf } from './routes.js';

/** With the 5 s that work then has to stop, within the 30 s that Kubernetes allows by default. */
const SHUTDOWN_GRACE = 20 * SECOND;
/** Short, since that work goes by the old configuration, and the first sweep of the new one waits. */
const RELOAD_GRACE = 5 * SECOND;

export interface ServeOptions extends ScopeFlags {
  readonly shard?: Shard | undefined;
  readonly port?: string;
  readonly address: string;
  readonly watch?: boolean;
}

/** Resolves once the signal has aborted and the work has drained. */
export async function serve(options: ServeOptions, host: Host): Promise<void> {
  const { stderr, clock, signal } = host;
  const { shard, address, watch } = options;
  const port = portOf(options.port, host.env);
  const log = createLog(stderr);
  const monitor = createMonitor();
  const path = configPath(host.env, options.config);
  const file = await followFile(path, { ...host, log, onOutcome: monitor.loaded });

  async function load(previous?: ServiceOptions['previous']): Promise<Generation> {
    const { config, env, selection } = await findScope(host.env, options);
    const settings = { env, clock, log, selection, shard, address, watch, monitor, previous };
    return createGeneration(config, settings);
  }

  function show({ service, cache, events }: Generation): void {
    monitor.follow(service, cache);
    monitor.addQueue('reconcile', events.dispatcher);
    monitor.addQueue('approval', events.dispatcher.approvals);
  }

  let current = await load();
  let handover: Promise<void> | undefined;
  show(current);
  const routes = routesOf({ current: () => current, monitor, draining: signal });
  const server = await listen(routes, { host: current.host, port, log });
  log.info({ url: server.url, clusters: current.clusters, shard }, `listening on ${server.url}`);
  current.start();

  async function switchTo(next: Generation): Promise<void> {
    const old = current;
    next.cache.inherit(old.cache);
    show((current = next));
    log.info({ file: path, clusters: next.clusters }, 'the configuration was reloaded');
    // Or the old one could undo what the new one writes.
    await old.retire(RELOAD_GRACE);
    if (signal.aborted) return;
    for (const [cluster, at] of old.scheduler.wakeUps()) next.scheduler.wake(cluster, at);
    next.start();
    // Under `schedule: off` too.
    if (next.service.config.schedule === undefined) next.scheduler.tick();
  }

  void file.reloadOnChange(
    () => load(current.service.membership()),
    (next) => (handover = switchTo(next)),
  );

  if (!signal.aborted) await once(signal, 'abort');
  log.info('draining');
  await Promise.all([handover, current.retire(SHUTDOWN_GRACE, server.answered())]);
  server.close();
  log.info('stopped');
}
