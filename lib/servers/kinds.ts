// The kinds of object that carry a caBundle, each reduced to the same shape.

import { z } from 'zod';
import { type KubeApi, type ListOptions, type Resource, serviceHost } from '../kube/api.js';
import { type Claim, claimIn } from '../kube/resources/claims.js';
import {
  annotate,
  type Annotation,
  lastOwnWrite,
  type Metadata,
  metadata,
  type Writer,
  writerOf,
} from '../kube/resources/metadata.js';
import {
  foreignOwner,
  type Injection,
  injectionOf,
  likelyController,
} from '../kube/resources/ownership.js';

const service = z.object({ namespace: z.string(), name: z.string(), port: z.number().optional() });
const clientConfig = z.object({
  service: service.nullish(),
  url: z.string().nullish(),
  caBundle: z.string().nullish(),
});
type ClientConfig = z.infer<typeof clientConfig>;

/** One client of a service, and its caBundle in base64. */
export interface CaBundleField extends ClientConfig {
  /** A JSON pointer to the caBundle. */
  readonly path: string;
  readonly writer?: Writer | undefined;
  readonly webhook?: string;
  /** While it fails, no Secret can be written. */
  readonly guardsSecrets?: boolean;
  /** Why it verifies nothing. */
  readonly inert?: string | undefined;
}

export interface TargetObject {
  readonly kind: TargetKind;
  readonly name: string;
  readonly resourceVersion: string;
  readonly uid: string;
  readonly lastOwnWrite: string;
  /** Only certrotor's own, since others can be large. Undefined if it has none of any kind. */
  readonly annotations: Readonly<Record<string, string>> | undefined;
  readonly claim: Claim;
  /** Tells apart every state of the spec of every object. */
  readonly generation: string;
  /** The controller that injects its caBundles, if it is marked for one. */
  readonly owner: string | undefined;
  readonly injection?: Injection | undefined;
  /** A controller that seems to look after it. */
  readonly controller: string | undefined;
  /** The fields come from memory, not from the object. */
  readonly recalled?: boolean;
  readonly fields: readonly CaBundleField[];
}

export type TargetRef = Pick<TargetObject, 'kind' | 'name'>;

const webhookConfiguration = z.object({
  metadata,
  webhooks: z
    .array(
      z.object({
        name: z.string(),
        clientConfig,
        failurePolicy: z.string().optional(),
        rules: z.array(z.object({ resources: z.array(z.string()).default([]) })).default([]),
      }),
    )
    .default([]),
});

function webhookFields({
  metadata,
  webhooks,
}: z.infer<typeof webhookConfiguration>): CaBundleField[] {
  return webhooks.map(({ name, clientConfig, failurePolicy, rules }, index) => {
    const fields = ['f:webhooks', `k:${JSON.stringify({ name })}`, 'f:clientConfig'];
    return {
      ...clientConfig,
      path: `/webhooks/${index}/clientConfig/caBundle`,
      writer: writerOf(metadata, [...fields, 'f:caBundle']),
      webhook: name,
      guardsSecrets:
        failurePolicy !== 'Ignore' &&
        rules.some(({ resources }) => resources.some((r) => ['secrets', '*', '*/*'].includes(r))),
    };
  });
}

const definition = z.object({
  metadata,
  spec: z.object({
    conversion: z
      .object({ webhook: z.object({ clientConfig: clientConfig.optional() }).optional() })
      .optional(),
  }),
});

function conversionFields({ metadata, spec }: z.infer<typeof definition>): CaBundleField[] {
  const config = spec.conversion?.webhook?.clientConfig;
  const fields = ['f:spec', 'f:conversion', 'f:webhook', 'f:clientConfig'];
  return [
    {
      ...config,
      path: '/spec/conversion/webhook/clientConfig/caBundle',
      writer: writerOf(metadata, [...fields, 'f:caBundle']),
      inert: config ? undefined : 'has no conversion webhook',
    },
  ];
}

const inSpec = z.object({
  metadata,
  spec: clientConfig.extend({ insecureSkipTLSVerify: z.boolean().optional() }).default({}),
});

function specFields({
  metadata,
  spec: { insecureSkipTLSVerify, ...config },
}: z.infer<typeof inSpec>): CaBundleField[] {
  const local = config.service || config.url ? undefined : 'calls no service';
  return [
    {
      ...config,
      path: '/spec/caBundle',
      writer: writerOf(metadata, ['f:spec', 'f:caBundle']),
      inert: insecureSkipTLSVerify ? 'has insecureSkipTLSVerify, and so takes no caBundle' : local,
    },
  ];
}

