// The one way from the model into the product: a configuration file, a sweep, and its results.
import { parseConfig } from '../../../../lib/config/load.js';
import type { Intent, Operation } from '../../../../lib/job/operation.js';
import type { Result } from '../../../../lib/job/result.js';
import { sweepAndRollOut } from '../../../../lib/sweep/rollout/rollout.js';
import { collect } from '../../../../lib/sweep/sweep.js';
import { standInCluster, standInFleet } from '../../../support/fleet.js';
import type { Gate, MemoryCluster } from '../../../support/memory-api.js';

export interface Command {
  /** How far this process's clock is ahead of the cluster's. */
  readonly skew?: number;
  /** In place of `reconcile`. */
  readonly only?: 'status' | 'plan';
  /** Adds `--wait`, for which this lets time pass. */
  readonly wait?: (milliseconds: number) => Promise<void>;
  readonly request?: { readonly certificate: string; readonly intent: Intent } | undefined;
}

/** Each call stands for a process of its own, and shares no lock with another. */
export function sweepOnce(
  cluster: MemoryCluster,
  file: object,
  gate: Gate,
  { skew = 0, only, wait, request }: Command = {},
): Promise<Result[]> {
  const fleet = standInFleet({
    config: parseConfig(JSON.stringify(file), 'certrotor.yaml'),
    clock: { sleep: wait ?? cluster.clock.sleep, now: () => cluster.now + skew },
    clusters: [standInCluster('model', () => cluster.api(gate, skew))],
  });
  const usual: Operation =
    only === 'status'
      ? { kind: only }
      : { kind: 'reconcile', plan: only === 'plan', wait: wait !== undefined };
  return collect(sweepAndRollOut(fleet, request ? { kind: 'request', ...request } : usual));
}
