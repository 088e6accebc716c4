// One gap in one webhook configuration. An annotation is written and removed in the same patch as the
// gap itself, so whichever run comes next knows exactly what to close. No webhook can block that patch.

import { z } from 'zod';
import {
  FIELD_MANAGER,
  type KubeApi,
  type PatchOperation,
  type Resource,
} from '../../../kube/api.js';
import { requestFailure } from '../../../kube/errors.js';
import { claimIn } from '../../../kube/resources/claims.js';
import {
  annotate,
  type Metadata,
  metadata,
  owners,
  removal,
} from '../../../kube/resources/metadata.js';
import { KINDS, type ObjectKey } from '../../../servers/kinds.js';
import { parseJson } from '../../../util/values.js';
import { type Entry, entrySchema, type Passage, type WayName, WAYS } from './ways.js';

const schema = z.object({ metadata, webhooks: z.array(entrySchema).default([]) });
type Configuration = z.infer<typeof schema>;

/** For each webhook, the way it was opened, and who managed that field until then. */
const noteSchema = z.array(
  z.object({
    webhook: z.string(),
    way: z.enum(['condition', 'namespace', 'policy']),
    managers: z.array(z.string()),
  }),
);
type Note = z.infer<typeof noteSchema>;

function resourceOf({ kind }: ObjectKey): Resource<Configuration> {
  return { ...KINDS[kind].resource, schema };
}

const fieldsOf = (webhook: string): string[] => [
  'f:webhooks',
  `k:${JSON.stringify({ name: webhook })}`,
];

function inEntry(
  { webhooks }: Configuration,
  name: string,
  change: (entry: Entry) => PatchOperation[],
): PatchOperation[] {
  return webhooks.flatMap((entry, index) =>
    (entry.name === name ? change(entry) : []).map((operation) => ({
      ...operation,
      path: `/webhooks/${index}${operation.path}`,
    })),
  );
}

/** A damaged note leaves the ways that bear certrotor's name. */
function noteIn({ metadata, webhooks }: Configuration, id: string): Note {
  const text = metadata.annotations?.[id];
  if (text === undefined) return [];
  return (
    noteSchema.safeParse(parseJson(text)).data ??
    webhooks.flatMap(({ name }) =>
      (['condition', 'namespace'] as const).map((way) => ({ webhook: name, way, managers: [] })),
    )
  );
}

/** `dropped`: the API server is too old for this way. */
export async function openGap(
  api: KubeApi,
  target: ObjectKey,
  webhook: string,
  way: WayName,
  passage: Passage,
): Promise<'opened' | 'dropped' | 'unchanged'> {
  const { id } = passage;
  const resource = resourceOf(target);
  const read = await api.get(resource, { name: target.name });
  const isOpenIn = (object: Configuration): boolean =>
    inEntry(object, webhook, (entry) => WAYS[way].close(entry, id)).length > 0;
  if (!read || isOpenIn(read)) return 'unchanged';

  const managers = owners(read.metadata, [...fieldsOf(webhook), `f:${WAYS[way].field}`]);
  const note = [
    ...noteIn(read, id).filter((each) => each.webhook !== webhook),
    { webhook, way, managers },
  ];
  const written = await api.patch(resource, read.metadata, [
    ...inEntry(read, webhook, (entry) => WAYS[way].open(entry, passage)),
    annotate(read.metadata.annotations !== undefined, { key: id, value: JSON.stringify(note) }),
  ]);
  return isOpenIn(written) ? 'opened' : 'dropped';
}

/** To change a field is to take it from its managers, whose next apply could then not remove it. */
function givingBack(about: Metadata, note: Note): PatchOperation[] {
  const { managedFields = [] } = about;
  const returns = note.flatMap(({ webhook, way, managers }) => {
    const field = [...fieldsOf(webhook), `f:${WAYS[way].field}`];
    if (!owners(about, field).includes(FIELD_MANAGER)) return [];
    return managedFields.flatMap((entry, index): PatchOperation[] => {
      const alone = { ...about, managedFields: [entry] };
      const isOwed =
        owners(alone, fieldsOf(webhook)).some((each) => managers.includes(each)) &&
        owners(alone, field).length === 0;
      const path = `/metadata/managedFields/${index}/fieldsV1/${field.join('/')}`;
      return isOwed ? [{ op: 'add', path, value: {} }] : [];
    });
  });
  const { isApplied, release } = claimIn(about);
  return isApplied ? [...returns, ...release] : [];
}

/** Whether there was one. */
export async function closeGap(api: KubeApi, target: ObjectKey, id: string): Promise<boolean> {
  const resource = resourceOf(target);
  const read = await api.get(resource, { name: target.name });
  if (read?.metadata.annotations?.[id] === undefined) return false;
  const note = noteIn(read, id);
  const { metadata } = await api.patch(resource, read.metadata, [
    ...note.flatMap(({ webhook, way }) =>
      inEntry(read, webhook, (entry) => WAYS[way].close(entry, id)),
    ),
    removal('annotations', id),
  ]);
  const operations = givingBack(metadata, note);
  // The gap is closed whatever becomes of this, and a later run gives up what is still claimed.
  if (operations.length > 0) await api.patch(resource, metadata, operations).catch(requestFailure);
  return true;
}
