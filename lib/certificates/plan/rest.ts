// How long a certificate with nothing to do stays that way, if only time passes.
import { isDeepStrictEqual } from 'node:util';
import type { Verdict } from './checks/verdict.js';
import { decide } from './plan.js';
import type { Inputs } from './situation.js';

const NOTHING_DONE = { writes: [], unrecorded: [], refusals: new Map<string, string>() };

/** All of a verdict that reaches a result. */
const saidBy = (verdict: Verdict): object => ({
  ...verdict,
  leaf: verdict.leaf?.fingerprint,
  reloading: verdict.reloading !== undefined,
  instants: undefined,
});

/**
 * The first of the instants that are known to matter. The planner is then asked about the last moment
 * before it, so a threshold that is not among them means that nothing is promised.
 */
export function restsUntil(inputs: Inputs, verdict: Verdict): number | undefined {
  const { snapshot, spec, now, skew, intent, issuer, includeDetails } = inputs;
  const { record } = snapshot;
  const isUnderWay =
    !record ||
    (record.staged ?? record.order ?? record.requested ?? record.restartOwed ?? snapshot.restore) ||
    record.unknownCas.length > 0 ||
    record.writes.some(({ at }) => at > now);
  if (isUnderWay || skew || intent || verdict.owner || !verdict.writable) return undefined;

  const until = Math.min(...verdict.instants().filter((instant) => instant > now));
  if (until === Infinity) return undefined;
  const journal = NOTHING_DONE;
  const last = decide({ snapshot, spec, issuer, includeDetails, journal, now: until - 1 });
  const isSame = isDeepStrictEqual(saidBy(last.verdict), saidBy(verdict));
  return isSame && !last.approved && !last.asksPods ? until : undefined;
}
