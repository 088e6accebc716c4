// CRDs are large and many, and few have a conversion webhook. This finds those without downloading the rest.

import type { KubeApi } from './api.js';
import { type Metadata, metadataOnly, owners } from './metadata.js';
import { TARGET_TYPES, type TargetObject } from './targets.js';

const CRDS = TARGET_TYPES.CustomResourceDefinition;

/** Managed fields outline an object. Where they do not cover the spec, they prove nothing. */
function mayHaveWebhook(metadata: Metadata): boolean {
  const has = (...path: string[]): boolean => owners(metadata, ['f:spec', ...path]).length > 0;
  return (
    has('f:conversion', 'f:webhook') ||
    has('f:conversion', 'f:webhookClientConfig') ||
    !has('f:group')
  );
}

export async function listConversions(api: KubeApi): Promise<TargetObject[]> {
  const all = await api.list({ ...CRDS.resource, schema: metadataOnly }, { metadataOnly: true });
  const candidates = all.map(({ metadata }) => metadata).filter(mayHaveWebhook);
  const found = await Promise.all(candidates.map(({ name }) => CRDS.get(api, name)));
  return found.filter((definition) => definition !== undefined);
}
