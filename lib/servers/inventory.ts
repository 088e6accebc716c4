// Every object of a cluster that has a caBundle.
import pLimit from 'p-limit';
import type { KubeApi } from '../kube/api.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import { type Metadata, metadataOnly, owners } from '../kube/resources/metadata.js';
import { createScale } from '../kube/weight.js';
import { type Caller, callersOf } from './caller.js';
import {
  CALLER_KINDS,
  type CallerKind,
  type CallerObject,
  callerObject,
  type ClientConfig,
  generationOf,
  KINDS,
  MAX_CALLERS_WEIGHT,
  type ObjectKey,
  objectName,
  withoutCopies,
} from './kinds.js';

/** Found once in a visit. An object is replaced whenever it is read again. */
export interface Inventory {
  readonly objects: Map<string, CallerObject>;
  /** Kinds that could not be listed, and objects that could not be read. */
  readonly unlistable: Map<CallerKind, KubeError>;
  readonly unreadable: Map<string, KubeError>;
  /** The names of all the CRDs. Undefined if they could not be listed. */
  readonly crds: ReadonlySet<string> | undefined;
  /** The generations of the CRDs that did not have to be downloaded. */
  readonly cached: ReadonlySet<string>;
  /** It was not listed in this visit, but brought up to date by what the watches have told. */
  readonly isUpdated?: boolean;
}

/** The entries of CRDs by their `generation`. It is told the objects of the other kinds. */
export type CrdCache = (
  wanted: readonly string[],
  others: readonly CallerObject[],
) => Promise<ReadonlyMap<string, readonly ClientConfig[]>>;

const CRD = 'CustomResourceDefinition';
/** Up to this many, downloading them costs about as much as looking them up. */
export const FEW_CRDS = 2;
export const MAX_CRDS_WEIGHT = 64 * 1024 * 1024;
const CRDS_AT_ONCE = 250;

export async function takeInventory(api: KubeApi, cache?: CrdCache): Promise<Inventory> {
  const outlines = api.list(
    {
      ...KINDS[CRD].resource,
      schema: metadataOnly.transform((crd) => withoutCopies(crd.metadata)),
    },
    { metadataOnly: true, maxWeight: MAX_CRDS_WEIGHT },
  );
  const crds = outlines.then(
    (all) => new Set(all.map(({ name }) => name)),
    () => undefined,
  );

  const lists = new Map<CallerKind, Promise<CallerObject[]>>(
    CALLER_KINDS.filter((kind) => kind !== CRD).map((kind) => [kind, listKind(api, kind, crds)]),
  );
  const others = Promise.all(Array.from(lists.values(), (each) => each.catch(() => [])));
  const conversions = outlines.then((all) =>
    readConversions(api, all, async (wanted) => cache?.(wanted, (await others).flat())),
  );
  const outcomes = await Promise.all(
    CALLER_KINDS.map(async (kind) => ({
      kind,
      found: await (lists.get(kind) ?? conversions).catch(requestFailure),
    })),
  );

  const objects = outcomes.flatMap(({ found }) => (found instanceof KubeError ? [] : found));
  return {
    objects: new Map(objects.map((object) => [objectName(object), object])),
    unlistable: new Map(
      outcomes.flatMap(({ kind, found }) => (found instanceof KubeError ? [[kind, found]] : [])),
    ),
    unreadable: new Map(),
    crds: await crds,
    cached: new Set(objects.flatMap(({ isCached, generation }) => (isCached ? generation : []))),
  };
}

async function listKind(
  api: KubeApi,
  kind: CallerKind,
  crds: Promise<Inventory['crds']> | Inventory['crds'],
): Promise<CallerObject[]> {
  const { definedBy } = KINDS[kind];
  if (!definedBy) return KINDS[kind].list(api);
  if (!(await crds)?.has(definedBy)) return [];
  return KINDS[kind].list(api).catch((error: unknown) => {
    // Its CRD may serve other versions only.
    if (requestFailure(error).code === 'NotFound') return [];
    throw error;
  });
}

/** The next inventory of a watched cluster. An add-on's kind may not be watched, and is listed again. */
export async function updateInventory(
  api: KubeApi,
  last: Inventory,
  changed: readonly ObjectKey[],
): Promise<Inventory | undefined> {
  const next = copyOf(last);
  const { objects, unreadable } = next;
  await refresh(api, next, changed);
  const names = changed.flatMap(({ kind, name }) => (kind === CRD ? name : []));
  const crds = names.length > 0 ? new Set(last.crds) : undefined;
  for (const name of names) {
    if (objects.has(objectName({ kind: CRD, name }))) crds?.add(name);
    else crds?.delete(name);
  }

  for (const kind of CALLER_KINDS.filter((each) => KINDS[each].definedBy)) {
    const listed = await listKind(api, kind, crds ?? last.crds).catch(requestFailure);
    if (listed instanceof KubeError) return undefined;
    for (const [id, object] of objects) if (object.kind === kind) objects.delete(id);
    for (const object of listed) objects.set(objectName(object), object);
  }
  return unreadable.size > 0 ? undefined : { ...next, crds: crds ?? last.crds, isUpdated: true };
}

