import { setMaxListeners } from 'node:events';
import type { Config } from '../config/config.js';
import type { Connection } from '../kube/client.js';
import { KubeError } from '../kube/errors.js';
import { redact } from '../kube/redact.js';
import { cleanUp } from '../reconcile/cleanup.js';
import { reconcileCertificates } from '../reconcile/cluster.js';
import type { Focus, Mode } from '../reconcile/run.js';
import type { Result } from '../report/result.js';
import type { Intent } from '../rotation/intent.js';
import type { Policy } from '../rotation/policy.js';
import type { Clock } from '../util/clock.js';
import { matchesSelector } from '../util/selector.js';
import { MINUTE, roughly, SECOND } from '../util/time.js';
import type { Cluster } from './cluster.js';
import { createSlots } from './slots.js';

const PATIENCE = SECOND;
const MAX_STALLED = 128;
const MIN_VISIT_TIMEOUT = 5 * MINUTE;
/** Drift restarts the wait, so a tool that keeps undoing our work could otherwise hold us for ever. */
const MAX_ROUNDS = 6;
/** A timer can fire just before the time that the clock shows. */
const WAKE_MARGIN = 50;

export interface Progress {
  readonly total: number;
  readonly done: number;
  /** Clusters that are waiting for `propagationDelay` to pass. */
  readonly waiting: number;
  /** When the first of those goes on. */
  readonly resumeAt?: number;
}

export interface SweepOptions {
  readonly config: Pick<Config, 'certificates' | 'concurrency' | 'requestTimeout' | 'rollout'>;
  readonly clusters: readonly Cluster[];
  readonly mode: Mode;
  readonly clock: Clock;
  readonly intent?: Intent;
  readonly focus?: Focus;
  /** Remove what certrotor made, in place of reconciling. */
  readonly cleanup?: boolean;
  /** Also see what the pods serve. */
  readonly live?: boolean;
  /** Visit these certificates alone: it is their turn in a rollout. */
  readonly starting?: ReadonlySet<string>;
  /** Leave the connections open for the next sweep of the same clusters. */
  readonly keepWarm?: boolean;
  /** Stay until the steps that wait on `propagationDelay` are done. */
  readonly wait?: boolean;
  readonly signal?: AbortSignal;
  readonly onProgress?: (progress: Progress) => void;
  /** For one whole visit to a cluster, in milliseconds. */
  readonly visitTimeout?: number;
}

/** Reconciles each cluster on its own. Results are in the order of `clusters`, whoever ends first. */
export async function sweep(options: SweepOptions): Promise<Result[]> {
  const { config, clock, onProgress } = options;
  const work = options.clusters
    .map((cluster) => ({ cluster, policies: policiesFor(cluster, options) }))
    .filter(({ cluster, policies }) => policies.length > 0 || cluster.unreadable);
  const { concurrency } = config;
  const slots = createSlots({ concurrency, patience: PATIENCE, maxStalled: MAX_STALLED });
  // A copy, since every cluster listens to it and the caller's would warn of a leak.
  const signal = AbortSignal.any(options.signal ? [options.signal] : []);
  setMaxListeners(0, signal);

  let done = 0;
  const waiting = new Map<Cluster, number>();
  const report = (): void =>
    onProgress?.({
      total: work.length,
      done,
      waiting: waiting.size,
      resumeAt: waiting.size > 0 ? Math.min(...waiting.values()) : undefined,
    });

  async function settle(cluster: Cluster, policies: readonly Policy[]): Promise<Result[]> {
    const once = (): Promise<Result[]> =>
      slots((alive) => visit(cluster, policies, { ...options, signal }, alive));
    let results = await once();
    const rounds = options.wait && options.mode === 'apply' ? MAX_ROUNDS : 1;
    for (let round = 1; round < rounds; round++) {
      const resumeAt = resumeTime(results, policies, clock.now());
      if (resumeAt === undefined) break;
      waiting.set(cluster, resumeAt);
      report();
      const pause = Math.max(resumeAt - clock.now(), 0) + WAKE_MARGIN;
      await clock.sleep(pause, signal).catch(() => undefined);
      waiting.delete(cluster);
      if (signal.aborted) break;
      results = accumulate(results, await once());
    }
    done++;
    report();
    return results;
  }

  report();
  return (await Promise.all(work.map(({ cluster, policies }) => settle(cluster, policies)))).flat();
}

