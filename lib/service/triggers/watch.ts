import { setMaxListeners } from 'node:events';
import type { Cluster } from '../../clusters/cluster.js';
import { createLimiter, type Queue, sharedTurn, STALLING } from '../../clusters/limiter.js';
import { mirrors } from '../../clusters/mirrors.js';
import type { ObjectRef } from '../../job/job.js';
import type { Connection } from '../../kube/client.js';
import { isClusterWide, KubeError } from '../../kube/errors.js';
import { createMirror, type Mirror } from '../../kube/mirror.js';
import { CSRS } from '../../kube/resources/csr.js';
import { keepWatching, type WatchScope } from '../../kube/transport/watch-loop.js';
import { describeFailure } from '../../util/errors.js';
import { SECOND } from '../../util/time.js';
import type { Service } from '../service.js';
import { type Heard, mirroredKinds, scopesOf } from './route.js';

const FOLLOW_EVERY = 10 * SECOND;

export interface FleetWatch {
  readonly signal: AbortSignal;
  readonly onChange: (cluster: Cluster, object: ObjectRef, heard?: Heard) => void;
  /** The cluster is watched from now on, but changes before now may have been missed. */
  readonly onGap: (cluster: Cluster) => void;
}

/** Watches every cluster of the fleet, as they come and go, until the signal aborts. */
export async function watchFleet(service: Service, options: FleetWatch): Promise<void> {
  const { config, clock, log } = service;
  const watched = new Map<Cluster, AbortController>();
  // After an outage, or at the start, the whole fleet would otherwise be dialled at once.
  const opening = createLimiter({ concurrency: config.concurrency, ...STALLING }).queue();
  let lastFailure: string | undefined;

  function follow(clusters: ReadonlySet<Cluster>): void {
    for (const [cluster, end] of watched) {
      if (clusters.has(cluster)) continue;
      end.abort();
      watched.delete(cluster);
    }
    for (const cluster of clusters) {
      if (watched.has(cluster)) continue;
      const end = new AbortController();
      setMaxListeners(0, end.signal);
      watched.set(cluster, end);
      watchCluster(service, cluster, opening, { ...options, signal: end.signal });
    }
  }

  while (!options.signal.aborted) {
    try {
      follow(new Set(await service.clusters()));
      lastFailure = undefined;
    } catch (error) {
      if (lastFailure !== describeFailure(error))
        log.warn(`the watches stay with the clusters last known: ${describeFailure(error)}`);
      lastFailure = describeFailure(error);
    }
    await clock.sleep(FOLLOW_EVERY, options.signal).catch(() => undefined);
  }
  follow(new Set());
}

function watchCluster(
  { config, clock, log, sessions }: Service,
  cluster: Cluster,
  opening: Queue,
  { signal, onChange, onGap }: FleetWatch,
): void {
  const scopes = scopesOf(config, cluster);
  /** Watches that are about to open. The gap is closed once, when the last of them has. */
  const awaited = new Set(scopes);
  const faults = new Map<WatchScope, KubeError>();
  let gap = false;
  let mirror: Mirror | undefined;

  function dropMirror(): void {
    if (mirror && mirrors.get(cluster) === mirror) mirrors.delete(cluster);
    mirror = undefined;
  }
  signal.addEventListener('abort', dropMirror);

  function hear(object: ObjectRef, version: string | undefined): void {
    const own = mirror;
    if (!own?.follows(object.kind)) onChange(cluster, object);
    else
      void own.hear(object, version).then((isEcho) => {
        const isDeleted = version === undefined;
        onChange(cluster, object, own === mirror ? { mirror: own, isEcho, isDeleted } : undefined);
      });
  }

  function lookAgain(object: ObjectRef): void {
    if (!signal.aborted)
      onChange(cluster, object, mirror && { mirror, isEcho: false, isDeleted: false });
  }

  function closeGap(): void {
    if (!mirror && awaited.size + faults.size === 0 && !signal.aborted)
      mirrors.set(cluster, (mirror = createMirror(mirroredKinds(scopes), clock, lookAgain)));
    if (!gap || awaited.size > 0) return;
    gap = false;
    const watches = scopes.length - faults.size;
    log.info({ cluster: cluster.name, watches, failing: faults.size }, 'watching');
    onGap(cluster);
  }

  function logFailure(scope: WatchScope, error: KubeError): void {
    const peers = isClusterWide(error) ? [...faults.values()] : [faults.get(scope)];
    faults.set(scope, error);
    if (peers.some((known) => known?.code === error.code)) return;
    const { resource, namespace, name } = scope;
    log.warn(
      { cluster: cluster.name, kind: resource.kind, namespace, name, reason: error.code },
      `cannot watch, and will keep trying: ${error.message}`,
    );
  }

  const api = withBetaRequests(sessions.hold(cluster, signal));
  const together = { api, takeTurn: sharedTurn(opening), phase: Math.random() };
  for (const scope of scopes) {
    const { apiVersion, kind } = scope.resource;
    void keepWatching(scope, {
      ...together,
      clock,
      signal,
      onChange: (name, namespace, version) => hear({ apiVersion, kind, namespace, name }, version),
      onOpen(afterGap) {
        gap ||= afterGap;
        faults.delete(scope);
        awaited.delete(scope);
        closeGap();
      },
      onLost(error) {
        dropMirror();
        if (error.code !== 'Stale') logFailure(scope, error);
        // A watch that is refused on its own may never open, and must not hold up the rest.
        if (error.code === 'Stale' || isClusterWide(error)) awaited.add(scope);
        else awaited.delete(scope);
        closeGap();
      },
    });
  }
}

/** Kubernetes 1.18 serves signing requests as v1beta1 alone. */
function withBetaRequests(api: Connection): Pick<Connection, 'watch'> {
  return {
    watch: (resource, options) =>
      api.watch(resource, options).catch((error: unknown) => {
        const unserved = error instanceof KubeError && error.code === 'NotFound';
        if (resource !== CSRS || !unserved) throw error;
        return api.watch({ ...CSRS, apiVersion: `${CSRS.apiVersion}beta1` }, options);
      }),
  };
}
