// Whether a call to a Service gets as far as a pod.

import { z } from 'zod';
import type { KubeApi, NamespacedName, Resource } from '../kube/api.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import { SERVICES } from '../kube/resources/core.js';
import type { Observation } from '../certificates/discovery/scan/observation.js';

const service = z.object({
  spec: z.object({
    type: z.string().optional(),
    clusterIP: z.string().optional(),
    selector: z.record(z.string(), z.string()).default({}),
    ports: z.array(z.object({ port: z.number() })).default([]),
  }),
});
const slice = z.object({
  endpoints: z
    .array(z.object({ conditions: z.object({ ready: z.boolean().nullish() }).optional() }))
    .nullish(),
});
const ENDPOINT_SLICES: Resource<z.infer<typeof slice>> = {
  kind: 'EndpointSlice',
  apiVersion: 'discovery.k8s.io/v1',
  plural: 'endpointslices',
  schema: slice,
};

export async function readRoute(
  api: KubeApi,
  at: NamespacedName,
): Promise<Pick<Observation, 'ports' | 'hasNoEndpoint'> & { readonly refusal?: string }> {
  const labelSelector = `kubernetes.io/service-name=${at.name}`;
  const [found, slices] = await Promise.all([
    // The search for its Secret tells of this refusal.
    api
      .get({ ...SERVICES, schema: service }, at)
      .catch((error: unknown) => void requestFailure(error)),
    api.list(ENDPOINT_SLICES, { namespace: at.namespace, labelSelector }).catch(requestFailure),
  ]);
  const spec = found?.spec;
  if (spec?.type === 'ExternalName') return {};
  // The name of a headless Service leads to its pods, on any port.
  const ports = spec?.clusterIP === 'None' ? undefined : spec?.ports.map(({ port }) => port);
  if (slices instanceof KubeError) return { ports, refusal: slices.message };
  // One with a selector is about to get its first slice.
  const isKnown = slices.length > 0 || (spec && Object.keys(spec.selector).length === 0);
  const all = slices.flatMap(({ endpoints }) => endpoints ?? []);
  return {
    ports,
    hasNoEndpoint: isKnown && all.every(({ conditions }) => conditions?.ready === false),
  };
}