export function copyOf(inventory: Inventory): Inventory {
  const { objects, unlistable, unreadable } = inventory;
  return {
    ...inventory,
    objects: new Map(objects),
    unlistable: new Map(unlistable),
    unreadable: new Map(unreadable),
  };
}

/** Managed fields outline an object. Where they do not cover the spec, they prove nothing. */
function mayHaveWebhook(metadata: Metadata): boolean {
  const has = (...path: string[]): boolean => owners(metadata, ['f:spec', ...path]).length > 0;
  return (
    has('f:conversion', 'f:webhook') ||
    has('f:conversion', 'f:webhookClientConfig') ||
    !has('f:group')
  );
}

/** CRDs are large and many. Only those that may have a webhook, and have changed, are downloaded. */
async function readConversions(
  api: KubeApi,
  outlines: readonly Metadata[],
  lookUp: (wanted: string[]) => Promise<Awaited<ReturnType<CrdCache>> | undefined>,
): Promise<CallerObject[]> {
  const candidates = outlines.filter(mayHaveWebhook);
  const wanted = candidates.map(generationOf);
  const known = wanted.length > FEW_CRDS ? await lookUp(wanted) : undefined;
  const download = crdDownloader(api);

  const found = await pLimit(CRDS_AT_ONCE).map(candidates, async (outline) => {
    const clients = known?.get(generationOf(outline));
    return clients
      ? { ...callerObject(CRD, outline, clients), isCached: true }
      : download(outline.name);
  });
  return found.filter((definition) => definition !== undefined);
}

/** All that it downloads counts against one limit. */
function crdDownloader(api: KubeApi): (name: string) => Promise<CallerObject | undefined> {
  const weigh = createScale('the list of conversion webhooks', MAX_CALLERS_WEIGHT);
  return async (name) => {
    const definition = await KINDS[CRD].get(api, name);
    weigh(definition);
    return definition;
  };
}

/** An inventory of one object, which knows that it has seen no other. */
export async function inventoryOf(api: KubeApi, key: ObjectKey): Promise<Inventory> {
  const object = await KINDS[key.kind].get(api, key.name);
  const rest = new KubeError('Cancelled', `only ${objectName(key)} was read`);
  return {
    objects: new Map(object ? [[objectName(object), object]] : []),
    unlistable: new Map([[key.kind, rest]]),
    unreadable: new Map(),
    crds: undefined,
    cached: new Set(),
  };
}

export async function refresh(
  api: KubeApi,
  { objects, unreadable }: Inventory,
  keys: readonly ObjectKey[],
): Promise<void> {
  const distinct = new Map(keys.map((key) => [objectName(key), key]));
  await Promise.all(
    Array.from(distinct, async ([id, { kind, name }]) => {
      try {
        const object = await KINDS[kind].get(api, name);
        if (object) objects.set(id, object);
        else objects.delete(id);
        unreadable.delete(id);
      } catch (error) {
        unreadable.set(id, requestFailure(error));
      }
    }),
  );
}

/**
 * Downloads the CRDs that are known only from the cache. False if there was nothing to try. If that
 * fails, the CRDs count as not listed, as they would have without a cache.
 */
export async function refreshCached(
  api: KubeApi,
  { objects, unlistable }: Inventory,
): Promise<boolean> {
  const cached = [...objects].filter(([, { isCached }]) => isCached);
  if (cached.length === 0 || unlistable.has(CRD)) return false;
  const download = crdDownloader(api);
  await pLimit(CRDS_AT_ONCE)
    .map(cached, async ([id, { name }]) => {
      const definition = await download(name);
      if (definition) objects.set(id, definition);
      else objects.delete(id);
    })
    .catch((error: unknown) => unlistable.set(CRD, requestFailure(error)));
  return true;
}

export function callersIn({ objects }: Pick<Inventory, 'objects'>): Caller[] {
  return [...objects.values()].flatMap(callersOf);
}

/** The cache has a CRD's caBundle only if the run that wrote it had a use for that. */
export function isWhole(object: CallerObject | undefined): boolean {
  return (
    object !== undefined &&
    (!object.isCached || object.clients.every(({ caBundle }) => caBundle !== undefined))
  );
}

/** Why there may be callers that were not seen. */
export function blindSpotsOf({ unlistable }: Inventory): string[] {
  return Array.from(unlistable.values(), ({ message }) => message);
}
