import type { Selection } from '../../clusters/selection.js';
import { systemCode } from '../../util/errors.js';
import { SECOND } from '../../util/time.js';
import type { Service } from '../service.js';
import type { SweepMetrics } from './sweep-metrics.js';

const PUSH_TIMEOUT = 5 * SECOND;

export interface PushOptions {
  /** Each part of a fleet has its own group, so that none replaces another's. */
  readonly selection?: Selection;
  /** In milliseconds. */
  readonly timeout?: number;
}

/** Does nothing without `metrics.pushgateway`. Never rejects: a failure is logged. */
export async function pushMetrics(
  { config, log, shard }: Pick<Service, 'config' | 'log' | 'shard'>,
  metrics: SweepMetrics,
  { selection = {}, timeout = PUSH_TIMEOUT }: PushOptions = {},
): Promise<void> {
  const { pushgateway } = config.metrics;
  if (!pushgateway) return;
  const [{ Pushgateway }, { registryOf }] = await Promise.all([
    import('prom-client'),
    import('./monitor.js'),
  ]);
  const groupings: Record<string, string> = {};
  const parts = { clusters: selection.globs?.join(','), selector: selection.selector?.text };
  // Either may hold a slash, which the Pushgateway takes only in base64.
  for (const [label, value] of Object.entries(parts))
    if (value) groupings[`${label}@base64`] = Buffer.from(value).toString('base64url');
  // Without the count, so that a new count replaces the groups of the old one.
  if (shard) groupings.shard = String(shard.index);
  const signal = AbortSignal.timeout(timeout);
  // prom-client never settles when a reply breaks off, so the deadline is kept here too.
  const late = new Promise<never>((_, reject) =>
    signal.addEventListener('abort', () => reject(new Error('timed out'))),
  );
  try {
    const gateway = new Pushgateway(pushgateway, { signal }, registryOf(metrics));
    await Promise.race([gateway.push({ jobName: 'certrotor', groupings }), late]);
  } catch (error) {
    const cause = signal.aborted ? `no answer within ${timeout}ms` : causeOf(error);
    log.warn(`the metrics were not pushed to ${new URL(pushgateway).host}: ${cause}`);
  }
}

/** prom-client's message quotes the reply, which might echo the password in the address. */
function causeOf(error: unknown): string {
  return systemCode(error) ?? /status \d+/.exec(String(error))?.[0] ?? 'the request failed';
}
