import type { Config } from '../../lib/config/config.js';
import { publishResults } from '../../lib/events/sink.js';
import { figuresOf } from '../../lib/metrics/figures.js';
import { pushFigures } from '../../lib/metrics/push.js';
import type { Result } from '../../lib/report/result.js';
import { reportOf } from '../../lib/schedule/sweep.js';
import { createLog } from '../../lib/service/log.js';
import { createService, type Listener } from '../../lib/service/service.js';
import type { Host } from './command.js';

/**
 * For a one-off run: call it before the sweep, since an unusable sink is a `UsageError`, and give
 * what it returns the results. That publishes them and pushes their figures, where configured.
 */
export function passOn(
  config: Config,
  { env, stderr, clock }: Host,
  globs?: readonly string[],
): (results: readonly Result[]) => Promise<void> {
  const startedAt = clock.now();
  const service = createService({ config, clock, log: createLog(stderr), env, globs });
  const listeners: Listener[] = [];
  publishResults({ ...service, listen: (listener) => void listeners.push(listener) }, env);

  return async (results) => {
    const report = reportOf(results, { startedAt, endedAt: clock.now() });
    await Promise.all([
      pushFigures(service, figuresOf(report), { globs }),
      ...listeners.map(async (listener) => listener(report.results, { clusters: [] })),
    ]);
  };
}
