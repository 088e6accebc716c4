import { type Action, type Result, type State, STATES, storedOf } from '../job/result.js';
import { FLEET } from '../sweep/coverage.js';
import { once } from '../util/memo.js';
import { roughly, timestamp } from '../util/time.js';
import { oneLine, plural } from '../util/words.js';

/** Made when it is needed, since it maps several MiB of ICU's data. */
const natural = once(() => new Intl.Collator('en', { numeric: true }));

/** Worst first, then by cluster and name, with `prod-2` before `prod-10`. */
export function worstFirst<T extends Result>(results: readonly T[]): T[] {
  return results.toSorted(
    (a, b) =>
      STATES.indexOf(a.state) - STATES.indexOf(b.state) ||
      natural().compare(a.cluster, b.cluster) ||
      natural().compare(a.name, b.name),
  );
}

/** What `--state` leaves. */
export function inStates<T extends Result>(
  results: readonly T[],
  states: readonly State[] = STATES,
): T[] {
  return results.filter(({ state }) => states.includes(state));
}

/** Stands in place of the rows, where `--state` leaves none. */
export function stateNote(results: readonly Result[], states?: readonly State[]): string[] {
  if (!states || results.length === 0 || inStates(results, states).length > 0) return [];
  return [`No result is ${states.join(' or ')}.`];
}

/** What this very reconcile decided of a signing request, as against what it found decided. */
export function decisionIn({ kind, actions }: Result): 'approved' | 'denied' | undefined {
  if (kind !== 'CertificateSigningRequest') return undefined;
  const reasons = actions.map(({ reason }) => reason);
  if (reasons.includes('AutoApproved')) return 'approved';
  return reasons.includes('AutoDenied') ? 'denied' : undefined;
}

/** Whether the actions in the results were carried out, are only planned, or were not asked for. */
export type ReportMode = 'apply' | 'plan' | 'status';

export function relativeTime(time: number, now: number): string {
  return time >= now ? `in ${roughly(time - now)}` : `${roughly(time - now)} ago`;
}

/** A bundle has none that calls for action: it may hold a root that expired years ago. */
export function expiryOf({ kind, notAfter }: Result): number | undefined {
  return kind === 'TrustBundle' ? undefined : notAfter;
}

/** No call would fail by its expiry, so that is no cause for an alert. */
export function isUnused({ state, reason }: Result): boolean {
  return state === 'Skipped' && ['NotInstalled', 'NotCalled', 'NotVerified'].includes(reason);
}

/** A credential of a day would otherwise hide every certificate behind it. */
export function certificateExpiryOf(result: Result): number | undefined {
  return ['Credential', 'Cluster'].includes(result.kind) || isUnused(result)
    ? undefined
    : expiryOf(result);
}

export function verbOf({ verb }: Pick<Action, 'verb'>, mode: ReportMode): string {
  return mode === 'apply' ? `${verb}d` : `would ${verb}`;
}

/** The closing lines of a report: the states, the writes, what comes next and the soonest expiry. */
export function summarise(results: readonly Result[], mode: ReportMode, now: number): string[] {
  return [
    states(results),
    mode === 'status' ? undefined : writes(results, mode),
    nextStep(results, now),
    soonestExpiry(results, now),
  ].filter((line) => line !== undefined);
}

/** `2 Broken` and so on, worst first, for each state that occurs. */
export function stateCounts(results: readonly Result[]): string[] {
  return STATES.flatMap((state) => {
    const count = results.filter((result) => result.state === state).length;
    return count > 0 ? [`${count} ${state}`] : [];
  });
}

function states(results: readonly Result[]): string {
  const clusters = new Set(results.map(({ cluster }) => cluster).filter((name) => name !== FLEET));
  return `${stateCounts(results).join(', ')} in ${plural(clusters.size, 'cluster')}.`;
}

function writes(results: readonly Result[], mode: ReportMode): string {
  // One rotation may write an object several times; people count objects.
  const objects = new Map<string, Action>();
  for (const { cluster, actions } of results) {
    for (const action of actions) {
      const key = `${cluster}\n${action.object}`;
      if (!objects.has(key)) objects.set(key, action);
    }
  }
  if (objects.size === 0) return mode === 'plan' ? 'Nothing to write.' : 'Nothing was written.';

  const tally = new Map<string, Map<string, number>>();
  for (const action of objects.values()) {
    const verb = verbOf(action, mode);
    const [kind = ''] = action.object.split('/');
    const kinds = tally.get(verb) ?? new Map<string, number>();
    tally.set(verb, kinds.set(kind, (kinds.get(kind) ?? 0) + 1));
  }
  const sentence = [...tally]
    .sort(([a], [b]) => a.localeCompare(b))
    .map(
      ([verb, kinds]) =>
        `${verb} ${[...kinds].map(([kind, count]) => plural(count, oneLine(kind))).join(', ')}`,
    )
    .join('; ');
  return `${sentence.charAt(0).toUpperCase()}${sentence.slice(1)}.`;
}

function nextStep(results: readonly Result[], now: number): string | undefined {
  const first = earliest(
    results.filter((result) => storedOf(result).state === 'Rotating'),
    ({ resumeAt }) => resumeAt,
  );
  if (!first) return undefined;
  const when = first.time > now ? relativeTime(first.time, now) : 'now';
  return `The next step of a rotation can be taken ${when}, by any reconcile.`;
}

export function soonestExpiry(results: readonly Result[], now: number): string | undefined {
  const first = earliest(results, certificateExpiryOf);
  if (!first) return undefined;
  const { result, time } = first;
  return oneLine(
    `Soonest expiry: ${result.name} in ${result.cluster}, ${timestamp(time)} (${relativeTime(time, now)}).`,
  );
}

function earliest(
  results: readonly Result[],
  timeOf: (result: Result) => number | undefined,
): { result: Result; time: number } | undefined {
  let first: { result: Result; time: number } | undefined;
  for (const result of results) {
    const time = timeOf(result);
    if (time !== undefined && time < (first?.time ?? Infinity)) first = { result, time };
  }
  return first;
}