export type TargetKind =
  | 'ValidatingWebhookConfiguration'
  | 'MutatingWebhookConfiguration'
  | 'CustomResourceDefinition'
  | 'APIService'
  | 'Provider';

export interface TargetType {
  readonly resource: Resource<{ metadata: Metadata }>;
  get(api: KubeApi, name: string): Promise<TargetObject | undefined>;
  list(api: KubeApi, options?: ListOptions): Promise<TargetObject[]>;
}

export function targetObject(
  kind: TargetKind,
  metadata: Metadata,
  fields: readonly CaBundleField[],
): TargetObject {
  const { name, resourceVersion, uid = '', generation = resourceVersion } = metadata;
  return {
    kind,
    name,
    resourceVersion,
    uid,
    lastOwnWrite: lastOwnWrite(metadata),
    annotations:
      metadata.annotations &&
      Object.fromEntries(
        Object.entries(metadata.annotations).filter(([key]) => key.includes('certrotor/')),
      ),
    claim: claimIn(metadata),
    generation: `${uid}/${generation}`,
    owner: foreignOwner(metadata.annotations),
    injection: injectionOf(metadata.annotations),
    controller: likelyController(metadata),
    fields,
  };
}

/** For each kind. All the kinds of a cluster are in memory together. */
export const MAX_TARGETS_WEIGHT = 24 * 1024 * 1024;

function targetType<T extends { metadata: Metadata }>(
  resource: Resource<T> & { kind: TargetKind },
  fields: (object: T) => CaBundleField[],
): TargetType {
  const reduce = (object: T): TargetObject =>
    targetObject(resource.kind, object.metadata, fields(object));
  return {
    resource,
    get: async (api, name) => {
      const object = await api.get(resource, { name });
      return object && reduce(object);
    },
    list: async (api, options) =>
      (await api.list(resource, { ...options, maxWeight: MAX_TARGETS_WEIGHT })).map(reduce),
  };
}

const webhooks = { apiVersion: 'admissionregistration.k8s.io/v1', schema: webhookConfiguration };

export const TARGET_TYPES: Readonly<Record<TargetKind, TargetType>> = {
  ValidatingWebhookConfiguration: targetType(
    {
      ...webhooks,
      kind: 'ValidatingWebhookConfiguration',
      plural: 'validatingwebhookconfigurations',
    },
    webhookFields,
  ),
  MutatingWebhookConfiguration: targetType(
    { ...webhooks, kind: 'MutatingWebhookConfiguration', plural: 'mutatingwebhookconfigurations' },
    webhookFields,
  ),
  CustomResourceDefinition: targetType(
    {
      kind: 'CustomResourceDefinition',
      apiVersion: 'apiextensions.k8s.io/v1',
      plural: 'customresourcedefinitions',
      schema: definition,
    },
    conversionFields,
  ),
  APIService: targetType(
    {
      kind: 'APIService',
      apiVersion: 'apiregistration.k8s.io/v1',
      plural: 'apiservices',
      schema: inSpec,
    },
    specFields,
  ),
  Provider: targetType(
    {
      kind: 'Provider',
      apiVersion: 'externaldata.gatekeeper.sh/v1beta1',
      plural: 'providers',
      schema: inSpec,
    },
    specFields,
  ),
};

/** The name that it verifies. Undefined if it calls nothing. */
export function hostOf({ service, url }: CaBundleField): string | undefined {
  if (service) return serviceHost(service);
  return url && URL.canParse(url) ? new URL(url).hostname.replace(/^\[|\]$|\.$/g, '') : undefined;
}

export function objectName({ kind, name }: TargetRef): string {
  return `${kind}/${name}`;
}

/**
 * Sets caBundles by JSON patch. Server-side apply would make us co-owner of a webhook entry, and
 * its real owner could then no longer remove it.
 */
export async function writeBundles(
  api: KubeApi,
  target: TargetObject,
  bundles: readonly { path: string; value: string }[],
  annotation?: Annotation,
): Promise<void> {
  const { kind, name, resourceVersion } = target;
  await api.patch(TARGET_TYPES[kind].resource, { name, resourceVersion }, [
    ...bundles.map((bundle) => ({ op: 'add' as const, ...bundle })),
    ...(annotation ? [annotate(target.annotations !== undefined, annotation)] : []),
  ]);
}
