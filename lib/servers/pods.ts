// Which Secrets a pod takes in, and how.

import { z } from 'zod';
import type { Resource } from '../kube/api.js';

const items = z.array(z.object({ key: z.string(), path: z.string() })).default([]);
const optional = z.boolean().default(false);
const volume = z.object({
  name: z.string(),
  secret: z.object({ secretName: z.string(), items, optional }).optional(),
  projected: z
    .object({
      sources: z
        .array(z.object({ secret: z.object({ name: z.string(), items, optional }).optional() }))
        .nullish(),
    })
    .optional(),
});
const volumeMount = z.object({
  name: z.string(),
  mountPath: z.string(),
  subPath: z.string().optional(),
  subPathExpr: z.string().optional(),
});
const containers = z.array(z.object({ volumeMounts: z.array(volumeMount).default([]) }));
const podSpec = z.object({
  volumes: z.array(volume).default([]),
  containers,
  initContainers: containers.default([]),
});
export type PodSpec = z.infer<typeof podSpec>;

const labels = z.record(z.string(), z.string()).default({});
const service = z.object({
  metadata: z.object({ annotations: labels }),
  spec: z.object({ selector: labels }),
});
const pod = z.object({ spec: podSpec });
const workload = z.object({
  metadata: z.object({ name: z.string() }),
  spec: z.object({ template: z.object({ metadata: z.object({ labels }), spec: podSpec }) }),
});

function resource<T>(apiVersion: string, kind: string, schema: z.ZodType<T>): Resource<T> {
  return { apiVersion, kind, plural: `${kind.toLowerCase()}s`, schema };
}

export const SERVICES = resource('v1', 'Service', service);
export const PODS = resource('v1', 'Pod', pod);
export const WORKLOADS = ['Deployment', 'StatefulSet', 'DaemonSet'].map((kind) =>
  resource('apps/v1', kind, workload),
);

export interface Mount {
  readonly secret: string;
  readonly mountPath: string;
  /** Empty: every key, under its own name. */
  readonly items: z.infer<typeof items>;
  /** The pod starts without it, so it has some other way to get a certificate. */
  readonly optional: boolean;
  /** The kubelet never updates a subPath mount. */
  readonly frozen: boolean;
}

export function mountsOf({ volumes, containers, initContainers }: PodSpec): Mount[] {
  const uses = [...containers, ...initContainers].flatMap(({ volumeMounts }) => volumeMounts);
  return volumes.flatMap(({ name, secret, projected }) => {
    const sources = secret
      ? [{ ...secret, name: secret.secretName }]
      : (projected?.sources ?? []).flatMap((source) => source.secret ?? []);
    return uses
      .filter((use) => use.name === name)
      .flatMap(({ mountPath, subPath, subPathExpr }) =>
        sources.map((source) => ({
          secret: source.name,
          mountPath,
          items: source.items,
          optional: source.optional,
          frozen: Boolean(subPath) || Boolean(subPathExpr),
        })),
      );
  });
}
