// CRDs are large and many, and few have a conversion webhook. This finds those without downloading
// the rest, and without downloading again the ones that have not changed.

import type { KubeApi } from '../kube/api.js';
import { createScale } from '../kube/weight.js';
import { type Metadata, metadataOnly, owners } from '../kube/resources/metadata.js';
import {
  type CaBundleField,
  MAX_TARGETS_WEIGHT,
  TARGET_TYPES,
  type TargetObject,
  targetObject,
} from './kinds.js';

const CRDS = TARGET_TYPES.CustomResourceDefinition;

/** Up to this many, downloading them costs about as much as looking them up. */
export const FEW_CRDS = 2;

export const MAX_CRDS_WEIGHT = 64 * 1024 * 1024;
const CRDS_AT_ONCE = 250;
const LONG_ANNOTATION = 1024;

/** kubectl and its like keep a copy of the whole CRD in an annotation. */
const crdOutline = metadataOnly.transform((crd) => {
  const { annotations = {} } = crd.metadata;
  for (const [key, value] of Object.entries(annotations))
    if (value.length > LONG_ANNOTATION && !key.includes('certrotor/')) annotations[key] = '';
  return crd;
});

/** The caBundle fields of a CRD by its `generation`, which changes whenever its spec does. */
export type Recall = (
  wanted: readonly string[],
) => Promise<ReadonlyMap<string, readonly CaBundleField[]>>;

/** Managed fields outline an object. Where they do not cover the spec, they prove nothing. */
function mayHaveWebhook(metadata: Metadata): boolean {
  const has = (...path: string[]): boolean => owners(metadata, ['f:spec', ...path]).length > 0;
  return (
    has('f:conversion', 'f:webhook') ||
    has('f:conversion', 'f:webhookClientConfig') ||
    !has('f:group')
  );
}

export async function listCrds(api: KubeApi): Promise<Metadata[]> {
  const all = await api.list(
    { ...CRDS.resource, schema: crdOutline },
    { metadataOnly: true, maxWeight: MAX_CRDS_WEIGHT },
  );
  return all.map(({ metadata }) => metadata);
}

export async function readConversions(
  api: KubeApi,
  crds: readonly Metadata[],
  recall: Recall,
): Promise<TargetObject[]> {
  const candidates = crds
    .filter(mayHaveWebhook)
    .map((metadata) => targetObject('CustomResourceDefinition', metadata, []));
  const wanted = candidates.map(({ generation }) => generation);
  const known = wanted.length > FEW_CRDS ? await recall(wanted) : undefined;
  const weigh = createScale('the list of conversion webhooks', MAX_TARGETS_WEIGHT);
  async function read(outline: TargetObject): Promise<TargetObject | undefined> {
    const fields = known?.get(outline.generation);
    if (fields) return { ...outline, fields, recalled: true };
    const definition = await CRDS.get(api, outline.name);
    weigh(definition);
    return definition;
  }
  const found: (TargetObject | undefined)[] = [];
  for (let from = 0; from < candidates.length; from += CRDS_AT_ONCE)
    found.push(...(await Promise.all(candidates.slice(from, from + CRDS_AT_ONCE).map(read))));
  return found.filter((definition) => definition !== undefined);
}
