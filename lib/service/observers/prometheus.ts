import { Gauge, Registry } from 'prom-client';
import { STATES } from '../../job/result.js';
import { SECOND } from '../../util/time.js';
import type { SweepMetrics } from './sweep-metrics.js';

/** What is not known is absent: a zero would read as an expiry in 1970. */
export function registryOf(metrics: SweepMetrics | undefined): Registry {
  const registry = new Registry();
  if (!metrics) return registry;
  const { states, unreached, writes, soonestExpiry, soonestCredentialExpiry, endedAt, duration } =
    metrics;
  const gauge = (name: string, help: string, labelNames: string[] = []): Gauge =>
    new Gauge({ name: `certrotor_${name}`, help, labelNames, registers: [registry] });

  const results = gauge('sweep_results', 'Results of the last sweep, by state.', ['state']);
  for (const state of STATES) results.set({ state }, states[state]);
  gauge('sweep_unreached_clusters', 'Clusters that the last sweep had no time for.').set(unreached);
  gauge('sweep_writes', 'Writes made by the last sweep.').set(writes);
  gauge('sweep_duration_seconds', 'How long the last sweep took.').set(duration / SECOND);
  gauge('sweep_timestamp_seconds', 'When the last sweep ended.').set(endedAt / SECOND);
  if (soonestExpiry !== undefined) {
    const help = 'When the first of the certificates in the last sweep expires.';
    gauge('soonest_expiry_timestamp_seconds', help).set(soonestExpiry / SECOND);
  }
  if (soonestCredentialExpiry !== undefined) {
    const help = 'When the first of the credentials in the last sweep expires.';
    gauge('soonest_credential_expiry_timestamp_seconds', help).set(
      soonestCredentialExpiry / SECOND,
    );
  }
  return registry;
}
