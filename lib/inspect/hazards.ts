// Webhooks that are a danger while they work: once one fails, it refuses the very writes that would
// mend it, or those that keep the cluster running.
import { KubeError, requestFailure } from '../kube/errors.js';
import { NAME_LABEL, NAMESPACES } from '../kube/resources/core.js';
import type { Admission, LabelSelector } from '../servers/kinds.js';
import type { Server } from '../servers/server.js';
import { type ClusterView, perView } from '../servers/view.js';
import { memoize } from '../util/memo.js';
import { type Labels, matchesSelector, type Requirement, type Selector } from '../util/selector.js';

export function toSelector({
  matchLabels = {},
  matchExpressions = [],
}: LabelSelector = {}): Selector {
  return [
    ...Object.entries(matchLabels).map(([key, value]): Requirement => ({
      key,
      operator: 'in',
      values: [value],
    })),
    ...matchExpressions.map(({ key, operator, values }): Requirement => {
      if (operator === 'In' || operator === 'NotIn')
        return { key, operator: operator === 'In' ? 'in' : 'notin', values };
      return { key, operator: operator === 'Exists' ? 'exists' : 'absent' };
    }),
  ];
}

/** A write that something must be able to make. */
interface VitalWrite {
  readonly group: string;
  readonly resources: readonly string[];
  readonly operations: readonly string[];
  /** Undefined for what is in none. */
  readonly namespace: string | undefined;
  readonly labels: Labels;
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

/** `*` is every resource and no subresource. */
function isAbout(pattern: string, resource: string): boolean {
  const [[name, part = ''], [wanted, wantedPart = '']] = [pattern.split('/'), resource.split('/')];
  return ['*', wanted].includes(name) && ['*', wantedPart].includes(part);
}

function hasRuleFor({ rules }: Admission, write: VitalWrite): boolean {
  const { group, operations, resources, namespace } = write;
  return rules.some(
    (rule) =>
      (rule.scope ?? '*') !== (namespace === undefined ? 'Namespaced' : 'Cluster') &&
      rule.apiGroups.some((each) => ['*', group].includes(each)) &&
      rule.operations.some((each) => ['*', ...operations].includes(each)) &&
      rule.resources.some((each) => resources.some((resource) => isAbout(each, resource))),
  );
}

/** Where a namespace may not be read, the one label that every namespace has is all that is known. */
const namespaceLabels = perView(({ api }) =>
  memoize(Infinity, async (name): Promise<Labels> => {
    const found = await api
      .get(NAMESPACES, { name })
      .catch((error: unknown) => void requestFailure(error));
    return { [NAME_LABEL]: name, ...found?.metadata.labels };
  }),
);

export async function hazardsOf(view: ClusterView, server: Server): Promise<string[]> {
  const pods = server.service && (await view.backend(server.service)).pods;
  const writes = vitalWrites(
    server,
    pods instanceof KubeError ? undefined : pods?.[0]?.metadata.labels,
  );

  const found = server.callers.flatMap(({ admission, target }) => {
    if (!admission || admission.failurePolicy === 'Ignore') return [];
    const { namespaceSelector, objectSelector, matchConditions = [] } = admission;
    return writes
      .filter(
        (write) =>
          hasRuleFor(admission, write) && matchesSelector(toSelector(objectSelector), write.labels),
      )
      .map(async ({ namespace, hazard }) => {
        const isSpared =
          namespace !== undefined &&
          !matchesSelector(toSelector(namespaceSelector), await namespaceLabels(view)(namespace));
        const unless =
          matchConditions.length > 0 ? ', unless its matchConditions leave that out' : '';
        return isSpared ? [] : `${target} fails closed on ${hazard}${unless}.`;
      });
  });
  return [...new Set((await Promise.all(found)).flat())];
}
