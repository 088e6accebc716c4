import { ALL, isWithin, scopeFor } from '../../certificates/sources/names.js';
import type { Focus } from '../../job/operation.js';
import { isFailure, type Result, STATES } from '../../job/result.js';
import type { Batch } from '../../sweep/sweep.js';
import type { Service, SweepRequest } from '../service.js';

/** Of one cluster. Their names never recur, and anyone with a credential may make more. */
const MAX_REQUESTS = 10;

export interface CachedResult extends Result {
  /** When its cluster's visit ended. */
  readonly checkedAt: number;
}

/** The latest that is known of the fleet, whichever trigger found it out. */
export interface ResultCache {
  results(): CachedResult[];
  /** `pending` are the clusters that have not had a whole visit under this configuration. */
  coverage(): { readonly clusters: string[]; readonly pending: string[] };
  onChange(listener: (change: StateChange) => void): void;
  /** Starts from another's results for this fleet. Each lasts until its cluster is next visited. */
  inherit(previous: ResultCache): void;
  /** By cluster, then by kind and name. */
  readonly entries: ReadonlyMap<string, ReadonlyMap<string, CacheEntry>>;
}

/** One side is undefined for a failure that is the first result of its kind, or the last. */
export interface StateChange {
  readonly before: Result | undefined;
  readonly after: Result | undefined;
}

interface CacheEntry {
  readonly result: CachedResult;
  /** The place of its visit, in the order in which they began. */
  readonly turn: number;
  /** Set when its reconcile looked at this namespace alone. */
  readonly namespace?: string;
}

/**
 * The same service, with its results kept. A listener would not do: it hears neither when a
 * visit began nor which clusters it left unfinished.
 */
export function withResultCache(inner: Service): { service: Service; cache: ResultCache } {
  const clusters = new Map<string, Map<string, CacheEntry>>();
  let fleet: ReadonlySet<string> | undefined;
  let listedAt = inner.clock.now();
  let turns = 0;
  const visited = new Set<string>();
  const listeners: ((change: StateChange) => void)[] = [];

  function notifyChange(before: Result | undefined, after: Result | undefined): void {
    const known = before ?? after;
    if (!known || known.kind === 'CertificateSigningRequest') return;
    if (before && after ? before.state !== after.state : isFailure(known))
      for (const listener of listeners) listener({ before, after });
  }

  function store(
    { cluster, results }: Batch,
    { focus, rollout }: SweepRequest,
    turn: number,
  ): void {
    if (fleet?.has(cluster) === false) return;
    const checkedAt = inner.clock.now();
    const namespace = focus?.kind === 'namespace' ? focus.name : undefined;
    const entries = clusters.get(cluster) ?? new Map<string, CacheEntry>();
    clusters.set(cluster, entries);
    for (const result of [...results.flatMap((each) => hiddenBy(each, entries)), ...results]) {
      if (result.reason === 'Cancelled') continue;
      const key = `${result.kind}/${result.name}`;
      const last = entries.get(key);
      // A slow visit must not undo what an event found in the meantime.
      if (last && last.turn > turn) continue;
      if (namespace !== undefined && !appliesToWholeBundle(result, namespace, last)) continue;
      const shown = rollout && last && last.turn < turn ? withHalt(result, last.result) : result;
      entries.set(key, {
        result: { ...withDates(shown, last?.result), checkedAt },
        turn,
        namespace,
      });
      notifyChange(last?.result, shown);
    }
  }

  /**
   * What a whole visit did not mention no longer applies. Nor does a request in focus, which may give
   * no result once it has been deleted or decided elsewhere, or what discovery no longer finds.
   */
  function dropUnmentioned(
    cluster: string,
    { focus }: SweepRequest,
    turn: number,
    unaffected: ReadonlySet<string>,
  ): void {
    const entries = clusters.get(cluster);
    for (const [key, entry] of entries ?? []) {
      if (entry.turn >= turn || !wouldMention(focus, entry.result)) continue;
      const { kind, name } = entry.result;
      if (unaffected.has(ALL) || (kind === 'Certificate' && unaffected.has(name))) continue;
      entries?.delete(key);
      notifyChange(entry.result, undefined);
    }
  }

  const service: Service = {
    ...inner,
    async clusters() {
      const current = await inner.clusters();
      listedAt = inner.clock.now();
      fleet = new Set(current.map(({ name }) => name));
      for (const name of clusters.keys()) if (!fleet.has(name)) clusters.delete(name);
      for (const name of visited) if (!fleet.has(name)) visited.delete(name);
      return current;
    },
    reconcile(request) {
      const first = ++turns;
      const visits = new Map<string, number>();
      const unfinished = new Set<string>();
      const unaffected = new Set<string>();
      return inner.reconcile({
        ...request,
        isShown: true,
        onUnaffected: (name) => void unaffected.add(name),
        onVisit: (cluster) => visits.set(cluster, ++turns),
        onBatch(batch) {
          const { cluster, results, complete } = batch;
          const turn = visits.get(cluster) ?? first;
          store(batch, request, turn);
          if (results.some(({ reason }) => reason === 'Cancelled')) unfinished.add(cluster);
          if (complete && !unfinished.has(cluster)) {
            dropUnmentioned(cluster, request, turn, unaffected);
            if (!request.focus) visited.add(cluster);
          }
          limitRequests(clusters.get(cluster));
          request.onBatch?.(batch);
        },
      });
    },
  };
  const results = (): CachedResult[] => [
    ...[...clusters.values()].flatMap((entries) =>
      [...entries.values()].map(({ result }) => result),
    ),
    ...inner.coverageGaps().map((gap) => ({ ...gap, checkedAt: listedAt })),
  ];
  const cache: ResultCache = {
    results,
    coverage: () => ({
      clusters: [...(fleet ?? [])],
      pending: [...(fleet ?? [])].filter((name) => !visited.has(name)),
    }),
    onChange: (listener) => void listeners.push(listener),
    inherit(previous) {
      for (const [cluster, entries] of previous.entries) {
        if (fleet?.has(cluster) === false) continue;
        const older = [...entries].map(([key, entry]) => [key, { ...entry, turn: 0 }] as const);
        clusters.set(cluster, new Map(older));
      }
    },
    entries: clusters,
  };
  return { service, cache };
}

