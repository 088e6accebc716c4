// Reads what a restart rests on. While every pod serves the leaf, that takes no request.
import pLimit from 'p-limit';
import type { KubeApi } from '../../kube/api.js';
import { KubeError, requestFailure } from '../../kube/errors.js';
import { isAllowed } from '../../kube/resources/reviews.js';
import { same } from '../../pki/bundle.js';
import { type ApiWrite, failsClosedOn, isBlamedBy } from '../../servers/admission.js';
import type { Caller } from '../../servers/caller.js';
import { isReady, type Pod, startedAfter } from '../../servers/pods.js';
import type { Backend, KubeService } from '../../servers/route.js';
import { activeCallers, endpointsIn, type Server } from '../../servers/server.js';
import type { ClusterView } from '../../servers/view.js';
import {
  countsOf,
  failureOf,
  isBehind,
  isRollingOut,
  listWorkloads,
  readWorkload,
  type Workload,
  workloadId,
  workloadOf,
  WORKLOADS,
} from '../../servers/workloads.js';
import type { CertificateRun } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import type { Subject } from './case.js';
import { type Goal, type Lag, lagsAt } from './lag.js';

const NAMESPACES_AT_ONCE = 8;

/** What the certificate's servers have shown. */
export interface Sighting {
  readonly lags: readonly Lag[];
  /** The names of the pods that serve the leaf. */
  readonly current: ReadonlySet<string | undefined>;
  /** Its Services that have no pod, and none on its way. */
  readonly deserted: readonly KubeService[];
}

const known = <T>(read: readonly T[] | KubeError): readonly T[] =>
  read instanceof KubeError ? [] : read;

const existing = ({ service }: Backend): KubeService[] =>
  !service || service instanceof KubeError ? [] : [service];

/** A pod can only take in a Secret of its own namespace, so no other is restarted. */
export async function sightingOf(
  view: ClusterView,
  servers: readonly Server[],
  goal: Goal,
): Promise<Sighting> {
  const sighting = {
    lags: new Array<Lag>(),
    current: new Set<string | undefined>(),
    deserted: new Array<KubeService>(),
  };
  for (const server of servers) {
    const { service: at, route } = server;
    if (at?.namespace !== goal.secret.at.namespace || route.kind !== 'ports') continue;
    const backend = await view.backend(at);
    const { pods } = backend;
    sighting.lags.push(...lagsAt(server, known(pods), goal, view.now()));
    for (const { pod, served } of endpointsIn(route))
      if (served.by !== 'nothing' && same(served.chain[0], goal.leaf))
        sighting.current.add(pod?.metadata.name);
    const hasNone =
      !(pods instanceof KubeError) && pods.every(({ metadata }) => metadata.deletionTimestamp);
    if (hasNone && !route.isStarting) sighting.deserted.push(...existing(backend));
  }
  return sighting;
}

/** Those of the Secret's namespace. Where they may not be listed, the named ones may still be read. */
async function readWorkloads(
  api: KubeApi,
  spec: CertificateSpec,
): Promise<{ all: Workload[]; failure?: KubeError }> {
  const { namespace } = spec.secret;
  const listed = await listWorkloads(api, namespace).catch(requestFailure);
  if (!(listed instanceof KubeError)) return { all: listed };
  const named = new Map(
    [...spec.restart, ...(spec.workloads ?? [])].map((each) => [workloadId(each), each]),
  );
  const read = await Promise.all(
    Array.from(named.values(), (each) =>
      readWorkload(api, { ...each, namespace }).catch(requestFailure),
    ),
  );
  return {
    all: read.flatMap((each) => (!each || each instanceof KubeError ? [] : each)),
    failure:
      read.find((each) => each instanceof KubeError) ?? (read.length > 0 ? undefined : listed),
  };
}

