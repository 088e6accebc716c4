// Which CRD calls which service, kept beside the records so that even a cold process need not
// download them all. It is only a cache: one that is lost or unreadable costs a download, and no
// write rests on it.

import { z } from 'zod';
import type { Action } from '../../job/result.js';
import type { KubeApi, NamespacedName } from '../../kube/api.js';
import { requestFailure } from '../../kube/errors.js';
import { FEW_CRDS } from '../../servers/conversions.js';
import { fromBase64, type Secret, SECRETS, writeSecret } from '../../kube/resources/secrets.js';
import type { CaBundleField, TargetKind, TargetObject } from '../../servers/kinds.js';
import { parseJson } from '../../util/values.js';
import type { CertificateSpec } from '../spec.js';
import { callsService } from '../apply/attribution.js';
import { recordLocation, recordObject } from './format.js';

const KEY = 'crds.json';
/** The record must always have room in its Secret. */
const MAX_BYTES = 256 * 1024;

const field = z.object({
  path: z.string(),
  service: z
    .object({ namespace: z.string(), name: z.string(), port: z.number().optional() })
    .optional(),
  url: z.string().optional(),
  caBundle: z.string().optional(),
  inert: z.string().optional(),
});
/** Hundreds of CRDs share one client, so they are grouped by it. `slot` is its stored name. */
const stored = z.array(z.object({ slot: field, generations: z.array(z.string()) }));

type Memory = [generation: string, fields: CaBundleField[]];

async function readRecord(api: KubeApi, at: NamespacedName): Promise<Secret | undefined> {
  return api.get(SECRETS, at).catch((error: unknown) => void requestFailure(error));
}

/** Where to look for the memory, and whose caBundles are wanted of it. */
export interface Recollection {
  /** It is told the objects of the other kinds. */
  records(others: readonly TargetObject[]): Promise<readonly NamespacedName[]>;
  needsBundle(field: CaBundleField): boolean;
}

export function recollectionOf(specs: readonly CertificateSpec[]): Recollection {
  return {
    records: () => Promise.resolve(specs.map(recordLocation)),
    needsBundle: (field) => specs.some((spec) => callsService(field, spec)),
  };
}

/**
 * One record is enough as a rule. But only a run that manages its certificate keeps a memory up to
 * date, so where the first is stale the others are asked too.
 */
export async function recallCrds(
  api: KubeApi,
  recollection: Recollection,
  others: readonly TargetObject[],
  wanted: readonly string[],
): Promise<Map<string, CaBundleField[]>> {
  const memoryIn = async (at: NamespacedName): Promise<Memory[]> => {
    const text = fromBase64((await readRecord(api, at))?.data?.[KEY]);
    return (stored.safeParse(parseJson(text)).data ?? []).flatMap(
      ({ slot: field, generations }) => {
        // The caBundles of other services are left out, and one of them may have become ours since.
        const isUsable =
          (field.service ?? field.url ?? field.inert) &&
          (field.caBundle !== undefined || !recollection.needsBundle(field));
        return isUsable ? generations.map((generation): Memory => [generation, [field]]) : [];
      },
    );
  };
  const [first, ...rest] = await recollection.records(others);
  const known = new Map(first && (await memoryIn(first)));
  if (wanted.filter((generation) => !known.has(generation)).length <= FEW_CRDS) return known;
  return new Map([...(await Promise.all(rest.map(memoryIn))).flat(), ...known]);
}

/** The part of an inventory that tells what was downloaded. */
interface Seen {
  readonly objects: ReadonlyMap<string, TargetObject>;
  readonly unlistable: ReadonlyMap<TargetKind, string>;
  readonly recalled: ReadonlySet<string>;
}

/** The text to store, if this run had to download more than a few CRDs. */
export function crdsToRemember(
  { objects, unlistable, recalled }: Seen,
  recollection: Recollection,
): string | undefined {
  const crds = [...objects.values()].filter(({ kind }) => kind === 'CustomResourceDefinition');
  const unknown = crds.filter(({ generation }) => !recalled.has(generation));
  if (unknown.length <= FEW_CRDS || unlistable.has('CustomResourceDefinition')) return undefined;

  const groups = new Map<string, z.infer<typeof stored>[number]>();
  for (const { generation, fields } of crds) {
    for (const { path, service, url, caBundle, inert } of fields) {
      const field = { path, service: service ?? undefined, url: url ?? undefined, inert };
      const kept = recollection.needsBundle(field) ? { ...field, caBundle: caBundle ?? '' } : field;
      const id = JSON.stringify(kept);
      groups.set(id, {
        slot: kept,
        generations: [...(groups.get(id)?.generations ?? []), generation],
      });
    }
  }
  const text = JSON.stringify([...groups.values()]);
  return text.length <= MAX_BYTES ? text : undefined;
}

/** A failure is passed over: the next run downloads the CRDs and tries again. */
export async function rememberCrds(
  api: KubeApi,
  spec: CertificateSpec,
  text: string,
): Promise<Action[]> {
  try {
    const read = await readRecord(api, recordLocation(spec));
    if (!read || fromBase64(read.data?.[KEY]) === text) return [];
    await writeSecret(api, {
      at: recordLocation(spec),
      read,
      type: read.type,
      text: { [KEY]: text },
    });
    return [
      {
        verb: 'update',
        object: recordObject(spec),
        reason: 'RecordUpdated',
        message: 'note which CRDs have conversion webhooks',
      },
    ];
  } catch {
    return [];
  }
}
