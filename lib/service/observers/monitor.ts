// The Prometheus metrics: those of a process that keeps running, and those of one sweep.

import { Counter, Gauge, Registry } from 'prom-client';
import { isFailure, STATES } from '../../job/result.js';
import { decisionIn, isUnused, worstFirst } from '../../report/summary.js';
import { longestGapIn } from '../../util/cron.js';
import { SECOND } from '../../util/time.js';
import type { Listener, Service } from '../service.js';
import type { CachedResult, ResultCache } from './result-cache.js';
import type { SweepMetrics } from './sweep-metrics.js';

export interface QueueGauges {
  /** How many items are waiting. */
  depth(): number;
  /** How many are being worked on. */
  active(): number;
}

type Monitored = Pick<Service, 'listen' | 'config' | 'shard'>;

/** The metrics of a process that keeps running. */
export interface Monitor {
  /** Shows this service's results in place of the last one's. The counters go on. */
  follow(service: Monitored, cache: ResultCache): void;
  /** Whether the configuration file, as it was last read, is the one in force. */
  readonly loaded: (isInForce: boolean) => void;
  swept(metrics: SweepMetrics): void;
  addQueue(name: string, queue: QueueGauges): void;
  /** Made anew for each scrape, so that no series outlives its subject. */
  registry(options: { readonly named: boolean }): Registry;
}

export function createMonitor(): Monitor {
  let shown: { readonly service: Monitored; readonly cache: ResultCache } | undefined;
  let isInForce = true;
  const queues = new Map<string, QueueGauges>();
  let metrics: SweepMetrics | undefined;
  let lastSuccess = 0;
  let sweepInterval: number | undefined;
  /** By cluster, since one with nothing to keep valid has no result to tell that it was looked at. */
  let sweptAt = new Map<string, number>();
  const fleet = (): string[] => shown?.cache.coverage().clusters ?? [];

  const counters = new Registry();
  const counter = (name: string, help: string): Counter =>
    new Counter({
      name: `certrotor_${name}`,
      help,
      labelNames: ['kind', 'reason'],
      registers: [counters],
    });
  const writes = counter('writes_total', 'Writes made to clusters.');
  const errors = counter('errors_total', 'Results that were Broken or Unreachable.');
  const decisions = new Counter({
    name: 'certrotor_csr_decisions_total',
    help: 'CertificateSigningRequests that certrotor approved or denied.',
    labelNames: ['decision'],
    registers: [counters],
  });
  // From zero, or a rate would miss the first of each.
  for (const decision of ['approved', 'denied']) decisions.inc({ decision }, 0);
  writes.inc({ kind: 'Certificate', reason: 'Restarted' }, 0);
  const count: Listener = (results) => {
    for (const result of results) {
      const { kind, reason, actions } = result;
      for (const action of actions) writes.inc({ kind, reason: action.reason });
      if (isFailure(result)) errors.inc({ kind, reason });
      const decision = decisionIn(result);
      if (decision) decisions.inc({ decision });
    }
  };

  return {
    follow(service, cache) {
      service.listen(count);
      shown = { service, cache };
      const { schedule } = service.config;
      sweepInterval = schedule === undefined ? undefined : longestGapIn(schedule);
    },
    loaded: (outcome) => void (isInForce = outcome),
    swept(latest) {
      metrics = latest;
      if (latest.succeeded) lastSuccess = latest.endedAt;
      const unreached = new Set(latest.unreached);
      const timeOf = (name: string): number =>
        unreached.has(name) ? (sweptAt.get(name) ?? 0) : latest.endedAt;
      sweptAt = new Map(fleet().map((name) => [name, timeOf(name)]));
    },
    addQueue: (name, queue) => void queues.set(name, queue),
    registry({ named }) {
      const registry = Registry.merge([registryOf(metrics), counters]);
      const gauge: NewGauge = (name, help, labelNames = []) =>
        new Gauge({ name: `certrotor_${name}`, help, labelNames, registers: [registry] });

      gauge(
        'sweep_success_timestamp_seconds',
        'When a sweep last had time for every cluster and reached any. 0 until then.',
      ).set(lastSuccess / SECOND);
      const depth = gauge('queue_depth', 'Items that wait for a worker.', ['queue']);
      const active = gauge('active_workers', 'Items that are being worked on.', ['queue']);
      for (const [name, queue] of queues) {
        depth.set({ queue: name }, queue.depth());
        active.set({ queue: name }, queue.active());
      }
      gauge(
        'config_last_reload_successful',
        '0 while the configuration file is refused and an earlier one goes on, else 1.',
      ).set(Number(isInForce));
      if (!shown) return registry;
      const { service, cache } = shown;
      if (sweepInterval !== undefined)
        gauge('sweep_interval_seconds', 'The longest time between two scheduled sweeps.').set(
          sweepInterval / SECOND,
        );
      if (named) {
        const results = cache.results();
        addResultGauges(withRequestsAsOne(results), gauge);
        addClusterGauges(fleet(), sweptAt, results, gauge);
      }
      const rules = service.config.csrApprovals?.length;
      if (named && rules)
        gauge('approval_rules', 'How many approval rules are configured.').set(rules);
      const { shard } = service;
      gauge('shards', 'How many shards the fleet is split into.').set(shard?.count ?? 1);
      if (shard) registry.setDefaultLabels({ shard: shard.index });
      return registry;
    },
  };
}

