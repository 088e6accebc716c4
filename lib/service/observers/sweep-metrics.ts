import { type Result, type State, STATES } from '../../job/result.js';
import { certificateExpiryOf, isUnused } from '../../report/summary.js';
import { DAY, SECOND } from '../../util/time.js';

export interface Swept {
  readonly results: readonly Result[];
  readonly unreached: readonly string[];
  readonly startedAt: number;
  readonly endedAt: number;
}

/** A sweep in numbers. Times are in milliseconds. */
export interface SweepMetrics {
  readonly states: Readonly<Record<State, number>>;
  /** The clusters that the sweep had no time for. */
  readonly unreached: readonly string[];
  /** It had time for every cluster, and reached any. One cluster's outage has its own alert. */
  readonly succeeded: boolean;
  readonly writes: number;
  readonly restarts: number;
  /** How many certificates and credentials are about to expire, or have. */
  readonly expiring: number;
  /** Undefined when no certificate could be read. */
  readonly soonestExpiry?: number;
  readonly soonestCredentialExpiry?: number;
  readonly endedAt: number;
  readonly duration: number;
}

export function sweepMetricsOf({ results, unreached, startedAt, endedAt }: Swept): SweepMetrics {
  const states = {
    Broken: 0,
    Unreachable: 0,
    Due: 0,
    Rotating: 0,
    Unknown: 0,
    Skipped: 0,
    Healthy: 0,
  };
  let writes = 0;
  let soonestExpiry: number | undefined;
  let soonestCredentialExpiry: number | undefined;
  for (const result of results) {
    states[result.state]++;
    writes += result.actions.length;
    soonestExpiry = sooner(soonestExpiry, certificateExpiryOf(result));
    if (result.kind === 'Credential')
      soonestCredentialExpiry = sooner(soonestCredentialExpiry, result.notAfter);
  }
  // A gap in coverage is known without reaching any cluster.
  const visited = results.filter(({ kind, state }) => kind !== 'Cluster' || state !== 'Unknown');
  const reachedAny = visited.length === 0 || visited.some(({ state }) => state !== 'Unreachable');
  const duration = endedAt - startedAt;
  return {
    states,
    unreached,
    succeeded: unreached.length === 0 && reachedAny,
    writes,
    restarts: results
      .flatMap(({ actions }) => actions)
      .filter(({ reason }) => reason === 'Restarted').length,
    expiring: results.filter((result) => !isUnused(result) && isExpiring(result, endedAt)).length,
    soonestExpiry,
    soonestCredentialExpiry,
    endedAt,
    duration,
  };
}

/** The limits of infra/alerts/rules.yaml, for a Pushgateway, which gets no dates to apply them to. */
function isExpiring({ kind, reason, notBefore, notAfter }: Result, now: number): boolean {
  if (notAfter === undefined || kind === 'TrustBundle' || kind === 'CertificateSigningRequest')
    return false;
  const lastTenth = (notAfter - (notBefore ?? -Infinity)) / 10;
  const notice = reason === 'CredentialExpiring' ? 14 * DAY : Math.min(7 * DAY, lastTenth);
  return notAfter - now < notice;
}

function sooner(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? (a ?? b) : Math.min(a, b);
}

type Metric = readonly [name: string, unit: 'Count' | 'Seconds', value: number];

/** One line, without its newline, that CloudWatch Logs turns into metrics in `certrotor`. */
export function embeddedMetrics(
  {
    states,
    unreached,
    writes,
    restarts,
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
    ['Unreached', 'Count', unreached.length],
    ['Writes', 'Count', writes],
    ['Restarts', 'Count', restarts],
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
