import { STATES } from '../../job/result.js';
import { SECOND } from '../../util/time.js';
import type { SweepMetrics } from './sweep-metrics.js';

type Metric = readonly [name: string, unit: 'Count' | 'Seconds', value: number];

/** One line, without its newline, that CloudWatch Logs turns into metrics in `certrotor`. */
export function embeddedMetrics(
  {
    states,
    unreached,
    writes,
    soonestExpiry,
    soonestCredentialExpiry,
    endedAt,
    duration,
  }: SweepMetrics,
  dimensions: Readonly<Record<string, string>> = {},
): string {
  const metrics: Metric[] = [
    ['Sweeps', 'Count', 1],
    ['Failures', 'Count', states.Broken + states.Unreachable],
    ...STATES.map((state): Metric => [state, 'Count', states[state]]),
    ['Unreached', 'Count', unreached],
    ['Writes', 'Count', writes],
    ['SweepSeconds', 'Seconds', duration / SECOND],
  ];
  const expiries = {
    SecondsToExpiry: soonestExpiry,
    SecondsToCredentialExpiry: soonestCredentialExpiry,
  };
  for (const [name, time] of Object.entries(expiries))
    if (time !== undefined) metrics.push([name, 'Seconds', Math.floor((time - endedAt) / SECOND)]);

  return JSON.stringify({
    _aws: {
      Timestamp: endedAt,
      CloudWatchMetrics: [
        {
          Namespace: 'certrotor',
          Dimensions: [Object.keys(dimensions)],
          Metrics: metrics.map(([Name, Unit]) => ({ Name, Unit })),
        },
      ],
    },
    ...dimensions,
    ...Object.fromEntries(metrics.map(([name, , value]) => [name, value])),
  });
}
