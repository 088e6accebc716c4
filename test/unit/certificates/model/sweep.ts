// The one way from the model into the product: a configuration file, a sweep, and its results.
import { parseConfig } from '../../../../lib/config/load.js';
import type { Intent } from '../../../../lib/job/operation.js';
import type { Result } from '../../../../lib/job/result.js';
import { collect, sweep } from '../../../../lib/sweep/sweep.js';
import { standInCluster, standInFleet } from '../../../support/fleet.js';
import type { Gate, MemoryCluster } from '../../../support/memory-api.js';

export interface Command {
  /** How far this process's clock is ahead of the cluster's. */
  readonly skew?: number;
  /** `status` in place of `reconcile`. */
  readonly onlyLooks?: boolean;
  readonly request?: { readonly certificate: string; readonly intent: Intent } | undefined;
}

/** Each call stands for a process of its own, and shares no lock with another. */
export function sweepOnce(
  cluster: MemoryCluster,
  file: object,
  gate: Gate,
  { skew = 0, onlyLooks, request }: Command = {},
): Promise<Result[]> {
  const fleet = standInFleet({
    config: parseConfig(JSON.stringify(file), 'certrotor.yaml'),
    clock: { ...cluster.clock, now: () => cluster.now + skew },
    clusters: [standInCluster('model', () => cluster.api(gate, skew))],
  });
  return collect(
    sweep(
      fleet,
      request ? { kind: 'request', ...request } : { kind: onlyLooks ? 'status' : 'reconcile' },
    ),
  );
}
