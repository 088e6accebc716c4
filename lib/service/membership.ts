// A cluster that loses a label, or its place in a source, is no longer renewed. One reading of the
// fleet cannot show that, so a process that keeps running compares each with the last.

import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { Cluster } from '../clusters/cluster.js';
import type { Fleet } from '../clusters/fleet.js';
import type { Config } from '../config/config.js';
import type { Result } from '../job/result.js';
import {
  coverageGaps,
  partsOf,
  type Selecting,
  selectorsOf,
  unknownResult,
} from '../sweep/coverage.js';
import { matchesSelector } from '../util/selector.js';
import { DAY, timestamp } from '../util/time.js';
import { listOf } from '../util/words.js';

/** Clusters are also removed on purpose, and nobody should have to restart certrotor for that. */
const LOSS_REPORTED_FOR = DAY;

/** What is known after a reading of the fleet. It outlives a reload of the configuration. */
export interface Membership {
  readonly fleet: Pick<Fleet<Config>, 'config' | 'all' | 'chosen'>;
  readonly gaps: readonly Result[];
  readonly losses: readonly Loss[];
}

/** A cluster has left the fleet or, with `selecting`, no longer matches that selector. */
interface Loss {
  readonly cluster: Pick<Cluster, 'name' | 'source'>;
  readonly selecting?: Selecting;
  readonly at: number;
}

type ByName = ReadonlyMap<string, Cluster>;

/** Takes a new reading of the fleet, and logs what has changed since the last. */
export function updateMembership(
  last: Membership | undefined,
  fleet: Fleet<Config>,
  log: Logger,
  at: number,
): Membership {
  const now = byName(fleet);
  const before = last ? byName(last.fleet) : now;
  for (const { name, source } of now.values())
    if (!before.has(name)) log.info({ cluster: name, source }, 'a cluster has joined the fleet');

  const selectors = selectorsOf(fleet.config);
  const newLosses = lossesBetween(before, now, selectors, at);
  for (const { cluster, selecting } of newLosses) {
    const what = selecting ? `no longer matches ${selecting.name}` : 'has left the fleet';
    log.warn({ cluster: cluster.name, source: cluster.source }, `a cluster ${what}`);
  }
  if (last && last.fleet.config !== fleet.config)
    logRemovedWork(last.fleet.config, fleet.config, [...now.values()], log);

  const logged = new Set(last?.gaps.map(({ name }) => name));
  const gaps = coverageGaps(fleet);
  for (const { name, reason, message } of gaps)
    if (!logged.has(name)) log.warn({ name, reason }, message);

  const lasting = last?.losses.filter(
    (loss) => isRecent(loss, at) && !isUndone(loss, now, selectors),
  );
  const { config, all, chosen } = fleet;
  return { fleet: { config, all, chosen }, gaps, losses: [...(lasting ?? []), ...newLosses] };
}

/** An `Unknown` result for each gap in the reading, and for each recent loss. */
export function gapsIn({ gaps, losses }: Membership, now: number): Result[] {
  return [...gaps, ...losses.filter((loss) => isRecent(loss, now)).map(resultOf)];
}

/** The clusters of the sources that a new configuration still has, which stay while one is down. */
export function clustersKeptBy({ clusters = [] }: Config, { fleet }: Membership): Cluster[] {
  const origins = (fleet.config.clusters ?? []).map((old) =>
    clusters.findIndex((source) => isDeepStrictEqual(source, old)),
  );
  return fleet.all.flatMap((cluster) => {
    const origin = origins[cluster.origin ?? -1] ?? -1;
    if (origin === -1) return [];
    return origin === cluster.origin ? cluster : { ...cluster, origin };
  });
}

function byName({ chosen }: Membership['fleet']): ByName {
  return new Map(chosen.filter(({ unreadable }) => !unreadable).map((each) => [each.name, each]));
}

function isRecent({ at }: Loss, now: number): boolean {
  return now - at < LOSS_REPORTED_FOR;
}

/** An edit may be meant, so it gets no result. But a file that was cut short can be valid too. */
function logRemovedWork(old: Config, config: Config, fleet: readonly Cluster[], log: Logger): void {
  const parts = new Map(partsOf(config).map(({ name, selector }) => [name, selector]));
  for (const { name, selector } of partsOf(old)) {
    const next = parts.get(name);
    const lost = fleet.filter(
      ({ labels }) => matchesSelector(selector, labels) && !matchesSelector(next, labels),
    );
    if (!next) log.warn({ name }, `${name} is no longer in the configuration`);
    else if (lost.length > 0)
      log.warn({ name }, `${name} no longer selects ${listOf(lost.map((each) => each.name))}`);
  }
}

function lossesBetween(
  before: ByName,
  now: ByName,
  selectors: readonly Selecting[],
  at: number,
): Loss[] {
  return [...before.values()].flatMap(({ name, source, labels }) => {
    const cluster = { name, source };
    const current = now.get(name);
    if (!current) return { cluster, at };
    return selectors
      .filter(
        ({ selector }) =>
          matchesSelector(selector, labels) && !matchesSelector(selector, current.labels),
      )
      .map((selecting) => ({ cluster, selecting, at }));
  });
}

function isUndone(
  { cluster, selecting }: Loss,
  now: ByName,
  selectors: readonly Selecting[],
): boolean {
  const current = now.get(cluster.name);
  // A reload may have changed the selector, or removed it.
  const { selector } = selectors.find(({ name }) => name === selecting?.name) ?? {};
  return current !== undefined && matchesSelector(selector, current.labels);
}

function resultOf({ cluster: { name, source }, selecting, at }: Loss): Result {
  const what = selecting
    ? `its labels have not matched the clusterSelector of ${selecting.name}, which is no longer kept up for it`
    : 'it has not been in the fleet, so nothing there is renewed or repaired';
  return unknownResult(name, {
    name: selecting?.name ?? name,
    reason: 'NoLongerCovered',
    message: `Since ${timestamp(at)} ${what}. Check ${source} and its labels. If that was meant, this result ends by itself at ${timestamp(at + LOSS_REPORTED_FOR)}.`,
  });
}
