import type { Environment } from '../kube/auth/credentials.js';
import type { Clock } from '../util/time.js';
import type { Cluster, Gap } from './cluster.js';
import { loadHub } from './hub.js';
import { readSources } from './load.js';
import { selectClusters, type Selection } from './selection.js';
import { createSessions, type Sessions } from './sessions.js';
import type { FleetSettings } from './settings.js';
import { inShard, type Shard } from './shard.js';

/** The clusters as they were listed at one time. A later listing keeps the same sessions. */
export interface Fleet<Config extends FleetSettings = FleetSettings> {
  readonly config: Config;
  readonly env: Environment;
  readonly clock: Clock;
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

interface Ambient {
  readonly env: Environment;
  readonly clock: Clock;
}

export function fleetOf<Config extends FleetSettings>(
  config: Config,
  { env, clock }: Ambient,
  all: readonly Cluster[] = [],
): Fleet<Config> {
  const sessions = createSessions(config);
  const findHub = (): Promise<Cluster> => loadHub(config, env);
  return { config, env, clock, all, chosen: all, gaps: [], sessions, findHub };
}

/** Reads the sources. It contacts none of the clusters. */
export async function loadFleet<Config extends FleetSettings>(
  config: Config,
  ambient: Ambient,
  selection: Selection = {},
  shard?: Shard,
): Promise<Fleet<Config>> {
  const { all, gaps } = await readSources(config, ambient.env);
  return {
    ...fleetOf(config, ambient, all),
    chosen: inShard(selectClusters(all, selection), shard),
    gaps,
  };
}
