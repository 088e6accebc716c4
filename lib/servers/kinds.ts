// The kinds of object that carry a caBundle. All that sets one kind apart is in its row of `KINDS`.
import { z } from 'zod';
import type { KubeApi, Resource } from '../kube/api.js';
import { type Claim, claimIn, isAppliedByHelm } from '../kube/resources/claims.js';
import {
  type FieldPath,
  lastOwnWrite,
  type Metadata,
  metadata,
  owners,
  type Writer,
  writerOf,
} from '../kube/resources/metadata.js';
import type { Requirement, Selector } from '../util/selector.js';
import { brief } from '../util/words.js';
import { type GitApplier, gitApplierOf } from './gitops/applier.js';

const strings = z.array(z.string()).default([]);
const service = z.object({
  namespace: z.string(),
  name: z.string(),
  port: z.number().optional(),
  path: z.string().optional(),
});
export const clientConfig = z.object({
  service: service.nullish(),
  url: z.string().nullish(),
  caBundle: z.string().nullish(),
});
export const labelSelector = z.object({
  matchLabels: z.record(z.string(), z.string()).optional(),
  matchExpressions: z
    .array(z.object({ key: z.string(), operator: z.string(), values: strings }))
    .optional(),
});
const webhook = z.object({
  name: z.string(),
  clientConfig,
  failurePolicy: z.string().optional(),
  timeoutSeconds: z.number().optional(),
  rules: z
    .array(
      z.object({
        operations: strings,
        apiGroups: strings,
        resources: strings,
        scope: z.string().optional(),
      }),
    )
    .default([]),
  namespaceSelector: labelSelector.optional(),
  objectSelector: labelSelector.optional(),
  matchConditions: z.array(z.object({})).optional(),
});
export const conditions = z
  .array(
    z.object({
      type: z.string(),
      status: z.string(),
      reason: z.string().optional(),
      lastTransitionTime: z.string().nullish(),
    }),
  )
  .default([]);

export type LabelSelector = z.infer<typeof labelSelector>;
/** Which requests a webhook is asked about, and what happens when it fails. */
export type Admission = Omit<z.infer<typeof webhook>, 'name' | 'clientConfig'>;
export type Rule = Admission['rules'][number];

export function toSelector({
  matchLabels = {},
  matchExpressions = [],
}: LabelSelector = {}): Selector {
  return [
    ...Object.entries(matchLabels).map(([key, value]): Requirement => ({
      key,
      operator: 'in',
      values: [value],
    })),
    ...matchExpressions.map(({ key, operator, values }): Requirement => {
      if (operator === 'In' || operator === 'NotIn')
        return { key, operator: operator === 'In' ? 'in' : 'notin', values };
      return { key, operator: operator === 'Exists' ? 'exists' : 'absent' };
    }),
  ];
}

/** One entry with a caBundle, which is in base64. */
export interface ClientConfig extends z.infer<typeof clientConfig> {
  /** A JSON pointer to the caBundle. */
  readonly path: string;
  readonly writer?: Writer | undefined;
  /** The writer sets the caBundle and not the address, so it came after the installer. */
  readonly isInjected?: boolean | undefined;
  readonly isAppliedByHelm?: boolean | undefined;
  readonly git?: GitApplier | undefined;
  readonly webhook?: string | undefined;
  readonly admission?: Admission | undefined;
  /** The version in which a CRD's objects are stored. */
  readonly storedAs?: string | undefined;
  /** Why it makes no call. It may yet begin to, so its caBundle is kept all the same. */
  readonly notCalled?: string | undefined;
  readonly skipsVerify?: boolean | undefined;
  /** Why its calls fail, whatever is served. */
  readonly failure?: string | undefined;
}

export interface KindRow {
  readonly resource: Resource<{ metadata: Metadata }>;
  /** What `targets` takes for it. The first is the one that certrotor prints. */
  readonly names: readonly [string, ...string[]];
  /** Of its caBundles, as jq writes it. */
  readonly jqPath: string;
  /** Its objects have several entries, each with a name. */
  readonly hasWebhooks?: true;
  /** For an add-on's kind, its CRD. Such a caller is a target only where `targets` lists it. */
  readonly definedBy?: string;
  /** A pod makes the call, and not the API server: it resolves short names, and takes another way. */
  readonly callsFromPod?: true;
  /** An uninstall leaves it behind. */
  readonly outlivesProduct?: true;
  /** Where the object has no policy of its own. Omitted: that is decided elsewhere. */
  readonly failsClosed?: true;
  /** What stops with its calls, where no rules tell that. */
  readonly impact?: (names: string, isFailing: boolean) => string;
  get(api: KubeApi, name: string): Promise<CallerObject | undefined>;
  list(api: KubeApi): Promise<CallerObject[]>;
}

