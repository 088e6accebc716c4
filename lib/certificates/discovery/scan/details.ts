// The rules, marks and conditions of the callers. They are read apart from the inventory, so that
// no sweep has to parse or keep them.

import { z } from 'zod';
import type { KubeApi } from '../../../kube/api.js';
import { KubeError, requestFailure } from '../../../kube/errors.js';
import { type Metadata, metadata, metadataOnly } from '../../../kube/resources/metadata.js';
import { MAX_TARGETS_WEIGHT, TARGET_TYPES, type TargetKind } from '../../../servers/kinds.js';
import type { FoundServer } from '../../../servers/server.js';
import { allCallers, type Details, type Webhook } from './observation.js';

const strings = z.array(z.string()).default([]);
const selector = z
  .object({
    matchLabels: z.record(z.string(), z.string()).default({}),
    matchExpressions: z.array(z.object({})).default([]),
  })
  .transform((each) => Object.keys(each.matchLabels).length + each.matchExpressions.length > 0)
  .default(false);

const rule = z.object({ operations: strings, apiGroups: strings, resources: strings });

const webhook = z
  .object({
    name: z.string(),
    failurePolicy: z.string().optional(),
    rules: z.array(rule).default([]),
    namespaceSelector: selector,
    objectSelector: selector,
    matchConditions: z.array(z.object({})).default([]),
  })
  .transform((each): Webhook => ({
    name: each.name,
    failsClosed: each.failurePolicy !== 'Ignore',
    rules: each.rules,
    isNarrowed: each.namespaceSelector || each.objectSelector || each.matchConditions.length > 0,
  }));

export const conditions = z
  .array(z.object({ type: z.string(), status: z.string(), reason: z.string().optional() }))
  .default([]);

const webhooks = z.object({ metadata, webhooks: z.array(webhook).default([]) });
const apiService = z
  .object({ metadata, status: z.object({ conditions }).optional() })
  .transform(({ metadata, status }): Details => {
    const available = status?.conditions.find(({ type }) => type === 'Available');
    const isDown = available?.status === 'False';
    return { metadata, unavailable: isDown ? (available.reason ?? 'no reason given') : undefined };
  });

const LISTED: readonly { kind: TargetKind; schema: z.ZodType<Details> }[] = [
  { kind: 'ValidatingWebhookConfiguration', schema: webhooks },
  { kind: 'MutatingWebhookConfiguration', schema: webhooks },
  { kind: 'APIService', schema: apiService },
  { kind: 'Provider', schema: metadataOnly },
];

/** A CRD's metadata without its schema. Undefined: there is no such CRD. */
export async function crdNamed(api: KubeApi, name: string): Promise<Metadata | undefined> {
  const [found] = await api.list(
    { ...TARGET_TYPES.CustomResourceDefinition.resource, schema: metadataOnly },
    { metadataOnly: true, fieldSelector: `metadata.name=${name}` },
  );
  return found?.metadata;
}

/** By `FoundCaller.object`. What cannot be read is left out. */
export async function readDetails(
  api: KubeApi,
  servers: readonly FoundServer[],
): Promise<Map<string, Details>> {
  const callers = servers.flatMap(allCallers);
  const details = new Map<string, Details>();
  const lists = LISTED.map(async ({ kind, schema }) => {
    const own = callers.filter(({ source }) => source.kind === kind);
    if (own.length === 0) return;
    const listed = await api
      .list({ ...TARGET_TYPES[kind].resource, schema }, { maxWeight: MAX_TARGETS_WEIGHT })
      .catch(requestFailure);
    if (listed instanceof KubeError) return;
    const byName = new Map(listed.map((each) => [each.metadata.name, each]));
    for (const { object, source } of own) {
      const found = byName.get(source.name);
      if (found) details.set(object, found);
    }
  });
  // A product's CRDs are many, and all bear the same marks.
  const crds = servers.map(async ({ callers }) => {
    const first = callers.find(({ source }) => source.kind === 'CustomResourceDefinition');
    if (!first) return;
    const metadata = await crdNamed(api, first.source.name).catch(requestFailure);
    if (metadata && !(metadata instanceof KubeError)) details.set(first.object, { metadata });
  });
  await Promise.all([...lists, ...crds]);
  return details;
}
