// Real fleets, sweeps and runs over stand-in clusters.
import type { Cluster } from '../../lib/clusters/cluster.js';
import { fleetOf } from '../../lib/clusters/fleet.js';
import type { Visit } from '../../lib/clusters/sessions.js';
import type { Focus, Mode, Operation } from '../../lib/job/operation.js';
import { type Run, startRun, startSweep } from '../../lib/job/run.js';
import type { KubeApi } from '../../lib/kube/api.js';
import type { Connection } from '../../lib/kube/client.js';
import type { SweepConfig } from '../../lib/sweep/sweep.js';
import { createLocks } from '../../lib/util/async.js';
import type { Clock } from '../../lib/util/time.js';

export function standInCluster(name: string, api: () => KubeApi, labels = {}): Cluster {
  return { name, labels, source: 'test', connect: () => ({ close() {}, ...api() }) as Connection };
}

export interface FleetOptions {
  readonly clock: Clock;
  readonly config?: Partial<SweepConfig>;
  readonly clusters?: readonly Cluster[];
  readonly hub?: () => KubeApi;
}

export function standInFleet({ clock, config, clusters, hub }: FleetOptions) {
  const settings = { certificates: [], concurrency: 4, requestTimeout: 30_000, ...config };
  const fleet = fleetOf<SweepConfig>(settings, { env: {}, clock }, clusters);
  return hub ? { ...fleet, findHub: async () => standInCluster('hub', hub) } : fleet;
}

export interface RunSettings extends FleetOptions {
  readonly api: KubeApi;
  readonly name?: string;
  readonly mode?: Mode;
  readonly focus?: Focus;
}

/** The only run of a sweep whose gate is open. */
export function standInRun({ api, name = 'test', mode, focus, ...rest }: RunSettings): Run {
  const operation: Operation =
    mode === 'status' ? { kind: mode, focus } : { kind: 'reconcile', plan: mode === 'plan', focus };
  const [fleet, gate] = [standInFleet(rest), { mayStart: () => true }];
  const visit: Visit = {
    cluster: standInCluster(name, () => api),
    api: api as Connection,
    signal: new AbortController().signal,
    locks: createLocks(),
    withoutPermit: (wait) => wait(),
    withNewDeadline: (work) => work(visit),
  };
  return startRun(startSweep({ fleet, operation, gate, report() {} }, {}), visit);
}
