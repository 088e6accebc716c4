import { setMaxListeners } from 'node:events';
import { type Cluster, toCluster, unreadable } from '../clusters/cluster.js';
import { fleetOf, loadClusters } from '../clusters/fleet.js';
import { selectClusters, type Selection } from '../clusters/selection.js';
import type { Config } from '../config/config.js';
import type { Focus } from '../job/operation.js';
import type { Result } from '../job/result.js';
import type { Environment } from '../kube/auth/credentials.js';
import { KubeError } from '../kube/errors.js';
import { orAbort } from '../util/async.js';
import { UsageError } from '../util/errors.js';
import { matchesSelector } from '../util/selector.js';
import { type Clock, DAY, formatDuration, SECOND } from '../util/time.js';
import { type NamedCertificate, requireCertificate } from './job-config.js';
import { mountFault } from './mount.js';
import { collect, sweep } from './sweep.js';

const FIRST_PAUSE = 250;
const LONGEST_PAUSE = 5 * SECOND;
/** A timer cannot count to 25 days. */
const LONGEST_TIMEOUT = 24 * DAY;
const SHOWN = 3;

export interface ReadyOptions {
  readonly config: Config;
  readonly env: Environment;
  readonly clock: Clock;
  /** Omitted: every certificate that is listed. */
  readonly name?: string;
  readonly selection?: Selection;
  /** Where the certificate must be mounted too. */
  readonly certDir?: string;
  readonly timeout: number;
  readonly signal?: AbortSignal;
  /** After each look that finds something lacking. */
  readonly onLacking?: (summary: string) => void;
}

export interface Readiness {
  /** The last that was seen of each certificate in each cluster. */
  readonly results: readonly Result[];
  /** In a few words. Absent once all is ready. */
  readonly lacking?: string;
}

/** Looks, and never writes, until all is ready or the time is up. Rejects when the signal aborts. */
export async function untilReady(options: ReadyOptions): Promise<Readiness> {
  const { config, env, clock, name, timeout, certDir } = options;
  const certificates = chooseCertificates(options);
  if (!(timeout > 0 && timeout <= LONGEST_TIMEOUT))
    throw new UsageError(`the timeout must be above 0 and at most ${LONGEST_TIMEOUT / DAY} days`);

  const end = new AbortController();
  const signal = AbortSignal.any([end.signal, ...(options.signal ? [options.signal] : [])]);
  setMaxListeners(0, signal);
  const late = new KubeError('Timeout', `no answer within ${formatDuration(Math.ceil(timeout))}`);
  clock.sleep(timeout, signal).then(
    () => end.abort(late),
    () => undefined,
  );

  // Listing the fleet cannot be cancelled, so its requests get no longer than we have.
  const listing = { ...config, requestTimeout: Math.min(config.requestTimeout, timeout) };
  // A rotation's wait for its trust bundles has no bearing on whether it is ready.
  const base = fleetOf({ ...config, trustBundles: [] }, { env, clock });
  const focus: Focus =
    name === undefined ? { kind: 'certificates' } : { kind: 'certificate', name };
  const seen = new Map<string, Result[]>();
  let fleet: Cluster[] = [];

  async function look(clusters: readonly Cluster[]): Promise<void> {
    const found = await collect(
      sweep(
        { ...base, all: clusters, chosen: clusters },
        { kind: 'status', focus, probing: 'ifNeeded' },
        { signal, keepWarm: true },
      ),
    );
    const fresh = new Map<string, Result[]>();
    for (const result of found) {
      const checked = certDir ? await withMount(result, certDir, certificates) : result;
      fresh.set(result.cluster, [...(fresh.get(result.cluster) ?? []), checked]);
    }
    for (const [cluster, results] of fresh) {
      // A look that the deadline cut short says less than the one before it.
      const cutShort = signal.aborted && results.some(isUnreachable);
      if (!cutShort || !seen.has(cluster)) seen.set(cluster, results);
    }
  }

  try {
    for (let pause = FIRST_PAUSE; ; pause = Math.min(2 * pause, LONGEST_PAUSE)) {
      // The cure for an unreachable cluster may be a new credential, or a hub that answers again.
      if (fleet.length === 0 || [...seen.values()].flat().some(isUnreachable)) {
        const before = fleet;
        fleet = await orAbort(loadClusters(listing, env, before), signal).catch(
          (error: unknown) => {
            if (!signal.aborted) throw error;
            return before.length > 0 ? before : [toCluster(unreadable('(fleet)', {}, late), env)];
          },
        );
      }
      const clusters = chooseClusters(fleet, certificates, options);
      const isBehind = ({ name }: Cluster): boolean => !seen.get(name)?.every(isReady);
      const behind = clusters.filter(isBehind);
      await look(behind);
      // Those that were ready earlier are spared until the end, and must then still be.
      if (!clusters.some(isBehind)) await look(clusters.filter((each) => !behind.includes(each)));
      options.signal?.throwIfAborted();

      const results = clusters.flatMap(({ name }) => seen.get(name) ?? []);
      for (const name of seen.keys())
        if (!results.some(({ cluster }) => cluster === name)) seen.delete(name);
      if (results.every(isReady)) return { results };
      const lacking = summarise(results.filter((result) => !isReady(result)));
      options.onLacking?.(lacking);
      await clock.sleep(pause, signal).catch(() => options.signal?.throwIfAborted());
      if (signal.aborted) return { results, lacking };
    }
  } finally {
    end.abort();
    base.sessions.close();
  }
}

