import type { Config } from '../../lib/config/config.js';
import type { Result } from '../../lib/job/result.js';
import { pushMetrics } from '../../lib/service/observers/push.js';
import { publishResults } from '../../lib/service/observers/sink.js';
import { sweepMetricsOf } from '../../lib/service/observers/sweep-metrics.js';
import { createLog, createService, type Listener } from '../../lib/service/service.js';
import { reportOf } from '../../lib/service/triggers/scheduled-sweep.js';
import type { CommonFlags, Host } from './command.js';

/**
 * For a one-off run: call it before the sweep, since an unusable sink is a `UsageError`, and give
 * what it returns the results. That publishes them and, after a sweep, pushes their metrics.
 */
export function passOn(
  config: Config,
  { env, stderr, clock }: Host,
  { selection, shard }: CommonFlags,
  isSweep: boolean,
): (results: readonly Result[]) => Promise<void> {
  const startedAt = clock.now();
  const service = createService({ config, clock, log: createLog(stderr), env, selection, shard });
  const listeners: Listener[] = [];
  publishResults({ ...service, listen: (listener) => void listeners.push(listener) }, env);

  return async (results) => {
    const report = reportOf(results, { startedAt, endedAt: clock.now() });
    await Promise.all([
      isSweep && pushMetrics(service, sweepMetricsOf(report), { selection }),
      ...listeners.map(async (listener) => listener(report.results, { clusters: [] })),
    ]);
  };
}
