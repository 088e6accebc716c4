// CRDs are large and many, and few have a conversion webhook. This finds those without downloading
// the rest, and without downloading again the ones that have not changed.

import type { KubeApi } from '../api.js';
import { type Metadata, metadataOnly, owners } from './metadata.js';
import { type CaBundleField, TARGET_TYPES, type TargetObject, targetObject } from './targets.js';

const CRDS = TARGET_TYPES.CustomResourceDefinition;

/** Up to this many, downloading them costs about as much as looking them up. */
export const FEW_CRDS = 2;

/** The caBundle fields of a CRD by its `generation`, which changes whenever its spec does. */
export type Recall = () => Promise<ReadonlyMap<string, readonly CaBundleField[]>>;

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
  const all = await api.list({ ...CRDS.resource, schema: metadataOnly }, { metadataOnly: true });
  return all.map(({ metadata }) => metadata);
}

export async function readConversions(
  api: KubeApi,
  crds: readonly Metadata[],
  recall: Recall,
): Promise<TargetObject[]> {
  const candidates = crds.filter(mayHaveWebhook);
  const known = candidates.length > FEW_CRDS ? await recall() : undefined;
  const found = await Promise.all(
    candidates.map(async (metadata) => {
      const outline = targetObject('CustomResourceDefinition', metadata, []);
      const fields = known?.get(outline.generation);
      return fields ? { ...outline, fields, recalled: true } : CRDS.get(api, metadata.name);
    }),
  );
  return found.filter((definition) => definition !== undefined);
}