const isReady = ({ ready }: Result): boolean => ready === true;
const isUnreachable = ({ state }: Result): boolean => state === 'Unreachable';

function chooseCertificates({ config, name, certDir }: ReadyOptions): readonly NamedCertificate[] {
  const chosen = name === undefined ? config.certificates : [requireCertificate(config, name)];
  if (certDir === '') throw new UsageError('the name of the certificate folder is empty');
  if (certDir && chosen.length > 1)
    throw new UsageError(`${certDir} can hold one certificate; name the one to wait for`);
  return chosen;
}

function chooseClusters(
  fleet: readonly Cluster[],
  certificates: readonly NamedCertificate[],
  { name, selection = {}, certDir }: ReadyOptions,
): Cluster[] {
  const chosen = selectClusters(fleet, selection).filter(
    (cluster) =>
      cluster.unreadable ??
      certificates.some(({ clusterSelector }) => matchesSelector(clusterSelector, cluster.labels)),
  );
  if (chosen.length === 0) {
    throw new UsageError(
      `no selected cluster has ${name ? `the certificate "${name}"` : 'a certificate'}; check clusterSelector and the clusters' labels`,
    );
  }
  const known = chosen.filter((cluster) => !cluster.unreadable).length;
  if (certDir && known > 1) {
    throw new UsageError(
      `${certDir} can hold the certificate of one cluster, and ${known} have it; select one`,
    );
  }
  return chosen;
}

async function withMount(
  result: Result,
  folder: string,
  [spec]: readonly NamedCertificate[],
): Promise<Result> {
  const fault = spec && result.ready && (await mountFault(folder, result.fingerprint, spec.keys));
  if (!fault) return result;
  const message = `The Secret is ready, but ${fault}. Kubelet can take a minute or two to update a volume, and never updates a subPath mount.`;
  return { ...result, ready: false, state: 'Broken', reason: 'NotMounted', message };
}

function summarise(lacking: readonly Result[]): string {
  const shown = lacking
    .slice(0, SHOWN)
    .map(({ kind, name, cluster, reason }) =>
      kind === 'Cluster' ? `${cluster} (${reason})` : `${name} in ${cluster} (${reason})`,
    );
  return shown.join(', ') + (lacking.length > SHOWN ? ` and ${lacking.length - SHOWN} more` : '');
}