function wouldMention(focus: Focus | undefined, result: Result): boolean {
  const { kind, name, discovered, namespace } = result;
  if (focus?.kind === 'request') return kind === 'CertificateSigningRequest' && name === focus.name;
  if (focus?.kind !== 'discovery' && focus?.kind !== 'target') return !focus;
  const scopes = focus.kind === 'target' ? (focus.scopes ?? []) : [scopeFor(focus)];
  const isIn = (scope: string): boolean =>
    isWithin(scope, name) || (namespace !== undefined && scope === scopeFor({ namespace }));
  return discovered === true && scopes.some(isIn);
}

function couldNotLook({ state, reason }: Result): boolean {
  return (
    state === 'Unreachable' ||
    reason === 'DiscoveryIncomplete' ||
    (state === 'Unknown' && reason === 'Forbidden')
  );
}

/** What was found before is not gone just because its cluster, or a kind of caller, cannot be asked. */
function hiddenBy(result: Result, entries: ReadonlyMap<string, CacheEntry>): Result[] {
  if (!result.discovered || !couldNotLook(result)) return [];
  return [...entries.values()].flatMap(({ result: { name, discovered } }) =>
    discovered && name !== result.name && isWithin(result.name, name) ? { ...result, name } : [],
  );
}

/** Drops the oldest of those in the best state, so that a flood cannot push a failure out. */
function limitRequests(entries = new Map<string, CacheEntry>()): void {
  const requests = [...entries].filter(
    ([, { result }]) => result.kind === 'CertificateSigningRequest',
  );
  const rank = ({ result }: CacheEntry): number => STATES.indexOf(result.state);
  requests.sort(([, a], [, b]) => rank(a) - rank(b) || b.turn - a.turn);
  for (const [key] of requests.slice(MAX_REQUESTS)) entries.delete(key);
}

/** One namespace can show that a bundle fails, but can only take back a failure of its own. */
function appliesToWholeBundle(
  result: Result,
  namespace: string,
  last: CacheEntry | undefined,
): boolean {
  if (last && isFailure(last.result)) return last.namespace === namespace;
  return isFailure(result);
}

/** A sweep learns only at its end whether a halt is over, and a flicker would reset the alerts. */
function withHalt(result: Result, { reason, message }: Result): Result {
  const isHalted = result.reason === 'RolloutDeferred' && reason === 'RolloutHalted';
  return isHalted ? { ...result, reason, message } : result;
}

/** A certificate goes on expiring while its cluster is out of reach. */
function withDates(result: Result, last: Result | undefined): Result {
  if (!couldNotLook(result) || result.notAfter !== undefined) return result;
  // How the calls went then says nothing of now.
  const calls =
    result.calls ??
    (last?.calls && {
      ...last.calls,
      way: [],
      areFailing: false,
      impact: [],
      endsAt: last.notAfter,
    });
  return { ...result, notBefore: last?.notBefore, notAfter: last?.notAfter, calls };
}
