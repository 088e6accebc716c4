// One gap in one webhook configuration. An annotation is written and removed in the same patch as the
// gap itself, so whichever run comes next knows exactly what to close. No webhook can block that patch.

import { z } from 'zod';
import type { KubeApi, PatchOperation, Resource } from '../../kube/api.js';
import { claimIn, releaseClaim } from '../../kube/resources/claims.js';
import { annotate, metadata } from '../../kube/resources/metadata.js';
import { TARGET_TYPES, type TargetRef } from '../../kube/resources/targets.js';
import { parseJson } from '../../util/values.js';
import { type Entry, entrySchema, type Passage, type WayName, WAYS } from './ways.js';

const schema = z.object({ metadata, webhooks: z.array(entrySchema).default([]) });
type Configuration = z.infer<typeof schema>;

const noteSchema = z.object({
  way: z.enum(['condition', 'namespace', 'policy']),
  webhooks: z.array(z.string()),
});
type Note = z.infer<typeof noteSchema>;

function resourceOf({ kind }: TargetRef): Resource<Configuration> {
  return { ...TARGET_TYPES[kind].resource, schema };
}

function inEach(
  { webhooks }: Configuration,
  names: readonly string[],
  change: (entry: Entry) => PatchOperation[],
): PatchOperation[] {
  return webhooks.flatMap((entry, index) =>
    (names.includes(entry.name) ? change(entry) : []).map((operation) => ({
      ...operation,
      path: `/webhooks/${index}${operation.path}`,
    })),
  );
}

/** False if the API server is too old for this way, and has dropped the field. */
export async function openGap(
  api: KubeApi,
  target: TargetRef,
  passage: Passage,
  note: Note,
  user: string,
): Promise<boolean> {
  const resource = resourceOf(target);
  const read = await api.get(resource, { name: target.name });
  if (!read || read.metadata.annotations?.[passage.id] !== undefined) return true;
  const way = WAYS[note.way];
  const written = await api.patch(resource, read.metadata, [
    ...inEach(read, note.webhooks, (entry) => way.open(entry, passage, user)),
    annotate(read.metadata.annotations !== undefined, {
      key: passage.id,
      value: JSON.stringify(note),
    }),
  ]);
  return inEach(written, note.webhooks, (entry) => way.close(entry, passage)).length > 0;
}

/** Which way it was, if there was one. */
export async function closeGap(
  api: KubeApi,
  target: TargetRef,
  passage: Passage,
): Promise<WayName | undefined> {
  const resource = resourceOf(target);
  const read = await api.get(resource, { name: target.name });
  const text = read?.metadata.annotations?.[passage.id];
  if (!read || text === undefined) return undefined;
  // A damaged note leaves the one way that bears certrotor's name.
  const { way, webhooks }: Note = noteSchema.safeParse(parseJson(text)).data ?? {
    way: 'condition',
    webhooks: read.webhooks.map(({ name }) => name),
  };
  const { metadata } = await api.patch(resource, read.metadata, [
    ...inEach(read, webhooks, (entry) => WAYS[way].close(entry, passage)),
    { op: 'remove', path: `/metadata/annotations/${passage.id.replace('/', '~1')}` },
  ]);
  const claim = claimIn(metadata);
  if (claim.isApplied) await releaseClaim(api, resource, metadata, claim);
  return way;
}
