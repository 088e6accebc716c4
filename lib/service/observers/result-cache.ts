import { isFailure, type Result, STATES } from '../../job/result.js';
import type { Service, SweepRequest } from '../service.js';

/** Of one cluster. Their names never recur, and anyone with a credential may make more. */
const MAX_REQUESTS = 10;

export interface CachedResult extends Result {
  /** When the reconcile that gave this result ended. */
  readonly checkedAt: number;
}

/** The latest that is known of the fleet, whichever trigger found it out. */
export interface ResultCache {
  results(): CachedResult[];
}

interface Entry {
  readonly result: CachedResult;
  /** The place of its reconcile, in the order in which they began. */
  readonly turn: number;
  /** Set when its reconcile looked at this namespace alone. */
  readonly namespace?: string;
}

/**
 * The same service, with its results kept. A listener would not do: it hears neither when a
 * reconcile began nor which clusters it left unfinished.
 */
export function withResultCache(inner: Service): { service: Service; cache: ResultCache } {
  const clusters = new Map<string, Map<string, Entry>>();
  let fleet: ReadonlySet<string> | undefined;
  let turns = 0;

  function post(results: readonly Result[], request: SweepRequest, turn: number): void {
    const checkedAt = inner.clock.now();
    const namespace = request.focus?.kind === 'namespace' ? request.focus.name : undefined;
    const unfinished = new Set<string>();
    if (request.focus?.kind === 'request') forget(request, request.focus.name, turn);
    for (const result of results) {
      if (result.reason === 'Cancelled') unfinished.add(result.cluster);
      if (result.reason === 'Cancelled' || fleet?.has(result.cluster) === false) continue;
      const entries = clusters.get(result.cluster) ?? new Map<string, Entry>();
      const key = `${result.kind}/${result.name}`;
      const last = entries.get(key);
      // A sweep reports at its end, and must not undo what an event found in the meantime.
      if (last && last.turn > turn) continue;
      if (namespace !== undefined && !speaksForAll(result, namespace, last)) continue;
      entries.set(key, {
        result: { ...withDates(result, last?.result), checkedAt },
        turn,
        namespace,
      });
      if (result.kind === 'CertificateSigningRequest') limitRequests(entries);
      clusters.set(result.cluster, entries);
    }
    if (request.focus || request.rollout?.startsOnly) return;
    // What a whole visit did not mention no longer applies to that cluster.
    for (const { name } of request.clusters) {
      const entries = unfinished.has(name) ? undefined : clusters.get(name);
      for (const [key, entry] of entries ?? []) if (entry.turn < turn) entries?.delete(key);
    }
  }

  /** A request that has been deleted or decided elsewhere may give no result at all. */
  function forget(request: SweepRequest, name: string, turn: number): void {
    const key = `CertificateSigningRequest/${name}`;
    for (const entries of request.clusters.map((cluster) => clusters.get(cluster.name)))
      if ((entries?.get(key)?.turn ?? turn) < turn) entries?.delete(key);
  }

  const service: Service = {
    ...inner,
    async clusters() {
      const current = await inner.clusters();
      fleet = new Set(current.map(({ name }) => name));
      for (const name of clusters.keys()) if (!fleet.has(name)) clusters.delete(name);
      return current;
    },
    async reconcile(request) {
      const turn = ++turns;
      const results = await inner.reconcile(request);
      post(results, request, turn);
      return results;
    },
  };
  const results = (): CachedResult[] =>
    [...clusters.values()].flatMap((entries) => [...entries.values()].map(({ result }) => result));
  return { service, cache: { results } };
}

/** Drops the oldest of those in the best state, so that a flood cannot push a failure out. */
function limitRequests(entries: Map<string, Entry>): void {
  const requests = [...entries].filter(
    ([, { result }]) => result.kind === 'CertificateSigningRequest',
  );
  const rank = ({ result }: Entry): number => STATES.indexOf(result.state);
  requests.sort(([, a], [, b]) => rank(a) - rank(b) || b.turn - a.turn);
  for (const [key] of requests.slice(MAX_REQUESTS)) entries.delete(key);
}

/** One namespace can show that a bundle fails, but can only take back a failure of its own. */
function speaksForAll(result: Result, namespace: string, last: Entry | undefined): boolean {
  if (last && isFailure(last.result)) return last.namespace === namespace;
  return isFailure(result);
}

/** A certificate goes on expiring while its cluster is out of reach. */
function withDates(result: Result, last: Result | undefined): Result {
  if (result.state !== 'Unreachable' || result.notAfter !== undefined) return result;
  return { ...result, notBefore: last?.notBefore, notAfter: last?.notAfter };
}
