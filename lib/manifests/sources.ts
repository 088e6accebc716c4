// Knative's ApiServerSources, which tell the event function of changes in one cluster.

import { SECRETS } from '../kube/secrets.js';
import { TARGET_TYPES } from '../kube/targets.js';
import type { Policy } from '../rotation/policy.js';
import { type Manifest, metadataFor } from './manifest.js';
import { allow, targetKinds } from './permissions.js';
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

/**
 * Secrets have a source of their own, because Knative checks every kind in every namespace of a
 * source: one namespace that lacks its Role would otherwise silence the targets too.
 */
export function sourceManifests(
  certificates: readonly Policy[],
  { name, namespace, cluster, sink, secretEvents }: SourceOptions,
): Manifest[] {
  const account = `${name}-source`;
  const targets = targetKinds(certificates).map((kind) => TARGET_TYPES[kind].resource);
  const namespaces = secretEvents
    ? [...new Set(certificates.map(({ secret }) => secret.namespace))].sort()
    : [];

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
  const namespaceSelector = {
    matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values: namespaces }],
  };

  return [
    ...rbacManifests(
      account,
      [{ kind: 'ServiceAccount', name: account, namespace }],
      [
        ...targets.flatMap((type) => allow(ADAPTER_VERBS, type)),
        ...namespaces.flatMap((each) => allow(ADAPTER_VERBS, SECRETS, { namespace: each })),
      ],
    ),
    source('targets', targets),
    ...(namespaces.length > 0 ? [source('secrets', [SECRETS], { namespaceSelector })] : []),
  ];
}
