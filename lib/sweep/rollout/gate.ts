// Whether a rotation that can wait may start. Nothing is stored for it: it goes by the clock, and by
// what this sweep has seen of the clusters.

import type { Cluster } from '../../clusters/cluster.js';
import type { Rollout } from '../../config/rollout.js';
import type { Result } from '../../job/result.js';
import { openFrom } from '../../util/cron.js';
import { memoize } from '../../util/memo.js';
import { type Clock, DAY, SECOND, timestamp } from '../../util/time.js';
import { type Hold, holdOfWave, waveOf } from './waves.js';

/** For how long a rotation is blamed when its certificate is broken. */
const PROBATION = 7 * DAY;

export interface Gate {
  /** A verdict from before this sweep started any rotation. So one sweep takes one wave further. */
  see(result: Result): void;
  /** A verdict on a rotation that it started. */
  seeOutcome(result: Result): void;
  holdOn(result: Result): Hold | undefined;
}

function holdOfCalendar(rollout: Rollout, now: number): Hold | undefined {
  const { windows, freezeUntil = now } = rollout;
  const thaw = Math.max(now, freezeUntil);
  const until = windows ? Math.min(...windows.map((each) => openFrom(each, thaw))) : thaw;
  if (until === now) return undefined;
  const cause =
    until === thaw
      ? 'the end of the freeze'
      : `the ${thaw > now ? 'first window after the freeze' : 'next window'}`;
  const message = `Its rotation waits until ${timestamp(until)}, ${cause}.`;
  return { reason: 'RolloutDeferred', message, until };
}

export function createGate(rollout: Rollout, all: readonly Cluster[], clock: Clock): Gate {
  const waves = (rollout.waves ?? []).map(({ name }) => ({ name, results: new Array<Result>() }));
  const places = new Map(all.map((cluster) => [cluster.name, waveOf(rollout, cluster)]));
  /** For each certificate, a cluster where it is broken after a rotation. */
  const casualties = new Map<string, Result>();
  const calendarAt = memoize(1, (second) => holdOfCalendar(rollout, Number(second) * SECOND));
  const holdsByWave = memoize(Infinity, (certificate) =>
    waves.map(({ name, results }) => holdOfWave(name, results, certificate, rollout, clock.now())),
  );

  function seeOutcome(result: Result): void {
    const { state, rotatedAt = -Infinity } = result;
    if (state === 'Broken' && clock.now() - rotatedAt < PROBATION)
      casualties.set(result.name, result);
  }

  return {
    seeOutcome,
    see(result) {
      seeOutcome(result);
      if (['Certificate', 'Cluster'].includes(result.kind))
        waves[places.get(result.cluster) ?? 0]?.results.push(result);
    },
    holdOn({ cluster, name }) {
      const casualty = casualties.get(name);
      if (casualty) {
        const message = `The rollout is halted: this certificate is broken in ${casualty.cluster} after its rotation (${casualty.reason}). Mend it there, and the rollout goes on.`;
        return { reason: 'RolloutHalted', message };
      }
      const closed = calendarAt(String(Math.floor(clock.now() / SECOND)));
      const holds = [closed, ...holdsByWave(name).slice(0, places.get(cluster))].filter(
        (hold) => hold !== undefined,
      );
      const [first] = holds;
      if (!first) return undefined;
      const halt = holds.find(({ reason }) => reason === 'RolloutHalted');
      const isTimed = holds.every(({ until }) => until !== undefined);
      const end = Math.max(...holds.map(({ until = 0 }) => until));
      return (
        halt ?? {
          reason: first.reason,
          message: holds.map(({ message }) => message).join(' '),
          until: isTimed ? (holdOfCalendar(rollout, end)?.until ?? end) : undefined,
        }
      );
    },
  };
}
