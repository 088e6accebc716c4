// Which pods, and which of their ports, a call to a Service can reach.

import { z } from 'zod';
import type { KubeApi, NamespacedName, Resource } from '../../kube/api.js';

const HTTPS = 443;
const protocol = z.string().default('TCP');

const serviceSchema = z.object({
  spec: z.object({
    type: z.string().optional(),
    selector: z.record(z.string(), z.string()).default({}),
    publishNotReadyAddresses: z.boolean().default(false),
    ports: z
      .array(
        z.object({
          port: z.number(),
          targetPort: z.union([z.number(), z.string()]).optional(),
          protocol,
        }),
      )
      .default([]),
  }),
});
const containers = z
  .array(
    z.object({
      ports: z
        .array(z.object({ name: z.string().optional(), containerPort: z.number(), protocol }))
        .default([]),
    }),
  )
  .default([]);
const podSchema = z.object({
  metadata: z.object({ name: z.string(), deletionTimestamp: z.string().optional() }),
  spec: z.object({ containers, initContainers: containers }),
  status: z.object({
    phase: z.string().optional(),
    conditions: z.array(z.object({ type: z.string(), status: z.string() })).default([]),
  }),
});
type Service = z.infer<typeof serviceSchema>;
type Pod = z.infer<typeof podSchema>;

const SERVICES: Resource<Service> = {
  kind: 'Service',
  apiVersion: 'v1',
  plural: 'services',
  schema: serviceSchema,
};
const PODS: Resource<Pod> = { kind: 'Pod', apiVersion: 'v1', plural: 'pods', schema: podSchema };

export interface Backend {
  readonly pod: NamespacedName;
  readonly port: number;
}

/** At least one backend, or why there is none and what to do about it. */
export type Backends =
  | { readonly found: readonly Backend[] }
  /** `elsewhere`: the Service leads to something other than pods, which may well answer. */
  | { readonly none: string; readonly elsewhere?: true };

/** The ports that a certificate's targets call. With several services, each may be another's. */
export interface Calls {
  readonly ports: readonly number[];
  readonly shared: boolean;
}

export async function backendsOf(
  api: KubeApi,
  at: NamespacedName,
  calls: Calls,
): Promise<Backends> {
  const { namespace } = at;
  const none = (why: string): { none: string } => ({
    none: `Service ${namespace}/${at.name} ${why}`,
  });
  const service = await api.get(SERVICES, at);
  if (!service) return none('does not exist: create it, or set liveAddresses');
  const { type, selector, publishNotReadyAddresses } = service.spec;
  const labelSelector = Object.entries(selector)
    .map((pair) => pair.join('='))
    .join(',');
  if (type === 'ExternalName' || !labelSelector)
    return { ...none('does not select pods: set liveAddresses'), elsewhere: true };

  const ports = targetPorts(service, calls);
  if (ports.length === 0)
    return none(
      `has no port ${calls.ports.join(' or ') || HTTPS}: correct the Service or its targets`,
    );

  const pods = (await api.list(PODS, { namespace, labelSelector })).filter((pod) =>
    takesCalls(pod, publishNotReadyAddresses),
  );
  if (pods.length === 0) return none(`has no ready pod: look at the pods with ${labelSelector}`);

  const found = pods.flatMap((pod) =>
    [...new Set(ports.flatMap((port) => containerPort(pod, port) ?? []))].map((port) => ({
      pod: { namespace, name: pod.metadata.name },
      port,
    })),
  );
  return found.length > 0
    ? { found }
    : none(`has no ready pod with a port named ${ports.join(' or ')}: correct its targetPort`);
}

function targetPorts({ spec }: Service, calls: Calls): (number | string)[] {
  const offered = spec.ports.filter((each) => each.protocol === 'TCP');
  const called = offered.filter(({ port }) => calls.ports.includes(port));
  const usual = offered.length === 1 ? offered : offered.filter(({ port }) => port === HTTPS);
  const mayBeUncalled = calls.shared || calls.ports.length === 0;
  return (called.length === 0 && mayBeUncalled ? usual : called).map(
    ({ port, targetPort }) => targetPort ?? port,
  );
}

function takesCalls({ metadata, status }: Pod, evenUnready: boolean): boolean {
  if (evenUnready) return status.phase === 'Running';
  const ready = status.conditions.some((each) => each.type === 'Ready' && each.status === 'True');
  return ready && metadata.deletionTimestamp === undefined;
}

/** Kubernetes sends nothing to a pod that lacks the named port. */
function containerPort({ spec }: Pod, target: number | string): number | undefined {
  if (typeof target === 'number') return target;
  return [...spec.containers, ...spec.initContainers]
    .flatMap(({ ports }) => ports)
    .find((port) => port.name === target && port.protocol === 'TCP')?.containerPort;
}
