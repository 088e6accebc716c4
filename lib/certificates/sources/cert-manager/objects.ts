// cert-manager's three kinds. Anyone may have written one, so none can spoil the list of the others.

import { z } from 'zod';
import type { KubeApi, Resource } from '../../../kube/api.js';
import { requestFailure } from '../../../kube/errors.js';
import { redact } from '../../../kube/redact.js';
import { metadata } from '../../../kube/resources/metadata.js';
import { listerOf } from '../../../servers/lists.js';
import type { ClusterView } from '../../../servers/view.js';
import { oncePer } from '../../../util/memo.js';

export const GROUP = 'cert-manager.io';

const condition = z.object({
  type: z.string(),
  status: z.string(),
  reason: z.string().optional(),
  message: z.string().optional(),
  observedGeneration: z.number().optional(),
  lastTransitionTime: z.string().optional(),
});

const status = z.object({
  /** Only certrotor's CRDs have it. */
  observedGeneration: z.number().optional(),
  conditions: z.array(condition).optional(),
  notBefore: z.string().optional(),
  notAfter: z.string().optional(),
  renewalTime: z.string().optional(),
  revision: z.number().optional(),
  /** Of the leaf, since two of one second have the same dates. Only certrotor's CRDs have it. */
  fingerprint: z.string().optional(),
});

const object = z.object({
  metadata: metadata.omit({ labels: true, annotations: true, managedFields: true }),
  spec: z.record(z.string(), z.unknown()).catch({}),
  status: status.catch({}),
});

export type ApiObject = z.infer<typeof object>;
export type ApiStatus = z.infer<typeof status>;
export type Condition = z.infer<typeof condition>;

function resource(kind: string): Resource<ApiObject> {
  return { kind, apiVersion: `${GROUP}/v1`, plural: `${kind.toLowerCase()}s`, schema: object };
}

export const CERTIFICATES = resource('Certificate');
export const ISSUERS = resource('Issuer');
export const CLUSTER_ISSUERS = resource('ClusterIssuer');

/** `NAMESPACE/NAME`, or the name alone of a ClusterIssuer. */
export function idOfObject({ metadata: { namespace, name } }: ApiObject): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** Why an object gets nothing. */
export interface Refusal {
  readonly reason: 'NotServed' | 'InvalidRequest' | 'IssuerUnavailable' | 'DiscoveryLimit';
  readonly message: string;
}

/** A message may quote a field, into which someone may have pasted a key. */
export function redacted<Said extends { readonly message: string }>(said: Said): Said {
  return { ...said, message: redact(said.message) };
}

/** A chart's template leaves `null`, `[]` or `{}` where a value is not set. */
export function setFields(fields: Readonly<Record<string, unknown>>): Record<string, unknown> {
  const isSet = (value: unknown): boolean =>
    typeof value === 'object' ? value !== null && Object.keys(value).length > 0 : value !== '';
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => isSet(value)));
}

/** Several times what a namespace's share of Certificates weighs. */
const MAX_NAMESPACE_WEIGHT = 2 * 1024 * 1024;

export interface Listing {
  readonly objects: readonly ApiObject[];
  /** Why a namespace was left out, by its name. */
  readonly unread: ReadonlyMap<string, string>;
}

async function listEach(
  api: KubeApi,
  resource: Resource<ApiObject>,
  isSelected: (namespace?: string) => boolean,
): Promise<Listing> {
  const all = await api.list(resource, { metadataOnly: true });
  const objects: ApiObject[] = [];
  const unread = new Map<string, string>();
  for (const namespace of new Set(all.map(({ metadata }) => metadata.namespace))) {
    if (namespace !== undefined && !isSelected(namespace)) continue;
    try {
      objects.push(...(await api.list(resource, { namespace, maxWeight: MAX_NAMESPACE_WEIGHT })));
    } catch (error) {
      const { code, message } = requestFailure(error);
      if (code !== 'BadResponse' || namespace === undefined) throw error;
      unread.set(namespace, message);
    }
  }
  return { objects, unread };
}

const listerFor = oncePer((resource: Resource<ApiObject>) => listerOf(resource));

/** Undefined where the kind is not served. */
export async function listObjects(
  { api, mirroring }: ClusterView,
  resource: Resource<ApiObject>,
  selection: Promise<(namespace?: string) => boolean>,
): Promise<Listing | undefined> {
  try {
    return { objects: await listerFor(resource)(api, mirroring), unread: new Map() };
  } catch (error) {
    const { code } = requestFailure(error);
    if (code === 'NotFound') return undefined;
    if (code !== 'BadResponse') throw error;
    return listEach(api, resource, await selection);
  }
}
