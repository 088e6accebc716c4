import type { KubernetesListObject } from '@kubernetes/client-node';
import { stringify } from 'yaml';
import type { Model } from '../kube/api.js';

export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: {
    readonly name: string;
    readonly namespace?: string;
    readonly labels: Readonly<Record<string, string>>;
  };
  readonly [field: string]: unknown;
}

export function metadataFor(name: string, namespace?: string): Manifest['metadata'] {
  return {
    name,
    ...(namespace !== undefined && { namespace }),
    labels: { 'app.kubernetes.io/name': 'certrotor' },
  };
}

/** kubectl reads YAML 1.1, in which a namespace called `no` or `on` has to be quoted. */
export function toYaml(manifests: readonly Manifest[]): string {
  const options = { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 } as const;
  return manifests.map((manifest) => `---\n${stringify(manifest, options)}`).join('');
}

export function toJsonList(items: readonly Manifest[]): string {
  const list = { apiVersion: 'v1', kind: 'List', items } satisfies Model<
    KubernetesListObject<Manifest>
  >;
  return `${JSON.stringify(list, undefined, 2)}\n`;
}