/** For each kind. All the kinds of a cluster are in memory together. */
export const MAX_CALLERS_WEIGHT = 24 * 1024 * 1024;

export type CallerKind =
  | 'ValidatingWebhookConfiguration'
  | 'MutatingWebhookConfiguration'
  | 'CustomResourceDefinition'
  | 'APIService'
  | 'Provider';

export interface CallerObject {
  readonly kind: CallerKind;
  readonly name: string;
  /** Without its managed fields, and with long annotations emptied. */
  readonly metadata: Metadata;
  readonly lastOwnWrite: string;
  readonly claim: Claim;
  /** Tells apart every state of the spec of every object. */
  readonly generation: string;
  /** Its entries come from the cache, not from the object. */
  readonly isCached?: boolean;
  readonly clients: readonly ClientConfig[];
}

export type ObjectKey = Pick<CallerObject, 'kind' | 'name'>;

export function objectName({ kind, name }: ObjectKey): string {
  return `${kind}/${name}`;
}

const LONG_ANNOTATION = 1024;

/** kubectl and its like keep a copy of the whole object in an annotation. */
export function withoutCopies(given: Metadata): Metadata {
  const entries = Object.entries(given.annotations ?? {}).map(([key, value]): [string, string] => [
    key,
    value.length > LONG_ANNOTATION && !key.includes('certrotor/') ? '' : value,
  ]);
  return { ...given, annotations: given.annotations && Object.fromEntries(entries) };
}

export function generationOf({ uid = '', generation, resourceVersion }: Metadata): string {
  return `${uid}/${generation ?? resourceVersion}`;
}

export function callerObject(
  kind: CallerKind,
  given: Metadata,
  clients: readonly ClientConfig[],
): CallerObject {
  return {
    kind,
    name: given.name,
    metadata: { ...withoutCopies(given), managedFields: undefined },
    lastOwnWrite: lastOwnWrite(given),
    claim: claimIn(given, clients.map(fieldOf)),
    generation: generationOf(given),
    clients: clients
      .filter(({ service, url }) => service ?? url)
      .map((client) => ({ ...writersOf(given, client), ...client })),
  };
}

/** Its caBundle, in the notation of managed fields. */
export function fieldOf({
  path,
  webhook: name,
}: Pick<ClientConfig, 'path' | 'webhook'>): FieldPath {
  return path
    .split('/')
    .slice(1)
    .map((key) => (/^\d+$/.test(key) ? `k:${JSON.stringify({ name })}` : `f:${key}`));
}

function writersOf(
  about: Metadata,
  client: ClientConfig,
): Pick<ClientConfig, 'writer' | 'isInjected' | 'isAppliedByHelm' | 'git'> {
  const field = fieldOf(client);
  const writer = writerOf(about, field);
  const setsAddress = (manager: string): boolean =>
    ['f:service', 'f:url'].some((key) => owners(about, field.with(-1, key)).includes(manager));
  return {
    writer,
    isInjected: writer && !writer.guessed && !setsAddress(writer.name),
    isAppliedByHelm: isAppliedByHelm(about, field),
    git: gitApplierOf(about, [field]),
  };
}

function row<T extends { metadata: Metadata }>(
  resource: Resource<T> & { kind: CallerKind },
  clientsOf: (object: T) => ClientConfig[],
  {
    labelSelector,
    ...traits
  }: Omit<KindRow, 'resource' | 'get' | 'list'> & { labelSelector?: string },
): KindRow {
  const reduce = (object: T): CallerObject =>
    callerObject(resource.kind, object.metadata, clientsOf(object));
  return {
    ...traits,
    resource,
    get: (api, name) => api.get(resource, { name }).then((found) => found && reduce(found)),
    list: async (api) =>
      (await api.list(resource, { labelSelector, maxWeight: MAX_CALLERS_WEIGHT })).map(reduce),
  };
}