export async function readSubjects(
  { view, api }: CertificateRun,
  spec: CertificateSpec,
  goal: Goal,
  { lags, current, deserted }: Sighting,
): Promise<Subject[]> {
  const { namespace } = spec.secret;
  const { all, failure } = await readWorkloads(api, spec);
  // A workload may serve other certificates too, whose calls a restart must spare as well.
  const called = await Promise.all(
    (await view.destinations()).flatMap((each) => {
      const [{ service }, callers] = [each, activeCallers(each)];
      if (service?.namespace !== namespace || callers.length === 0) return [];
      return view.backend(service).then((backend) => ({ ...backend, callers }));
    }),
  );

  async function subjectOf(workload: Workload | undefined): Promise<Subject[]> {
    const isOwn = (pod: Pod): boolean => workloadOf(pod, all) === workload;
    const selects = (service: KubeService): boolean =>
      workload !== undefined && isBehind(service, workload);
    const own = lags.filter(({ pod }) => isOwn(pod));
    const isListed =
      goal.record.restartOwed === true &&
      spec.restart.some((each) => (workload ? workloadId(each) === workloadId(workload) : failure));
    const isDeserted =
      workload !== undefined && countsOf(workload).wanted > 0 && deserted.some(selects);
    if (!isListed && !isDeserted && own.length === 0) return [];

    const served = called.filter(
      (each) => known(each.pods).some(isOwn) || existing(each).some(selects),
    );
    const pods = [
      ...served.flatMap((each) => known(each.pods)),
      ...own.map(({ pod }) => pod),
    ].filter(isOwn);
    const ready = new Set(pods.filter(isReady).map(({ metadata }) => metadata.name));
    const isBlind = served.some((each) => each.pods instanceof KubeError);
    // The pods were listed before the workload was read, and one may have become ready since.
    const mayBeUp = isBlind || (served.length > 0 && ready.size === 0);
    const hasLeaf = (pod: Pod): boolean =>
      current.has(pod.metadata.name) || startedAfter(pod, goal.since);
    const labels = workload?.spec.template.metadata.labels ?? own[0]?.pod.metadata.labels ?? {};
    const guards = await guardsOf(
      view,
      served.flatMap(({ callers }) => callers),
      { namespace, labels },
      workload,
    );
    const isDown = isDeserted && isRefused(workload, guards.pods);
    if (!isListed && !isDown && own.length === 0) return [];

    return [
      {
        workload,
        lags: own,
        isListed,
        isDown,
        guards,
        serving: mayBeUp && workload ? countsOf(workload).ready : ready.size,
        hasLoaded: !isBlind && ready.size > 0 && pods.filter(isReady).every(hasLeaf),
        lastPodAt: Math.max(
          0,
          ...pods.map(({ metadata }) => Date.parse(metadata.creationTimestamp ?? '') || 0),
        ),
        denial: spec.neverRestarts
          ? 'restart is set to never'
          : workload
            ? await denialOf(api, spec, workload)
            : failure && `${failure.message}. Apply the output of certrotor manifests`,
      },
    ];
  }

  return (await Promise.all([...all, undefined].map(subjectOf))).flat();
}

/** A workload with no pod may have some other trouble, if a condition leaves its pods out. */
function isRefused(workload: Workload, guards: readonly Caller[]): boolean {
  const failure = failureOf(workload) ?? '';
  return guards.some(
    (caller) => isBlamedBy(failure, caller) || !caller.admission?.matchConditions?.length,
  );
}

async function guardsOf(
  view: ClusterView,
  callers: readonly Caller[],
  ofPods: Pick<ApiWrite, 'namespace' | 'labels'>,
  workload: Workload | undefined,
): Promise<Subject['guards']> {
  async function against(...writes: ApiWrite[]): Promise<Caller[]> {
    const found = callers.flatMap((caller) =>
      writes.map(async (write) => ((await failsClosedOn(view, caller, write)) ? [caller] : [])),
    );
    return [...new Set((await Promise.all(found)).flat())];
  }

  const pods = { ...ofPods, group: '', resources: ['pods'], operations: ['CREATE'] };
  if (!workload) return { pods: await against(pods), workload: [] };
  const { kind, metadata } = workload;
  const inApps = { ...ofPods, group: 'apps', operations: ['CREATE', 'UPDATE'] };
  const revisions = {
    ...inApps,
    resources: [kind === 'Deployment' ? 'replicasets' : 'controllerrevisions'],
  };
  const itself = {
    ...inApps,
    resources: [WORKLOADS[kind].plural],
    operations: ['UPDATE'],
    labels: metadata.labels,
  };
  return { pods: await against(pods, revisions), workload: await against(itself) };
}

/** Asked ahead, so that `status` and `plan` can tell too. */
async function denialOf(
  api: KubeApi,
  spec: CertificateSpec,
  workload: Workload,
): Promise<string | undefined> {
  const { kind, namespace, name } = workload;
  const question = {
    verb: 'patch',
    group: 'apps',
    resource: WORKLOADS[kind].plural,
    namespace,
    name,
  };
  if ((await isAllowed(api, question).catch(requestFailure)) !== false) return undefined;
  const named = [...spec.restart, ...(spec.workloads ?? [])].map(workloadId);
  const isLeftOut = named.length > 0 && !named.includes(workloadId(workload));
  const first = isLeftOut ? `Add ${workloadId(workload)} to workloads, and apply` : 'Apply';
  return `it lacks the right to patch it. ${first} the output of certrotor manifests`;
}

/**
 * The workloads of the cluster that are rolling out. It looks wherever a caller has its server or a
 * certificate its Secret, and passes over what it may not list. `unread` has the namespaces where
 * the list failed for some other reason.
 */
export async function readRollingOut({
  api,
  view,
  neighbours,
}: CertificateRun): Promise<{ workloads: Workload[]; unread: string[] }> {
  const namespaces = new Set([
    ...neighbours.flatMap(({ secret, restart }) => (restart.length > 0 ? secret.namespace : [])),
    ...(await view.destinations()).flatMap(({ service }) => service?.namespace ?? []),
  ]);
  const lists = await pLimit(NAMESPACES_AT_ONCE).map(namespaces, (namespace) =>
    listWorkloads(api, namespace).catch(requestFailure),
  );
  const unread = [...namespaces].filter((_, index) => {
    const list = lists[index];
    return list instanceof KubeError && !['Forbidden', 'NotFound'].includes(list.code);
  });
  return { workloads: lists.flatMap(known).filter(isRollingOut), unread };
}
