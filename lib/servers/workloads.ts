// Deployments, StatefulSets and DaemonSets: whose a pod is, and how they replace their pods.
import { z } from 'zod';
import type { KubeApi, NamespacedName, Resource } from '../kube/api.js';
import { labelSelectorOf, matchesSelector } from '../util/selector.js';
import { labelSelector, toSelector } from './kinds.js';
import { type Pod, podSpec, STARTUP } from './pods.js';
import type { KubeService } from './route.js';

const count = z.number().default(0);
const share = z.union([z.number(), z.string()]).optional();
const strings = z.record(z.string(), z.string());

const strategy = z.object({
  type: z.string().optional(),
  rollingUpdate: z.object({ maxSurge: share, maxUnavailable: share, partition: count }).optional(),
});

const schema = z.object({
  metadata: z.object({
    name: z.string(),
    resourceVersion: z.string(),
    generation: count,
    labels: strings.default({}),
    creationTimestamp: z.string().nullish(),
    ownerReferences: z.array(z.object({})).default([]),
  }),
  spec: z.object({
    replicas: z.number().optional(),
    paused: z.boolean().optional(),
    selector: labelSelector.optional(),
    strategy: strategy.optional(),
    updateStrategy: strategy.optional(),
    template: z.object({
      metadata: z.object({ labels: strings.default({}), annotations: strings.optional() }),
      spec: podSpec,
    }),
  }),
  status: z
    .object({
      observedGeneration: z.number().optional(),
      conditions: z
        .array(z.object({ type: z.string(), status: z.string(), message: z.string().default('') }))
        .default([]),
      replicas: count,
      updatedReplicas: count,
      readyReplicas: count,
      desiredNumberScheduled: count,
      updatedNumberScheduled: count,
      numberReady: count,
    })
    .prefault({}),
});
type WorkloadObject = z.infer<typeof schema>;

function inApps(kind: string): Resource<WorkloadObject> {
  return { kind, apiVersion: 'apps/v1', plural: `${kind.toLowerCase()}s`, schema };
}

export const WORKLOADS = {
  Deployment: inApps('Deployment'),
  StatefulSet: inApps('StatefulSet'),
  DaemonSet: inApps('DaemonSet'),
};

export interface WorkloadName {
  readonly kind: keyof typeof WORKLOADS;
  readonly name: string;
}

export interface Workload extends WorkloadName, WorkloadObject {
  readonly namespace: string;
}

export async function listWorkloads(api: KubeApi, namespace: string): Promise<Workload[]> {
  const lists = (['Deployment', 'StatefulSet', 'DaemonSet'] as const).map(async (kind) => {
    const all = await api.list(WORKLOADS[kind], { namespace });
    return all.map((object) => ({ ...object, kind, namespace, name: object.metadata.name }));
  });
  return (await Promise.all(lists)).flat();
}

export async function readWorkload(
  api: KubeApi,
  { kind, namespace, name }: WorkloadName & NamespacedName,
): Promise<Workload | undefined> {
  const object = await api.get(WORKLOADS[kind], { namespace, name });
  return object && { ...object, kind, namespace, name };
}

/** As kubectl and the configuration name it. */
export function workloadId({ kind, name }: WorkloadName): string {
  return `${kind.toLowerCase()}/${name}`;
}

export function workloadObject({ kind, namespace, name }: Workload): string {
  return `${kind}/${namespace}/${name}`;
}

/** A Deployment names its ReplicaSets after itself, so those need not be read. */
export function workloadOf({ metadata }: Pod, all: readonly Workload[]): Workload | undefined {
  const owns = ({ kind, name }: Workload): boolean =>
    metadata.ownerReferences.some((owner) =>
      kind === 'Deployment'
        ? owner.kind === 'ReplicaSet' && `${owner.name}-`.startsWith(`${name}-`)
        : owner.kind === kind && owner.name === name,
    );
  return all
    .filter(
      (each) => owns(each) && matchesSelector(toSelector(each.spec.selector), metadata.labels),
    )
    .sort((a, b) => b.name.length - a.name.length)[0];
}

