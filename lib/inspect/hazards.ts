// Webhooks that are a danger while they work: once one fails, it refuses the very writes that would
// mend it, or those that keep the cluster running.
import { KubeError } from '../kube/errors.js';
import { type ApiWrite, failsClosedOn } from '../servers/admission.js';
import type { Server } from '../servers/server.js';
import type { ClusterView } from '../servers/view.js';
import type { Labels } from '../util/selector.js';

/** A write that something must be able to make. */
interface VitalWrite extends ApiWrite {
  readonly hazard: string;
}

function vitalWrites(server: Server, podLabels: Labels | undefined): VitalWrite[] {
  const { service, secret } = server;
  const secretLabels =
    secret.kind === 'found' ? secret.search?.stored.secret?.metadata.labels : undefined;
  const own: VitalWrite[] = [
    {
      ...{ group: '', resources: ['pods'], operations: ['CREATE'] },
      namespace: service?.namespace,
      labels: podLabels ?? {},
      hazard: 'its own pods, so none can start while it is down',
    },
    {
      ...{ group: '', resources: ['secrets'], operations: ['CREATE', 'UPDATE'] },
      namespace: service?.namespace,
      labels: secretLabels ?? {},
      hazard: 'its own Secret, so an expired certificate cannot be replaced',
    },
  ];
  const inKubeSystem = { namespace: 'kube-system', labels: {}, operations: ['CREATE', 'UPDATE'] };
  const stopsSystem =
    "kube-system, so the cluster's own components cannot start or change while it is down";
  const leases = {
    group: 'coordination.k8s.io',
    resources: ['leases'],
    operations: ['UPDATE'],
    labels: {},
  };
  const stopsLeases = 'Leases, so nodes and controllers lose theirs while it is down';
  return [
    ...(service ? own : []),
    {
      ...inKubeSystem,
      group: '',
      resources: ['pods', 'configmaps', 'secrets', 'endpoints'],
      hazard: stopsSystem,
    },
    {
      ...inKubeSystem,
      group: 'apps',
      resources: ['deployments', 'daemonsets', 'replicasets'],
      hazard: stopsSystem,
    },
    { ...leases, namespace: 'kube-node-lease', hazard: stopsLeases },
    { ...leases, namespace: 'kube-system', hazard: stopsLeases },
    {
      ...{ group: '', resources: ['nodes', 'nodes/status'], operations: ['CREATE', 'UPDATE'] },
      namespace: undefined,
      labels: {},
      hazard: 'Nodes, so none can join or report while it is down',
    },
  ];
}

export async function hazardsOf(view: ClusterView, server: Server): Promise<string[]> {
  const pods = server.service && (await view.backend(server.service)).pods;
  const writes = vitalWrites(
    server,
    pods instanceof KubeError ? undefined : pods?.[0]?.metadata.labels,
  );

  const found = server.callers.flatMap((caller) => {
    const { admission, target } = caller;
    const unless = admission?.matchConditions?.length
      ? ', unless its matchConditions leave that out'
      : '';
    return writes.map(async (write) =>
      (await failsClosedOn(view, caller, write))
        ? `${target} fails closed on ${write.hazard}${unless}.`
        : [],
    );
  });
  return [...new Set((await Promise.all(found)).flat())];
}
