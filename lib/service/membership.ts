// A cluster that loses a label, or its place in a source, is no longer renewed. One reading of the
// fleet cannot show that, so a process that keeps running compares each with the last.

import type { Logger } from 'pino';
import type { Cluster } from '../clusters/cluster.js';
import type { Fleet } from '../clusters/fleet.js';
import type { Config } from '../config/config.js';
import type { Result } from '../job/result.js';
import { coverageGaps, type Selecting, selectorsOf, unknownResult } from '../sweep/coverage.js';
import { matchesSelector } from '../util/selector.js';
import { type Clock, DAY, timestamp } from '../util/time.js';

/** Clusters are also removed on purpose, and nobody should have to restart certrotor for that. */
const LOSS_REPORTED_FOR = DAY;

export interface Membership {
  /** Takes each new reading of the fleet, and logs what has changed. */
  update(fleet: Fleet<Config>): void;
  /** An `Unknown` result for each gap in the last reading, and for each recent loss. */
  gaps(): Result[];
}

/** A cluster has left the fleet or, with `selecting`, no longer matches that selector. */
interface Loss {
  readonly cluster: Pick<Cluster, 'name' | 'source'>;
  readonly selecting?: Selecting;
  readonly at: number;
}

type ByName = ReadonlyMap<string, Cluster>;

export function trackMembership(log: Logger, clock: Clock): Membership {
  let members: ByName | undefined;
  let gaps: Result[] = [];
  let losses: Loss[] = [];
  const isRecent = ({ at }: Loss): boolean => clock.now() - at < LOSS_REPORTED_FOR;

  return {
    update(fleet) {
      const now = new Map(
        fleet.chosen.filter(({ unreadable }) => !unreadable).map((each) => [each.name, each]),
      );
      const before = members ?? now;
      for (const { name, source } of now.values())
        if (!before.has(name))
          log.info({ cluster: name, source }, 'a cluster has joined the fleet');

      const newLosses = lossesBetween(before, now, selectorsOf(fleet.config), clock.now());
      for (const { cluster, selecting } of newLosses) {
        const what = selecting ? `no longer matches ${selecting.name}` : 'has left the fleet';
        log.warn({ cluster: cluster.name, source: cluster.source }, `a cluster ${what}`);
      }

      const logged = new Set(gaps.map(({ name }) => name));
      gaps = coverageGaps(fleet);
      for (const { name, reason, message } of gaps)
        if (!logged.has(name)) log.warn({ name, reason }, message);

      losses = [...losses.filter((loss) => isRecent(loss) && !isUndone(loss, now)), ...newLosses];
      members = now;
    },
    gaps: () => [...gaps, ...losses.filter(isRecent).map(resultOf)],
  };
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

function isUndone({ cluster, selecting }: Loss, now: ByName): boolean {
  const current = now.get(cluster.name);
  return current !== undefined && matchesSelector(selecting?.selector, current.labels);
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
