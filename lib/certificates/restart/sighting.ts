// What a certificate's servers have shown of their pods. This takes no request.
import { KubeError } from '../../kube/errors.js';
import { same } from '../../pki/bundle.js';
import { type KubeService, podsIn, serviceIn } from '../../servers/route.js';
import { endpointsIn, isEmpty, type Server } from '../../servers/server.js';
import { judgeServer } from '../../servers/verdict.js';
import type { ClusterView } from '../../servers/view.js';
import { TO_PROGRESS } from './case.js';
import { type Goal, type Lag, lagsAt } from './lag.js';

export interface Sighting {
  readonly servers: readonly Server[];
  readonly lags: readonly Lag[];
  /** The names of the pods that serve the leaf. */
  readonly current: ReadonlySet<string | undefined>;
  /** Its Services that have no pod, and none on its way. */
  readonly deserted: readonly KubeService[];
  /** Its Services that take no calls, while a restart may yet bring them a pod. */
  readonly awaited: readonly KubeService[];
}

/** A pod can only take in a Secret of its own namespace, so no other is restarted. */
export async function sightingOf(
  view: ClusterView,
  servers: readonly Server[],
  goal: Goal,
): Promise<Sighting> {
  const sighting = {
    servers,
    lags: new Array<Lag>(),
    current: new Set<string | undefined>(),
    deserted: new Array<KubeService>(),
    awaited: new Array<KubeService>(),
  };
  const now = view.now();
  const isRestarting = goal.record.restarts?.some(({ at }) => now < at + TO_PROGRESS);
  const isStarting = (server: Server): boolean =>
    judgeServer(server, { now, isNear: () => false }).reason === 'Starting';
  for (const server of servers) {
    const { service: at, route } = server;
    if (at?.namespace !== goal.secret.at.namespace || route.kind !== 'ports') continue;
    const backend = await view.backend(at);
    const { pods } = backend;
    sighting.lags.push(...lagsAt(server, podsIn(backend), goal, now));
    for (const { pod, served } of endpointsIn(route))
      if (served.by !== 'nothing' && same(served.chain[0], goal.leaf))
        sighting.current.add(pod?.metadata.name);
    const hasNone =
      !(pods instanceof KubeError) && pods.every(({ metadata }) => metadata.deletionTimestamp);
    if (hasNone && !route.isStarting) sighting.deserted.push(...serviceIn(backend));
    if (isRestarting && (route.ports.some(isEmpty) || isStarting(server)))
      sighting.awaited.push(...serviceIn(backend));
  }
  return sighting;
}
