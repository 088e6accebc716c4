import type { Environment } from '../kube/auth/credentials.js';
import { isClusterWide, KubeError } from '../kube/errors.js';
import { UsageError } from '../util/errors.js';
import type { Clock } from '../util/time.js';
import { type Cluster, type Gap, type Listing, toClusters, unreadable } from './cluster.js';
import { withDistinctNames } from './names.js';
import { inShard, selectClusters, type Selection, type Shard } from './selection.js';
import { createSessions, type Sessions } from './sessions.js';
import type { ClusterSource, FleetSettings } from './settings.js';
import { listCurrentContext, loadHub } from './sources/current-context.js';
import {
  type FleetConfig,
  sourceProvider,
  type SourceReader,
  sourceReader,
} from './sources/index.js';
import { GRANT_HUB } from './sources/source.js';

/** The clusters as they were listed at one time. A later listing keeps the same sessions. */
export interface Fleet<Config extends FleetSettings = FleetSettings> {
  readonly config: Config;
  readonly env: Environment;
  readonly clock: Clock;
  /** When this process took up `config`. */
  readonly configuredAt: number;
  /** Any of these may be read. */
  readonly all: readonly Cluster[];
  /** Those that `--cluster`, `--selector` and `--shard` leave, which may be written. */
  readonly chosen: readonly Cluster[];
  /** What the sources passed over. */
  readonly gaps: readonly Gap[];
  readonly sessions: Sessions;
  /** Looks for it anew. Rejects with a `UsageError` if there is none. */
  findHub(): Promise<Cluster>;
}

interface Runtime {
  readonly env: Environment;
  readonly clock: Clock;
}

export function fleetOf<Config extends FleetSettings>(
  config: Config,
  { env, clock }: Runtime,
  all: readonly Cluster[] = [],
): Fleet<Config> {
  const sessions = createSessions(config);
  const findHub = (): Promise<Cluster> => loadHub(config, env);
  const configuredAt = clock.now();
  return { config, env, clock, configuredAt, all, chosen: all, gaps: [], sessions, findHub };
}

/** Reads the sources. It contacts none of the clusters. */
export async function loadFleet<Config extends FleetSettings>(
  config: Config,
  runtime: Runtime,
  selection: Selection = {},
  shard?: Shard,
): Promise<Fleet<Config>> {
  const { all, gaps } = await readSources(config, runtime.env);
  return {
    ...fleetOf(config, runtime, all),
    chosen: inShard(selectClusters(all, selection), shard),
    gaps,
  };
}

interface SourceReading {
  readonly listings: readonly Listing[];
  /** Clusters from before, which stay because their place cannot be read now. */
  readonly kept: readonly Cluster[];
  readonly gaps?: readonly Gap[];
  /** Why its clusters are unknown. One that has none has not failed. */
  readonly failure?: KubeError;
  /** Set when the source gave nothing, and it is the configuration that looks wrong. */
  readonly misconfigured?: UsageError;
}

/**
 * The fleet, in the order of its sources. It contacts the hub and AWS, but none of the clusters.
 * What cannot be read is listed as `unreadable`, and its clusters in `before` stay.
 */
export async function readSources(
  config: FleetConfig,
  env: Environment,
  before: readonly Cluster[] = [],
): Promise<{ all: Cluster[]; gaps: Gap[] }> {
  if (!config.clusters) {
    const listings = withDistinctNames([await listCurrentContext(env)]);
    return { all: toClusters(listings, env, before), gaps: [] };
  }
  const { readings, ...fleet } = await readEachSource(config, env, before);
  const [first] = readings;
  if (before.length === 0 && first?.misconfigured && readings.every((each) => each.misconfigured))
    throw first.misconfigured;
  return fleet;
}

/** As `readSources` for the clusters that the configuration lists, with how each source fared. */
export async function readEachSource(
  config: FleetConfig,
  env: Environment,
  before: readonly Cluster[] = [],
): Promise<{
  all: Cluster[];
  gaps: Gap[];
  readings: (SourceReading & { source: ClusterSource })[];
}> {
  const list = sourceReader(config, env);
  const readings = await Promise.all(
    (config.clusters ?? []).map(async (source, origin) => ({
      source,
      ...(await read(source, origin, list, before)),
    })),
  );
  const kept = readings.flatMap((reading) => reading.kept);
  const listings = withDistinctNames(
    readings.flatMap((reading) => reading.listings),
    kept,
  );
  const fleet = [...toClusters(listings, env, before), ...kept];
  // Two sources that cannot be read may share a place.
  const all = [...new Map(fleet.map((each) => [each.name, each])).values()];
  return { all, gaps: readings.flatMap(({ gaps = [] }) => gaps), readings };
}

/** As `readSources`, for the clusters alone. */
export async function loadClusters(
  config: FleetConfig,
  env: Environment,
  before?: readonly Cluster[],
): Promise<Cluster[]> {
  return (await readSources(config, env, before)).all;
}

async function read(
  source: ClusterSource,
  origin: number,
  list: SourceReader,
  before: readonly Cluster[],
): Promise<SourceReading> {
  const earlier = before.filter((cluster) => cluster.origin === origin && !cluster.unreadable);
  const provider = sourceProvider(source.type);
  const name = provider.name(source);
  const failed = (cause: KubeError): Listing[] => [unreadable(name, source.labels, cause)];
  try {
    const gaps: Gap[] = [];
    const found = await list(source, (gap) => gaps.push({ ...gap, name: `${name}: ${gap.name}` }));
    const listings = found.map((listing) => ({ ...listing, origin }));
    if (listings.length === 0) {
      const cause = provider.whyEmpty(source);
      const misconfigured = provider.mustHaveClusters ? new UsageError(cause) : undefined;
      return { listings: failed(new KubeError('BadCredentials', cause)), kept: [], misconfigured };
    }
    const files = new Set(listings.flatMap((each) => (each.unreadable ? each.source : [])));
    return { listings, gaps, kept: earlier.filter((cluster) => files.has(cluster.source)) };
  } catch (error) {
    if (!(error instanceof KubeError || error instanceof UsageError)) throw error;
    // A refusal by the hub must not read as a fault of one request to a cluster.
    const code = error instanceof KubeError && isClusterWide(error) ? error.code : 'BadCredentials';
    const lacksRight = error instanceof KubeError && error.code === 'Forbidden';
    const message = `the clusters of ${name} are unknown: ${error.message}`;
    const cause = new KubeError(code, lacksRight ? `${message}. ${GRANT_HUB}` : message);
    const misconfigured = error instanceof UsageError ? error : undefined;
    return { listings: failed(cause), kept: earlier, failure: cause, misconfigured };
  }
}
