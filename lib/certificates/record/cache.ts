// What is kept beside a record so that even a cold process need not find it out again: which CRD
// calls which server, which pods were seen to serve the leaf, and the last healthy verdict. An entry
// that is lost or unreadable costs a download, a handshake or some time, and no write rests on one.
import { z } from 'zod';
import type { Action } from '../../job/result.js';
import type { KubeApi, NamespacedName } from '../../kube/api.js';
import { KubeError } from '../../kube/errors.js';
import { fromBase64, type Secret, SECRETS, writeSecret } from '../../kube/resources/secrets.js';
import { type Caller, callersOf } from '../../servers/caller.js';
import { FEW_CRDS, type Inventory } from '../../servers/inventory.js';
import { callerObject, clientConfig, type ClientConfig } from '../../servers/kinds.js';
import { type ClusterView, recordBeside } from '../../servers/view.js';
import { parseJson } from '../../util/values.js';
import type { CertificateSpec } from '../spec.js';
import { recordLocation, recordObject } from './format.js';

const CRDS_KEY = 'crds.json';
const SERVED_KEY = 'served.json';
export const VERDICT_KEY = 'verdict';
/** The record must always have room in its Secret. */
const MAX_BYTES = 256 * 1024;

const client = clientConfig.extend({
  path: z.string(),
  storedAs: z.string().optional(),
  notCalled: z.string().optional(),
});

/** Hundreds of CRDs share one client, so they are grouped by it. A CRD without one has none. */
const crdGroups = z.array(z.object({ clients: z.array(client), generations: z.array(z.string()) }));

/** Whose caBundles a run has a use for. */
export type NeedsBundle = (caller: Caller) => boolean;

/**
 * One record is enough as a rule. But only a run that manages its certificate keeps a cache up to
 * date, so where the first is stale the others are asked too.
 */
export async function cachedCrds(
  view: ClusterView,
  secrets: readonly NamespacedName[],
  wanted: readonly string[],
  needsBundle: NeedsBundle,
): Promise<Map<string, ClientConfig[]>> {
  async function cacheBeside(at: NamespacedName): Promise<[string, ClientConfig[]][]> {
    const text = fromBase64((await recordBeside(view, at))?.data?.[CRDS_KEY]);
    return (crdGroups.safeParse(parseJson(text)).data ?? []).flatMap(({ clients, generations }) => {
      // The caBundles of other servers are left out, and one of them may have become ours since.
      const outline = callerObject(
        'CustomResourceDefinition',
        { name: '', resourceVersion: '' },
        clients,
      );
      const isUsable = callersOf(outline).every(
        (each) => each.caBundle !== undefined || !needsBundle(each),
      );
      return isUsable
        ? generations.map((generation): [string, ClientConfig[]] => [generation, clients])
        : [];
    });
  }

  const [first, ...rest] = secrets;
  const known = new Map(first && (await cacheBeside(first)));
  if (wanted.filter((generation) => !known.has(generation)).length <= FEW_CRDS) return known;
  return new Map([...(await Promise.all(rest.map(cacheBeside))).flat(), ...known]);
}

export interface CacheEntry {
  readonly key: string;
  readonly text: string;
  readonly message: string;
}

/** Undefined unless this run had to download more than a few CRDs. */
export function crdsToCache(
  { objects, unlistable, cached, isUpdated }: Inventory,
  needsBundle: NeedsBundle,
): CacheEntry | undefined {
  if (isUpdated) return undefined;
  const crds = [...objects.values()].filter(({ kind }) => kind === 'CustomResourceDefinition');
  const downloaded = crds.filter(({ generation }) => !cached.has(generation));
  if (downloaded.length <= FEW_CRDS || unlistable.has('CustomResourceDefinition')) return undefined;

  const groups = new Map<string, z.infer<typeof crdGroups>[number]>();
  for (const crd of crds) {
    const clients = callersOf(crd).map((caller) => ({
      ...client.parse(caller),
      caBundle: needsBundle(caller) ? (caller.caBundle ?? '') : undefined,
    }));
    const id = JSON.stringify(clients);
    groups.set(id, {
      clients,
      generations: [...(groups.get(id)?.generations ?? []), crd.generation],
    });
  }
  const message = 'note which CRDs have conversion webhooks';
  return { key: CRDS_KEY, text: JSON.stringify([...groups.values()]), message };
}

export function witnessesIn(record: Secret | undefined): string[] {
  return (
    z.array(z.string()).safeParse(parseJson(fromBase64(record?.data?.[SERVED_KEY]))).data ?? []
  );
}

export function witnessesToCache(witnesses: readonly string[]): CacheEntry {
  const text = JSON.stringify([...new Set(witnesses)].sort());
  return { key: SERVED_KEY, text, message: 'note which pods serve the certificate' };
}

export function changedIn(
  record: Secret | undefined,
  entries: readonly CacheEntry[],
): CacheEntry[] {
  return entries.filter(
    ({ key, text }) => text.length <= MAX_BYTES && fromBase64(record?.data?.[key]) !== text,
  );
}

/** A failure is passed over: the next run finds it out again, and tries again. */
export async function writeCache(
  api: KubeApi,
  spec: CertificateSpec,
  entries: readonly CacheEntry[],
): Promise<Action[]> {
  if (entries.length === 0) return [];
  const at = recordLocation(spec);
  try {
    const read = await api.get(SECRETS, at);
    const changed = changedIn(read, entries);
    if (!read || changed.length === 0) return [];
    const text = Object.fromEntries(changed.map(({ key, text }) => [key, text]));
    await writeSecret(api, { at, read, type: read.type, text });
    const message = changed.map((each) => each.message).join('; ');
    return [{ verb: 'update', object: recordObject(spec), reason: 'RecordUpdated', message }];
  } catch (error) {
    if (error instanceof KubeError) return [];
    throw error;
  }
}
