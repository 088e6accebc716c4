import { z } from 'zod';
import type { KubeApi, Resource } from '../api.js';
import { metadata } from './metadata.js';

const workload = z.object({
  metadata,
  spec: z.object({
    template: z.object({
      metadata: z.object({ annotations: z.record(z.string(), z.string()).optional() }),
    }),
  }),
});
export type WorkloadObject = z.infer<typeof workload>;

function inApps(kind: string): Resource<WorkloadObject> {
  return { kind, apiVersion: 'apps/v1', plural: `${kind.toLowerCase()}s`, schema: workload };
}

export const WORKLOADS = {
  Deployment: inApps('Deployment'),
  StatefulSet: inApps('StatefulSet'),
  DaemonSet: inApps('DaemonSet'),
};

/** Changing the pod template is what makes a controller roll its pods. */
export async function annotatePods(
  api: KubeApi,
  resource: Resource<WorkloadObject>,
  { metadata, spec }: WorkloadObject,
  annotations: Readonly<Record<string, string>>,
): Promise<void> {
  const { namespace, name, resourceVersion } = metadata;
  await api.patch(resource, { namespace, name, resourceVersion }, [
    {
      op: 'add',
      path: '/spec/template/metadata/annotations',
      value: { ...spec.template.metadata.annotations, ...annotations },
    },
  ]);
}
