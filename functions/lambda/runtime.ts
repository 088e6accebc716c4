import type { Context } from 'aws-lambda';
import { embeddedMetrics, sweepMetricsOf } from '../../lib/service/observers/sweep-metrics.js';
import { createLog, createService, type Service } from '../../lib/service/service.js';
import {
  scheduledSweep,
  type ScheduledSweepOptions,
  type SweepReport,
} from '../../lib/service/triggers/scheduled-sweep.js';
import { systemClock } from '../../lib/util/time.js';
import { findConfig } from '../find-config.js';

export type Invocation = Pick<Context, 'getRemainingTimeInMillis'>;

export interface Runtime {
  readonly service: Service;
  readonly deadlineOf: (invocation: Invocation) => number;
  /** Sweeps, and writes the metrics for CloudWatch. */
  readonly sweep: (options: ScheduledSweepOptions) => Promise<SweepReport>;
}

/** Each handler awaits this as it loads, so a bad configuration fails the function's start. */
export async function startRuntime(): Promise<Runtime> {
  const { env, stdout } = process;
  const config = await findConfig(env);
  if (env.CERTROTOR_TOKENS) {
    const { loadTokens } = await import('./tokens.js');
    await loadTokens(env, env.CERTROTOR_TOKENS.split(','), env.CERTROTOR_TOKENS_PREFIX);
  }
  const service = createService({ config, clock: systemClock, log: createLog(stdout), env });
  if (env.K_SINK || config.events?.sink) {
    // The CloudEvents SDK is slow to load, and most schedules never need it.
    const { publishResults } = await import('../../lib/service/observers/sink.js');
    publishResults(service, env);
  }
  const dimensions = { Deployment: env.CERTROTOR_DEPLOYMENT ?? 'certrotor' };
  return {
    service,
    deadlineOf: (invocation) => systemClock.now() + invocation.getRemainingTimeInMillis(),
    async sweep(options) {
      const report = await scheduledSweep(service, options);
      // Not console.log, whose prefix on Lambda would hide the line from CloudWatch.
      stdout.write(`${embeddedMetrics(sweepMetricsOf(report), dimensions)}\n`);
      return report;
    },
  };
}
