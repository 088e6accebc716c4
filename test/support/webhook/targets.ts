import type { Json } from '../cluster/client.js';

export type TargetKind = 'validating' | 'mutating' | 'crd' | 'apiservice';

export interface ServiceReference {
  readonly namespace: string;
  readonly name: string;
  readonly port: number;
}

/** An object with a caBundle. */
export interface Target {
  readonly collection: string;
  readonly path: string;
  /** The JSON pointer of its caBundle. */
  readonly pointer: string;
  readonly manifest: Json;
}

/** A fail-closed entry that reviews writes in one namespace alone, so tests can share a cluster. */
export function webhookEntry(
  name: string,
  namespace: string,
  clientConfig: object,
  resource = 'configmaps',
) {
  return {
    name,
    clientConfig,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    failurePolicy: 'Fail',
    timeoutSeconds: 30,
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
    rules: [
      {
        apiGroups: [''],
        apiVersions: ['v1'],
        operations: ['CREATE', 'UPDATE'],
        resources: [resource],
      },
    ],
  };
}

export function crdManifest(
  group: string,
  kind: string,
  versions: string[],
  conversion?: object,
): Json {
  const plural = `${kind.toLowerCase()}s`;
  const schema = {
    openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  };
  return {
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Cluster',
      names: { kind, plural },
      versions: versions.map((name, index) => ({
        name,
        served: true,
        storage: index === 0,
        schema,
      })),
      conversion,
    },
  };
}

export const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
export const crdGroup = (namespace: string): string => `${namespace}.example.com`;
export const aggregatedGroup = (namespace: string): string => `api.${namespace}.example.com`;

function target(collection: string, pointer: string, manifest: Json): Target {
  return { collection, path: `${collection}/${manifest.metadata.name}`, pointer, manifest };
}

/** An object of this kind that points at the service, and is named after its namespace. */
export function targetFor(
  kind: TargetKind,
  service: ServiceReference,
  caBundle?: string,
  guards?: string,
): Target {
  const { namespace } = service;
  const clientConfig = { service: { ...service, path: `/${kind}` }, caBundle };
  switch (kind) {
    case 'validating':
    case 'mutating':
      return target(
        `/apis/admissionregistration.k8s.io/v1/${kind}webhookconfigurations`,
        '/webhooks/0/clientConfig/caBundle',
        {
          metadata: { name: namespace },
          webhooks: [webhookEntry(`${kind}.example.com`, namespace, clientConfig, guards)],
        },
      );
    case 'crd':
      return target(
        CRDS,
        '/spec/conversion/webhook/clientConfig/caBundle',
        crdManifest(crdGroup(namespace), 'Widget', ['v1', 'v2'], {
          strategy: 'Webhook',
          webhook: { conversionReviewVersions: ['v1'], clientConfig },
        }),
      );
    case 'apiservice': {
      const group = aggregatedGroup(namespace);
      return target('/apis/apiregistration.k8s.io/v1/apiservices', '/spec/caBundle', {
        metadata: { name: `v1.${group}` },
        spec: {
          group,
          version: 'v1',
          groupPriorityMinimum: 100,
          versionPriority: 10,
          service,
          caBundle,
        },
      });
    }
  }
}