function policiesFor({ labels }: Cluster, { config, focus, starting }: SweepOptions): Policy[] {
  return config.certificates.filter(
    ({ name, clusterSelector }) =>
      (focus?.kind !== 'certificate' || name === focus.name) &&
      (!starting || starting.has(name)) &&
      matchesSelector(clusterSelector, labels),
  );
}

/** Never rejects. */
async function visit(
  cluster: Cluster,
  policies: readonly Policy[],
  {
    config,
    clock,
    mode,
    intent,
    focus,
    live,
    cleanup,
    starting,
    keepWarm,
    signal,
    visitTimeout,
  }: SweepOptions,
  onReply: () => void,
): Promise<Result[]> {
  if (cluster.unreadable) {
    const { name, unreadable } = cluster;
    return [
      {
        cluster: name,
        kind: 'Cluster',
        name,
        state: 'Unreachable',
        reason: unreadable.code,
        message: unreadable.message,
        actions: [],
      },
    ];
  }
  const { requestTimeout } = config;
  const limit = visitTimeout ?? Math.max(MIN_VISIT_TIMEOUT, 10 * requestTimeout);
  const end = new AbortController();
  const stop = (): void => end.abort(signal?.reason);
  const deadline = setTimeout(() => {
    end.abort(new KubeError('Timeout', `the cluster was not finished within ${roughly(limit)}`));
  }, limit);
  if (signal?.aborted) stop();
  signal?.addEventListener('abort', stop);

  let api: Connection | undefined;
  try {
    api = cluster.connect({ requestTimeout, signal: end.signal, onReply, keepWarm });
    const deferring = config.rollout !== undefined && mode !== 'status' && !starting;
    const needsProof = intent?.kind === 'retire' && !intent.force;
    const probe =
      live || needsProof ? (await import('../live/probe.js')).probeThrough(api) : undefined;
    const run = { cluster: cluster.name, api, clock, mode, intent, focus, deferring, probe };
    return await (cleanup ? cleanUp : reconcileCertificates)(run, policies);
  } catch (error) {
    return policies.map(({ name }) => ({
      cluster: cluster.name,
      kind: 'Certificate',
      name,
      state: 'Broken',
      reason: 'InternalError',
      message: `This is a bug in certrotor; please report it: ${redact(String(error))}`,
      actions: [],
    }));
  } finally {
    clearTimeout(deadline);
    signal?.removeEventListener('abort', stop);
    api?.close();
  }
}

/**
 * The last of the times that are about a propagation delay away, so that one visit serves every
 * certificate. A step that is days off, like the end of an overlap, is left to a later run.
 */
function resumeTime(
  results: readonly Result[],
  policies: readonly Policy[],
  now: number,
): number | undefined {
  const horizon = now + 2 * Math.max(...policies.map((each) => each.propagationDelay)) + MINUTE;
  const times = results.flatMap(({ resumeAt = Infinity }) => (resumeAt <= horizon ? resumeAt : []));
  return times.length > 0 ? Math.max(...times) : undefined;
}

/** The later verdict where there is one, with every write of both visits. */
export function accumulate(earlier: readonly Result[], later: readonly Result[]): Result[] {
  const id = ({ cluster, kind, name }: Result): string => JSON.stringify([cluster, kind, name]);
  const merged = new Map(earlier.map((result) => [id(result), result]));
  for (const result of later) {
    const actions = [...(merged.get(id(result))?.actions ?? []), ...result.actions];
    merged.set(id(result), { ...result, actions });
  }
  return [...merged.values()];
}
