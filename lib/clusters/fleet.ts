import type { Environment } from '../kube/auth/credentials.js';
import type { Cluster } from './cluster.js';
import { loadHub } from './hub.js';
import type { FleetSettings } from './settings.js';

/** What a sweep of some clusters may need of the rest. */
export interface Surroundings {
  /** The whole fleet, which may be read. */
  readonly all: readonly Cluster[];
  /** Those that `--cluster` leaves, which may be written. */
  readonly chosen: readonly Cluster[];
  hub(): Promise<Cluster>;
}

export function surroundingsOf(
  config: Pick<FleetSettings, 'hub'>,
  env: Environment,
  all: readonly Cluster[],
  chosen = all,
): Surroundings {
  let hub: Promise<Cluster> | undefined;
  return { all, chosen, hub: () => (hub ??= loadHub(config, env)) };
}
