// From a Service to the pods and ports that its calls go to.
import { z } from 'zod';
import type { KubeApi, NamespacedName, Resource } from '../kube/api.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import { MAX_NAME } from '../kube/names.js';
import { namespaceIsGone } from '../kube/resources/core.js';
import { labelSelectorOf } from '../util/selector.js';
import { brief } from '../util/words.js';
import { isReady, type Pod, PODS } from './pods.js';

const protocol = z.string().default('TCP');

/** Nothing much longer than a name is kept, so that no Service can fill a list. */
const annotations = z
  .record(z.string(), z.string())
  .transform((all) =>
    Object.fromEntries(
      Object.entries(all).map(([key, value]) => [key, value.length > MAX_NAME ? '' : value]),
    ),
  );

const service = z.object({
  metadata: z.object({
    namespace: z.string(),
    name: z.string(),
    creationTimestamp: z.string().nullish(),
    deletionTimestamp: z.string().optional(),
    annotations: annotations.default({}),
  }),
  spec: z
    .object({
      type: z.string().optional(),
      clusterIP: z.string().optional(),
      ipFamilies: z.array(z.string()).optional(),
      selector: z.record(z.string(), z.string()).default({}),
      publishNotReadyAddresses: z.boolean().optional(),
      ports: z
        .array(
          z.object({
            name: z.string().default(''),
            port: z.number(),
            targetPort: z.union([z.number(), z.string()]).optional(),
            protocol,
          }),
        )
        .default([]),
    })
    .prefault({}),
});

const slice = z.object({
  addressType: z.string().optional(),
  ports: z.array(z.object({ name: z.string().nullish(), port: z.number().nullish() })).nullish(),
  endpoints: z
    .array(
      z.object({
        addresses: z.array(z.string()).default([]),
        conditions: z.object({ ready: z.boolean().nullish() }).optional(),
        targetRef: z
          .object({ kind: z.string().optional(), name: z.string().optional() })
          .optional(),
      }),
    )
    .nullish(),
});

export type KubeService = z.infer<typeof service>;
type Slice = z.infer<typeof slice>;

export const SERVICES: Resource<KubeService> = {
  kind: 'Service',
  apiVersion: 'v1',
  plural: 'services',
  schema: service,
};

export const ENDPOINT_SLICES: Resource<Slice> = {
  kind: 'EndpointSlice',
  apiVersion: 'discovery.k8s.io/v1',
  plural: 'endpointslices',
  schema: slice,
};

/** A Service and what stands behind it, or for each part why it could not be read. */
export interface Backend {
  /** Undefined: it does not exist. */
  readonly service: KubeService | KubeError | undefined;
  readonly slices: readonly Slice[] | KubeError;
  readonly pods: readonly Pod[] | KubeError;
}

export async function readBackend(api: KubeApi, at: NamespacedName): Promise<Backend> {
  const { namespace } = at;

  async function readService(): Promise<Pick<Backend, 'service' | 'pods'>> {
    const service = await api.get(SERVICES, at).catch(requestFailure);
    if (service instanceof KubeError) {
      // Without the namespace, its Role is missing too.
      const isGone = service.code === 'Forbidden' && (await namespaceIsGone(api, namespace));
      return isGone ? { service: undefined, pods: [] } : { service, pods: service };
    }
    const labelSelector = labelSelectorOf(service?.spec.selector ?? {});
    if (labelSelector === '') return { service, pods: [] };
    const fieldSelector = 'status.phase!=Succeeded,status.phase!=Failed';
    const pods = api.list(PODS, { namespace, labelSelector, fieldSelector });
    return { service, pods: await pods.catch(requestFailure) };
  }

  const labelSelector = `kubernetes.io/service-name=${at.name}`;
  const [rest, slices] = await Promise.all([
    readService(),
    api.list(ENDPOINT_SLICES, { namespace, labelSelector }).catch(requestFailure),
  ]);
  return { ...rest, slices };
}

/** One ready pod, or one address that is no pod's. */
export interface Endpoint {
  /** `pod shop/web-0:9443`. */
  readonly name: string;
  /** Undefined for an address that is no pod's. */
  readonly at: NamespacedName | undefined;
  /** Undefined if the pods could not be listed. */
  readonly pod: Pod | undefined;
  /** As its slice has it. A pod may have one of each family. */
  readonly address?: string;
  readonly port: number;
}

/**
 * Where the calls to one port of a Service go. kube-proxy goes by the slices. Without any, as before
 * Kubernetes 1.21, the pods tell what they would hold.
 */
export function endpointsOf(
  { metadata: { namespace }, spec }: KubeService,
  { slices, pods }: Backend,
  calledPort: number,
): Endpoint[] | 'noSuchPort' | KubeError {
  const offered = spec.ports.find(
    ({ port, protocol }) => port === calledPort && protocol === 'TCP',
  );
  // The name of a headless Service leads to its pods, on any port.
  if (!offered && spec.clusterIP !== 'None') return 'noSuchPort';
  const byName = new Map(
    (pods instanceof KubeError ? [] : pods).map((pod) => [pod.metadata.name, pod]),
  );
  const ofPod = (name: string, port: number): Endpoint => ({
    name: `pod ${namespace}/${name}:${port}`,
    at: { namespace, name },
    pod: byName.get(name),
    port,
  });

  function inSlice({ ports, endpoints }: Slice): Endpoint[] {
    const port = offered
      ? ports?.find(({ name }) => (name ?? '') === offered.name)?.port
      : calledPort;
    if (!port) return [];
    return (endpoints ?? [])
      .filter(({ conditions }) => conditions?.ready !== false)
      .map(({ targetRef, addresses: [address = ''] }) =>
        targetRef?.kind === 'Pod' && targetRef.name
          ? { ...ofPod(targetRef.name, port), address }
          : { name: `${brief(address)}:${port}`, at: undefined, pod: undefined, port },
      );
  }

  if (!(slices instanceof KubeError) && slices.length > 0) {
    // A pod has a slice for each family of addresses, and calls use the Service's first.
    const rank = ({ addressType }: Slice): number => Number(addressType === spec.ipFamilies?.[0]);
    const all = slices.toSorted((a, b) => rank(a) - rank(b)).flatMap(inSlice);
    return [...new Map(all.map((each) => [each.name, each])).values()];
  }
  if (Object.keys(spec.selector).length === 0) return slices instanceof KubeError ? slices : [];
  if (pods instanceof KubeError) return pods;
  return pods
    .filter((pod) =>
      spec.publishNotReadyAddresses ? pod.status.phase === 'Running' : isReady(pod),
    )
    .flatMap((pod) => {
      const port = containerPort(pod, offered?.targetPort ?? calledPort);
      return port ? ofPod(pod.metadata.name, port) : [];
    });
}

/** Kubernetes sends nothing to a pod that lacks the named port. */
function containerPort({ spec }: Pod, target: number | string): number | undefined {
  if (typeof target === 'number') return target;
  return [...spec.containers, ...spec.initContainers]
    .flatMap(({ ports }) => ports)
    .find(({ name, protocol }) => name === target && protocol === 'TCP')?.containerPort;
}

/** Empty where they could not be listed. */
export function podsIn({ pods }: Backend): readonly Pod[] {
  return pods instanceof KubeError ? [] : pods;
}

/** None where it is missing, or could not be read. */
export function serviceIn({ service }: Backend): KubeService[] {
  return !service || service instanceof KubeError ? [] : [service];
}