export function isBehind({ spec }: KubeService, workload: Workload): boolean {
  const wanted = Object.entries(spec.selector);
  const { labels } = workload.spec.template.metadata;
  return wanted.length > 0 && wanted.every(([key, value]) => labels[key] === value);
}

/** A label selector for the pods that it makes. */
export function templateSelector({ spec }: Workload): string {
  return labelSelectorOf(spec.selector?.matchLabels ?? spec.template.metadata.labels);
}

export function countsOf({
  kind,
  spec,
  status,
}: Workload): Record<'wanted' | 'old' | 'ready', number> {
  if (kind === 'DaemonSet') {
    const wanted = status.desiredNumberScheduled;
    return { wanted, old: wanted - status.updatedNumberScheduled, ready: status.numberReady };
  }
  const old = status.replicas - status.updatedReplicas;
  return { wanted: spec.replicas ?? 1, old, ready: status.readyReplicas };
}

/** Whether it has pods of an earlier template, as far as its controller has said. */
export function hasOldPods(workload: Workload): boolean {
  const { metadata, status } = workload;
  return (
    metadata.generation > (status.observedGeneration ?? Infinity) || countsOf(workload).old > 0
  );
}

export function isRollingOut(workload: Workload): boolean {
  const { wanted, ready } = countsOf(workload);
  return (
    hasOldPods(workload) || (workload.status.observedGeneration !== undefined && ready < wanted)
  );
}

/** Its own word on why it gets no further. Only a Deployment has one. */
export function failureOf({ metadata, status }: Workload): string | undefined {
  if (metadata.generation > (status.observedGeneration ?? Infinity)) return undefined;
  const having = (type: string, value: string): (typeof status.conditions)[number] | undefined =>
    status.conditions.find((each) => each.type === type && each.status === value);
  const found = having('ReplicaFailure', 'True') ?? having('Progressing', 'False');
  return found && `${found.type} is ${found.status}: ${found.message}`;
}

/** Whether it is so new that it may yet make its first pods. */
export function isAboutToStart(workload: Workload, now: number): boolean {
  const { metadata, spec } = workload;
  const isNew = now - Date.parse(metadata.creationTimestamp ?? '') < STARTUP;
  return isNew && spec.replicas !== 0 && failureOf(workload) === undefined;
}

/** Why a change to its pod template would leave old pods. It follows the workload's name. */
export function inertiaOf({ spec: { paused, updateStrategy } }: Workload): string | undefined {
  if (paused) return 'is paused';
  if (updateStrategy?.type === 'OnDelete') return 'has the strategy OnDelete';
  return updateStrategy?.rollingUpdate?.partition ? 'has a partition' : undefined;
}

/** `surge`: no pod goes before its successor is ready. `rolling`: one does, while others serve. */
export type Pace =
  { readonly way: 'surge' | 'rolling' } | { readonly way: 'gap'; readonly why: string };

/** How it replaces its pods, of which `ready` take calls. */
export function paceOf(workload: Workload, ready: number): Pace {
  const { kind, spec } = workload;
  const { type, rollingUpdate } = spec.strategy ?? spec.updateStrategy ?? {};
  if (type === 'Recreate') return { way: 'gap', why: 'has the strategy Recreate' };

  const isDeployment = kind === 'Deployment';
  const wanted = countsOf(workload).wanted || ready;
  const resolve = (given: number | string, round: (value: number) => number): number =>
    typeof given === 'number' ? given : round((parseFloat(given) * wanted) / 100);
  const { maxSurge = isDeployment ? '25%' : 0, maxUnavailable = isDeployment ? '25%' : 1 } =
    rollingUpdate ?? {};
  const unavailable = resolve(maxUnavailable, isDeployment ? Math.floor : Math.ceil);
  if (unavailable === 0 && resolve(maxSurge, Math.ceil) > 0) return { way: 'surge' };
  // Only a Deployment is sure to count the pods that are down already.
  if ((isDeployment ? wanted : ready) > Math.max(unavailable, 1)) return { way: 'rolling' };
  return { way: 'gap', why: 'stops its last ready pod before a new one is ready' };
}