function webhooks(kind: CallerKind, shortName: string): KindRow {
  const name = kind.toLowerCase();
  return row(
    {
      kind,
      apiVersion: 'admissionregistration.k8s.io/v1',
      plural: `${name}s`,
      schema: z.object({ metadata, webhooks: z.array(webhook).default([]) }),
    },
    (object) =>
      object.webhooks.map(({ name, clientConfig, ...admission }, index) => ({
        ...clientConfig,
        path: `/webhooks/${index}/clientConfig/caBundle`,
        webhook: name,
        admission,
        notCalled: admission.rules.length === 0 ? 'has no rules' : undefined,
      })),
    { names: [name, shortName], jqPath: '.webhooks[]?.clientConfig.caBundle', hasWebhooks: true },
  );
}

export const KINDS: Readonly<Record<CallerKind, KindRow>> = {
  ValidatingWebhookConfiguration: webhooks('ValidatingWebhookConfiguration', 'vwc'),
  MutatingWebhookConfiguration: webhooks('MutatingWebhookConfiguration', 'mwc'),

  CustomResourceDefinition: row(
    {
      kind: 'CustomResourceDefinition',
      apiVersion: 'apiextensions.k8s.io/v1',
      plural: 'customresourcedefinitions',
      schema: z.object({
        metadata,
        spec: z.object({
          versions: z.array(z.object({ name: z.string(), storage: z.boolean() })).default([]),
          conversion: z
            .object({ webhook: z.object({ clientConfig: clientConfig.optional() }).optional() })
            .optional(),
        }),
      }),
    },
    ({ spec: { versions, conversion } }) => [
      {
        ...conversion?.webhook?.clientConfig,
        path: '/spec/conversion/webhook/clientConfig/caBundle',
        storedAs: versions.find(({ storage }) => storage)?.name,
        notCalled: versions.length === 1 ? 'has one version, and nothing to convert' : undefined,
      },
    ],
    {
      names: ['crd', 'customresourcedefinition'],
      jqPath: '.spec.conversion.webhook.clientConfig.caBundle',
      outlivesProduct: true,
      failsClosed: true,
      impact: (names, isFailing) =>
        `Objects of ${names} ${isFailing ? 'cannot' : 'could not'} be read or written in another version than the stored one.`,
    },
  ),

  APIService: row(
    {
      kind: 'APIService',
      apiVersion: 'apiregistration.k8s.io/v1',
      plural: 'apiservices',
      schema: z.object({
        metadata,
        spec: clientConfig.extend({ insecureSkipTLSVerify: z.boolean().optional() }).default({}),
        status: z.object({ conditions }).optional(),
      }),
    },
    ({ spec: { insecureSkipTLSVerify, ...config }, status }) => {
      const down = status?.conditions.find(
        ({ type, status }) => type === 'Available' && status === 'False',
      );
      return [
        {
          ...config,
          path: '/spec/caBundle',
          skipsVerify: insecureSkipTLSVerify,
          failure:
            down && `the API server reports it as not available (${brief(down.reason ?? '')})`,
        },
      ];
    },
    {
      names: ['apiservice'],
      jqPath: '.spec.caBundle',
      // The API server marks those that it serves itself. They are most of them.
      labelSelector: '!kube-aggregator.kubernetes.io/automanaged',
      failsClosed: true,
      impact: (names, isFailing) =>
        `The API ${names} ${isFailing ? 'does' : 'would'} not answer, which can also hold up the deletion of namespaces.`,
    },
  ),

  Provider: row(
    {
      kind: 'Provider',
      apiVersion: 'externaldata.gatekeeper.sh/v1beta1',
      plural: 'providers',
      schema: z.object({ metadata, spec: clientConfig.default({}) }),
    },
    ({ spec }) => {
      // The URL is not quoted, since it may hold a token.
      const isHttps = spec.url?.startsWith('https://') && URL.canParse(spec.url);
      const lack = isHttps ? !spec.caBundle && 'caBundle' : 'https URL';
      const failure = lack ? `Gatekeeper accepts no Provider that has no ${lack}` : undefined;
      return [{ ...spec, path: '/spec/caBundle', failure }];
    },
    {
      names: ['provider'],
      jqPath: '.spec.caBundle',
      definedBy: 'providers.externaldata.gatekeeper.sh',
      callsFromPod: true,
      impact: (names, isFailing) =>
        `Gatekeeper ${isFailing ? 'gets' : 'would get'} no data from ${names}.`,
    },
  ),
};

export function isCallerKind(kind: string): kind is CallerKind {
  return Object.hasOwn(KINDS, kind);
}

export const CALLER_KINDS = Object.keys(KINDS).filter(isCallerKind);
