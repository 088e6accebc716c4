// What the pods add to a certificate's result.
import { type Result, withWarnings } from '../../job/result.js';
import type { Lag } from './lag.js';
import type { Standing } from './plan.js';

export interface Restarts {
  readonly standings: readonly Standing[];
  readonly warnings: readonly string[];
  readonly lags: readonly Lag[];
  /** When the last restart for this leaf began. */
  readonly restartedAt: number | undefined;
  /** The pods have been replaced since they were seen. */
  readonly isOutdated: boolean;
}

/** The endpoints of which the standings say all that there is to say. */
export function explainedBy(restarts: Restarts | undefined): Set<string> {
  return new Set(restarts?.lags.map(({ endpoint }) => endpoint));
}

/** `offset` is how far the cluster's clock is ahead of ours, by which a result's times go. */
export function withRestarts(
  result: Result,
  restarts: Restarts | undefined,
  offset: number,
): Result {
  if (!restarts) return result;
  const { standings, lags, restartedAt } = restarts;
  const isUnfinished = standings.some(({ status, isOnItsWay }) =>
    status ? status.state !== 'Unknown' : isOnItsWay,
  );
  const [deferrable] = [result, ...standings]
    .flatMap((each) => each.deferrable ?? [])
    .sort((a, b) => a.urgentAt - b.urgentAt);
  const [first] = lags
    .filter(({ isSeen, isFrozen, isFailing }) => (isSeen ? !isFailing : isFrozen))
    .sort((a, b) => a.notAfter - b.notAfter);
  const times = standings.flatMap(({ revisitAt }) =>
    revisitAt === undefined ? [] : revisitAt - offset,
  );
  const { stored } = result;

  return {
    ...withWarnings(result, restarts.warnings),
    ...(first &&
      first.notAfter < (result.notAfter ?? Infinity) && {
        notBefore: first.notBefore,
        notAfter: first.notAfter,
      }),
    stored: stored && {
      ...stored,
      state: isUnfinished && stored.state === 'Healthy' ? 'Rotating' : stored.state,
      restartedAt,
    },
    deferrable,
    revisitAt:
      times.length > 0 ? Math.min(...times, result.revisitAt ?? Infinity) : result.revisitAt,
    awaits: standings.some(({ isOnItsWay }) => isOnItsWay)
      ? 'pods'
      : standings.some(({ isOnItsWay }) => isOnItsWay === false)
        ? undefined
        : result.awaits,
  };
}
