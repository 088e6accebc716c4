// What a certificate's servers have shown of their pods. This takes no request.
import { KubeError } from '../../kube/errors.js';
import { same } from '../../pki/bundle.js';
import { isReady, isStarting } from '../../servers/pods.js';
import type { ProbedEndpoint } from '../../servers/probe.js';
import { type KubeService, podsIn, serviceIn } from '../../servers/route.js';
import { endpointsIn, type Port, type Server } from '../../servers/server.js';
import type { ClusterView } from '../../servers/view.js';
import { type Goal, type Lag, lagsAt } from './lag.js';

export interface Sighting {
  readonly servers: readonly Server[];
  readonly lags: readonly Lag[];
  /** The names of the pods that serve the leaf. */
  readonly current: ReadonlySet<string | undefined>;
  /** Its Services that have no pod, and none on its way. */
  readonly deserted: readonly KubeService[];
  /** Some calls do not arrive, as between a lone pod and its successor. */
  readonly hasOutage: boolean;
}

/** A slice may lag behind its pods, and a pod without a probe is ready before it listens. */
function takesCalls({ at, pod, served }: ProbedEndpoint, now: number): boolean {
  if (!pod) return !at;
  const hasAnswered = served.by === 'handshake' || served.by === 'memory';
  return isReady(pod) && (hasAnswered || !isStarting(pod, now));
}

function isOut(port: Port, now: number): boolean {
  if (port.callers.some(({ failure }) => failure)) return true;
  return port.leadsTo === 'endpoints' && !port.endpoints.some((each) => takesCalls(each, now));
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
    hasOutage: false,
  };
  for (const server of servers) {
    const { service: at, route } = server;
    if (at?.namespace !== goal.secret.at.namespace || route.kind !== 'ports') continue;
    const backend = await view.backend(at);
    const { pods } = backend;
    sighting.lags.push(...lagsAt(server, podsIn(backend), goal, view.now()));
    for (const { pod, served } of endpointsIn(route))
      if (served.by !== 'nothing' && same(served.chain[0], goal.leaf))
        sighting.current.add(pod?.metadata.name);
    if (pods instanceof KubeError) continue;
    sighting.hasOutage ||= route.ports.some((port) => isOut(port, view.now()));
    const hasNone = pods.every(({ metadata }) => metadata.deletionTimestamp);
    if (hasNone && !route.isStarting) sighting.deserted.push(...serviceIn(backend));
  }
  return sighting;
}
