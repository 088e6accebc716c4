import { setMaxListeners } from 'node:events';
import { approvalsJob, rulesFor } from '../approvals/job.js';
import type { Sources } from '../bundles/content.js';
import { bundlesFor, createDistributor } from '../bundles/job.js';
import { createSources } from '../bundles/sources.js';
import { worldOf } from '../bundles/world.js';
import { certificatesFor, certificatesJob } from '../certificates/job.js';
import type { CertificateSpec } from '../certificates/plan/spec.js';
import type { Cluster } from '../clusters/cluster.js';
import type { Surroundings } from '../clusters/fleet.js';
import { createVisitor, type VisitOptions } from '../clusters/session.js';
import type { Config } from '../config/config.js';
import { isRenewed, renewalJob } from '../credentials/job.js';
import { issuerReader } from '../issuers/index.js';
import type { Focus, Intent, Mode } from '../job/operation.js';
import type { Result } from '../job/result.js';
import type { KubeError } from '../kube/errors.js';
import { once } from '../util/memo.js';
import { type Clock, MINUTE } from '../util/time.js';

/** Drift restarts the wait, so a tool that keeps undoing our work could otherwise hold us for ever. */
const MAX_ROUNDS = 10;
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

export interface SweepOptions extends VisitOptions {
  readonly config: Pick<
    Config,
    'certificates' | 'concurrency' | 'requestTimeout' | 'rollout' | 'trustBundles' | 'csrApprovals'
  >;
  readonly clusters: readonly Cluster[];
  readonly surroundings: Surroundings;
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
  /** Stay until the steps that wait on `propagationDelay` are done. */
  readonly wait?: boolean;
  readonly onProgress?: (progress: Progress) => void;
}

/** Reconciles each cluster on its own. Results are in the order of `clusters`, whoever ends first. */
export async function sweep(given: SweepOptions): Promise<Result[]> {
  // A copy, since every cluster listens to it and the caller's would warn of a leak.
  const signal = AbortSignal.any(given.signal ? [given.signal] : []);
  setMaxListeners(0, signal);
  const options = { ...given, signal };
  const { clock, onProgress } = options;
  const visit = createVisitor(options);
  const world = once(() => worldOf(options));
  const newSources = (): Sources => createSources(world());
  const sources = once(newSources);
  const bundles = createDistributor(options, newSources, sources);
  const readIssuer = issuerReader(options.config.certificates, world, sources);
  const clusters = options.clusters.filter(
    (cluster) =>
      cluster.unreadable !== undefined ||
      certificatesFor(cluster, options).length +
        bundlesFor(cluster, options).length +
        rulesFor(cluster, options).length >
        0 ||
      isRenewed(cluster, options),
  );

  let done = 0;
  const waiting = new Map<Cluster, number>();
  const report = (): void =>
    onProgress?.({
      total: clusters.length,
      done,
      waiting: waiting.size,
      resumeAt: waiting.size > 0 ? Math.min(...waiting.values()) : undefined,
    });

  async function settle(cluster: Cluster): Promise<Result[]> {
    if (cluster.unreadable) return [];
    const policies = certificatesFor(cluster, options);
    const certificates = certificatesJob(cluster, policies, {
      ...options,
      visit,
      carry: bundles.carryFrom(cluster),
      readIssuer,
    });
    // A rule may approve the very request that a certificate is waiting on.
    const visitOnce = async (): Promise<Result[]> => [
      ...(policies.length > 0 ? await certificates() : []),
      ...(await approvalsJob(cluster, options, visit)),
    ];
    let results = await visitOnce();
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
      results = accumulate(results, await visitOnce());
    }
    return results;
  }

  report();
  const certificates = new Map(clusters.map((cluster) => [cluster, settle(cluster)]));
  const allSettled = Promise.all(certificates.values());
  const results = await Promise.all(
    Array.from(certificates, async ([cluster, own]) => {
      const found = cluster.unreadable
        ? [unreadableResult(cluster.name, cluster.unreadable)]
        : [
            ...(await own),
            ...(await bundles.sync(cluster, () => allSettled)),
            ...(await renewalJob(cluster, options, visit)),
          ];
      done++;
      report();
      return found;
    }),
  );
  return bundles.carried.length > 0
    ? accumulate(accumulate([], bundles.carried), results.flat())
    : results.flat();
}

function unreadableResult(name: string, { code, message }: KubeError): Result {
  return {
    cluster: name,
    kind: 'Cluster',
    name,
    state: 'Unreachable',
    reason: code,
    message,
    actions: [],
  };
}

/**
 * The last of the times that are about a propagation delay away, so that one visit serves every
 * certificate. A step that is days off, like the end of an overlap, is left to a later run.
 */
function resumeTime(
  results: readonly Result[],
  policies: readonly CertificateSpec[],
  now: number,
): number | undefined {
  const horizon = now + 2 * Math.max(0, ...policies.map((each) => each.propagationDelay)) + MINUTE;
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