type NewGauge = (name: string, help: string, labelNames?: string[]) => Gauge;

/** The worst of a cluster's requests stands for them all, since each name would be a new series. */
function withRequestsAsOne(results: readonly CachedResult[]): CachedResult[] {
  const isRequest = ({ kind }: CachedResult): boolean => kind === 'CertificateSigningRequest';
  const worst = new Map<string, CachedResult>();
  for (const request of worstFirst(results.filter(isRequest)).reverse())
    worst.set(request.cluster, {
      ...request,
      name: '*',
      notBefore: undefined,
      notAfter: undefined,
    });
  return [...results.filter((result) => !isRequest(result)), ...worst.values()];
}

function addClusterGauges(
  fleet: readonly string[],
  sweptAt: ReadonlyMap<string, number>,
  results: readonly CachedResult[],
  gauge: NewGauge,
): void {
  gauge('clusters', 'How many clusters this process looks after.').set(fleet.length);
  const checked = gauge(
    'cluster_checked_timestamp_seconds',
    'When the cluster was last checked. 0 until then.',
    ['cluster'],
  );
  const latest = new Map(sweptAt);
  for (const { cluster, reason, checkedAt } of results)
    // A loss is known from the list of clusters alone.
    if (reason !== 'NoLongerCovered')
      latest.set(cluster, Math.max(checkedAt, latest.get(cluster) ?? 0));
  for (const cluster of fleet) checked.set({ cluster }, (latest.get(cluster) ?? 0) / SECOND);
}

function addResultGauges(results: readonly CachedResult[], gauge: NewGauge): void {
  const subject = ['cluster', 'kind', 'name'];
  const states = gauge('state', 'Always 1. The labels hold the latest verdict.', [
    ...subject,
    'state',
    'reason',
  ]);
  const checked = gauge('checked_timestamp_seconds', 'When it was last judged.', subject);
  const synced = gauge(
    'bundle_synced',
    '1 if the trust bundle is as configured in the cluster, else 0.',
    ['cluster', 'name', 'reason'],
  );
  const times = [
    ['notAfter', gauge('expiry_timestamp_seconds', 'When it expires.', subject)],
    ['notBefore', gauge('issued_timestamp_seconds', 'When it was issued.', subject)],
  ] as const;
  const credentialTimes = [
    [
      'notAfter',
      gauge('credential_expiry_timestamp_seconds', "When the cluster's credential expires.", [
        'cluster',
      ]),
    ],
    [
      'notBefore',
      gauge('credential_issued_timestamp_seconds', "When the cluster's credential was issued.", [
        'cluster',
      ]),
    ],
  ] as const;
  for (const result of results) {
    const { cluster, kind, name, state, reason } = result;
    states.set({ cluster, kind, name, state, reason }, 1);
    checked.set({ cluster, kind, name }, result.checkedAt / SECOND);
    if (kind === 'TrustBundle') {
      synced.set({ cluster, name, reason }, Number(state === 'Healthy'));
      continue;
    }
    if (isUnused(result)) continue;
    const isCredential = kind === 'Credential';
    const labels = isCredential ? { cluster } : { cluster, kind, name };
    for (const [field, metric] of isCredential ? credentialTimes : times) {
      const time = result[field];
      if (time !== undefined) metric.set(labels, time / SECOND);
    }
  }
}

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
  gauge('sweep_unreached_clusters', 'Clusters that the last sweep had no time for.').set(
    unreached.length,
  );
  gauge(
    'sweep_expiring',
    'Certificates and credentials that the last sweep found about to expire.',
  ).set(metrics.expiring);
  gauge('sweep_writes', 'Writes made by the last sweep.').set(writes);
  gauge('sweep_restarts', 'Workloads that the last sweep restarted.').set(metrics.restarts);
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
