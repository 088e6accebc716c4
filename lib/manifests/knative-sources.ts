// Knative's ApiServerSources, which tell the event function of changes in one cluster.

import type { V1LabelSelector } from '@kubernetes/client-node';
import { CERTIFICATES, ISSUERS } from '../certificates/sources/cert-manager/objects.js';
import { allow } from '../job/permission.js';
import { groupOf, type Model, type Resource } from '../kube/api.js';
import { CONFIG_MAPS } from '../kube/resources/core.js';
import { CSRS } from '../kube/resources/csr.js';
import { SECRETS } from '../kube/resources/secrets.js';
import { SERVICES } from '../servers/route.js';
import type { JobConfig } from '../sweep/job-config.js';
import { interestsOf } from '../sweep/jobs.js';
import { type Manifest, metadataFor } from './manifest.js';
import { rbacManifests } from './rbac.js';

export interface SourceOptions {
  readonly name: string;
  readonly namespace: string;
  readonly cluster: string;
  /** The whole address, with the cluster's token if it has one. */
  readonly sink: string;
  readonly secretEvents: boolean;
}

/** Knative starts no adapter until its account has all three, on objects of every name. */
const ADAPTER_VERBS = ['get', 'list', 'watch'] as const;
const NAMESPACED: readonly Resource<unknown>[] = [CONFIG_MAPS, SERVICES, CERTIFICATES, ISSUERS];

/**
 * Secrets have a source of their own, because Knative checks every kind in every namespace of a
 * source: one namespace that lacks its Role would otherwise silence the targets too. A bundle's target
 * Secrets have none, since its account would have to read every Secret in the cluster. Signing
 * requests have their own, so that a flood of them does not queue ahead of a target in the adapter.
 * So has each API group that a cluster may lack, since an adapter does not start without all of its own.
 * Namespaced kinds need a `namespaceSelector`, and with one each new namespace restarts the adapter.
 */
export function sourceManifests(
  jobConfig: JobConfig,
  { name, namespace, cluster, sink, secretEvents }: SourceOptions,
): Manifest[] {
  const account = `${name}-source`;
  const watched = interestsOf(jobConfig).filter(({ unwatched }) => !unwatched);
  const everywhere = new Set(
    watched.flatMap(({ resource, namespace }) => (namespace ? [] : resource)),
  );
  everywhere.delete(SECRETS);
  const suffixes = new Set([...everywhere].map(suffixOf));
  const confined = [...(secretEvents ? [SECRETS] : []), CONFIG_MAPS]
    .filter((type) => !everywhere.has(type))
    .map((type) => {
      const found = watched.flatMap((each) =>
        each.resource === type ? (each.namespace ?? []) : [],
      );
      return { type, namespaces: [...new Set(found)].sort() };
    })
    .filter(({ namespaces }) => namespaces.length > 0);

  const source = (
    suffix: string,
    types: readonly { apiVersion: string; kind: string }[],
    scope: object = {},
  ): Manifest => ({
    apiVersion: 'sources.knative.dev/v1',
    kind: 'ApiServerSource',
    metadata: metadataFor(`${name}-${suffix}`, namespace),
    spec: {
      // Resource mode would send each Secret with its keys.
      mode: 'Reference',
      serviceAccountName: account,
      resources: types.map(({ apiVersion, kind }) => ({ apiVersion, kind })),
      ...scope,
      ceOverrides: { extensions: { cluster } },
      sink: { uri: sink },
    },
  });
  const within = (values: readonly string[]): { namespaceSelector: Model<V1LabelSelector> } => ({
    namespaceSelector: {
      matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values }],
    },
  });

  return [
    ...rbacManifests(
      account,
      [{ kind: 'ServiceAccount', name: account, namespace }],
      [
        ...[...everywhere].flatMap((type) => allow(ADAPTER_VERBS, type)),
        ...confined.flatMap(({ type, namespaces }) =>
          namespaces.flatMap((each) => allow(ADAPTER_VERBS, type, { namespace: each })),
        ),
      ],
    ),
    ...Array.from(suffixes, (suffix) => {
      const types = [...everywhere].filter((type) => suffixOf(type) === suffix);
      const isNamespaced = types.some((type) => NAMESPACED.includes(type));
      return source(suffix, types, isNamespaced ? { namespaceSelector: {} } : {});
    }),
    ...confined.map(({ type, namespaces }) => source(type.plural, [type], within(namespaces))),
  ];
}

/** Of the source that hears this kind in the whole cluster. */
function suffixOf(type: Resource<unknown>): string {
  const group = groupOf(type);
  const project = group.split('.').at(-2);
  if (project && !group.endsWith('.k8s.io')) return project;
  if (type === CSRS) return 'requests';
  return NAMESPACED.includes(type) ? 'namespaced' : 'targets';
}
