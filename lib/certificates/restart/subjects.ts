// Reads what a restart rests on: the workloads, all that they serve, and the right to restart them.
import { GRANT_RIGHTS } from '../../job/remedy.js';
import type { KubeApi } from '../../kube/api.js';
import { KubeError, requestFailure } from '../../kube/errors.js';
import { isAllowed } from '../../kube/resources/reviews.js';
import { effective, holds } from '../../pki/bundle.js';
import { type ApiWrite, failsClosedOn, isBlamedBy } from '../../servers/admission.js';
import type { Caller, Destination } from '../../servers/caller.js';
import { isReady, type Pod, startedAfter } from '../../servers/pods.js';
import { type KubeService, podsIn, serviceIn } from '../../servers/route.js';
import { activeCallers, lookAt, type Server, strandedAt } from '../../servers/server.js';
import type { ClusterView } from '../../servers/view.js';
import {
  countsOf,
  failureOf,
  isBehind,
  listWorkloads,
  readWorkload,
  templateSelector,
  type Workload,
  workloadId,
  workloadOf,
  WORKLOADS,
} from '../../servers/workloads.js';
import { once, oncePer } from '../../util/memo.js';
import { labelSelectorOf } from '../../util/selector.js';
import { trust } from '../record/record.js';
import type { CertificateRun } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import { type Subject, TO_PROGRESS } from './case.js';
import type { Goal } from './lag.js';
import { isMarkedFor, restartFor } from './marks.js';
import type { Sighting } from './sighting.js';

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
  run: CertificateRun,
  spec: CertificateSpec,
  goal: Goal,
  { servers, lags, current, deserted, hasOutage }: Sighting,
): Promise<{ subjects: Subject[]; missing: string[] }> {
  const { view, api } = run;
  const { namespace } = spec.secret;
  const { all, failure } = await readWorkloads(api, spec);
  // A workload may serve other certificates too, whose calls a restart must spare as well.
  const called = await Promise.all(
    (await view.destinations()).flatMap((each) => {
      const [{ service }, callers] = [each, activeCallers(each)];
      if (service?.namespace !== namespace || callers.length === 0) return [];
      return view.backend(service).then((backend) => ({
        ...backend,
        callers,
        stranded: once(() => strandedBy(run, goal, servers, each)),
      }));
    }),
  );

  const now = view.now();
  const ownerOf = oncePer((pod: Pod) => workloadOf(pod, all));

  async function subjectOf(workload: Workload | undefined): Promise<Subject[]> {
    const isOwn = (pod: Pod): boolean => ownerOf(pod) === workload;
    const selects = (service: KubeService): boolean =>
      workload !== undefined && isBehind(service, workload);
    const own = lags.filter(({ pod }) => isOwn(pod));
    const isListed =
      goal.record.restartOwed === true &&
      spec.restart.some((each) => (workload ? workloadId(each) === workloadId(workload) : failure));
    const wantsPods = workload !== undefined && countsOf(workload).wanted > 0;
    const isDeserted = wantsPods && deserted.some(selects);
    const isBetweenPods =
      wantsPods &&
      hasOutage &&
      own.length === 0 &&
      isMarkedFor(workload, spec, goal) &&
      now < (restartFor(workload, spec, goal, now) ?? -Infinity) + TO_PROGRESS;
    const matters = isListed || isBetweenPods || own.length > 0;
    if (!matters && !isDeserted) return [];

    const served = called.filter(
      (each) => podsIn(each).some(isOwn) || serviceIn(each).some(selects),
    );
    const services = served.flatMap(serviceIn);
    const pods = [...served.flatMap((each) => podsIn(each)), ...own.map(({ pod }) => pod)].filter(
      isOwn,
    );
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
    if (!matters && !isDown) return [];

    return [
      {
        workload,
        lags: own,
        isListed,
        isDown,
        isBetweenPods,
        guards,
        stranded: (await Promise.all(served.map((each) => each.stranded()))).flat(),
        isPinned: workload !== undefined && services.some((each) => !selects(each)),
        selector: workload
          ? templateSelector(workload)
          : labelSelectorOf(services[0]?.spec.selector ?? labels),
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
            : failure && `${failure.message}. ${GRANT_RIGHTS}`,
      },
    ];
  }

  const listed = goal.record.restartOwed && !failure ? spec.restart.map(workloadId) : [];
  return {
    subjects: (await Promise.all([...all, undefined].map(subjectOf))).flat(),
    missing: listed.filter((id) => !all.some((each) => workloadId(each) === id)),
  };
}

/** A new pod loads every Secret that it mounts, and not only this certificate's. */
async function strandedBy(
  { view, probing }: CertificateRun,
  { record }: Goal,
  servers: readonly Server[],
  destination: Destination,
): Promise<Caller[]> {
  const own = servers.find(({ id }) => id === destination.id);
  const server = own ?? (await lookAt(view, destination, { probing, secret: 'mounted' }));
  // A caller of this certificate that trusts none of its CAs fails already.
  const mayWork = ({ bundle }: Caller): boolean =>
    !own || trust(record).some((ca) => holds(effective(bundle), ca));
  return strandedAt(server, view.now(), mayWork);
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
  const first = isLeftOut ? `Add ${workloadId(workload)} to workloads. ` : '';
  return `it lacks the right to patch it. ${first}${GRANT_RIGHTS}`;
}
