// The least that lets a chart's Certificates and issuers be applied. certrotor checks their fields
// itself, so none is pruned here: one that is not served must be seen in order to be refused.

import type { V1CustomResourceDefinition, V1JSONSchemaProps } from '@kubernetes/client-node';
import {
  CERTIFICATES,
  CLUSTER_ISSUERS,
  GROUP,
  ISSUERS,
} from '../certificates/sources/cert-manager/objects.js';
import type { Model, Resource } from '../kube/api.js';
import { type Manifest, metadataFor } from './manifest.js';

type Schema = Model<V1JSONSchemaProps>;

const text: Schema = { type: 'string' };
const integer: Schema = { type: 'integer' };
const open = (more: Schema): object => ({
  type: 'object',
  'x-kubernetes-preserve-unknown-fields': true,
  ...more,
});

const status = {
  type: 'object',
  description: 'Written by certrotor.',
  // With no status at all, Helm and Flux would take a new object to be ready.
  default: { observedGeneration: -1 },
  properties: {
    observedGeneration: integer,
    conditions: {
      type: 'array',
      items: {
        type: 'object',
        required: ['type', 'status'],
        properties: {
          type: text,
          status: text,
          reason: text,
          message: text,
          observedGeneration: integer,
          lastTransitionTime: text,
        },
      },
    },
    notBefore: text,
    notAfter: text,
    renewalTime: text,
    revision: integer,
    fingerprint: text,
  },
};

const ready = (field: string): string => `.status.conditions[?(@.type=="Ready")].${field}`;

function definition({ kind, plural }: Resource<unknown>, spec: Schema): Manifest {
  const isCertificate = kind === CERTIFICATES.kind;
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: metadataFor(`${plural}.${GROUP}`),
    spec: {
      group: GROUP,
      scope: kind === CLUSTER_ISSUERS.kind ? 'Cluster' : 'Namespaced',
      names: {
        kind,
        plural,
        categories: ['cert-manager'],
        ...(isCertificate && { shortNames: ['cert', 'certs'] }),
      },
      versions: [
        {
          name: 'v1',
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: [
            { name: 'Ready', type: 'string', jsonPath: ready('status') },
            ...(isCertificate
              ? [{ name: 'Secret', type: 'string', jsonPath: '.spec.secretName' }]
              : []),
            { name: 'Status', type: 'string', jsonPath: ready('message'), priority: 1 },
            { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
          ],
          schema: {
            openAPIV3Schema: {
              type: 'object',
              required: ['spec'],
              properties: { spec: open(spec), status },
            },
          },
        },
      ],
    },
  } satisfies Model<V1CustomResourceDefinition>;
}

export function certManagerCrds(): Manifest[] {
  const issuer = { description: 'certrotor serves selfSigned and ca.' };
  return [
    definition(CERTIFICATES, {
      description:
        "The fields that certrotor serves are in its manual. Any other makes the Certificate's Ready condition False.",
      required: ['secretName', 'issuerRef'],
      properties: {
        secretName: text,
        issuerRef: {
          type: 'object',
          required: ['name'],
          properties: { name: text, kind: text, group: text },
        },
      },
    }),
    definition(ISSUERS, issuer),
    definition(CLUSTER_ISSUERS, issuer),
  ];
}
