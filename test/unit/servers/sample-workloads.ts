// Workloads and pods as lib reads them, from the few fields that a test is about.
import { PODS } from '../../../lib/servers/pods.js';
import { type Workload, WORKLOADS } from '../../../lib/servers/workloads.js';

export interface WorkloadFields {
  readonly kind?: Workload['kind'];
  readonly name?: string;
  readonly generation?: number;
  readonly annotations?: Record<string, string> | undefined;
  readonly spec?: object;
  readonly status?: object;
}

const labels = { app: 'hook' };

export function workloadWith(fields: WorkloadFields = {}): Workload {
  const { kind = 'Deployment', name = 'hook', generation = 1, annotations, spec, status } = fields;
  const object = WORKLOADS[kind].schema.parse({
    metadata: { name, generation, resourceVersion: '1' },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels, annotations }, spec: { containers: [] } },
      ...spec,
    },
    status,
  });
  return { ...object, kind, name, namespace: 'shop' };
}

export const podWith = (metadata: object = {}, spec: object = {}, status: object = {}) =>
  PODS.schema.parse({
    metadata: { name: 'hook-1', labels, ...metadata },
    spec: { containers: [], ...spec },
    status,
  });
