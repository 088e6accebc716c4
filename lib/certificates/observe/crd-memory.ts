// Which CRD calls which service, kept beside the records so that even a cold process need not
// download them all. It is only a cache: one that is lost or unreadable costs a download, and no
// write rests on it.

import { z } from 'zod';
import type { Action } from '../../job/result.js';
import type { KubeApi } from '../../kube/api.js';
import { requestFailure } from '../../kube/errors.js';
import { FEW_CRDS } from '../../kube/resources/conversions.js';
import { fromBase64, type Secret, SECRETS, writeSecret } from '../../kube/resources/secrets.js';
import type { CaBundleField } from '../../kube/resources/targets.js';
import { parseJson } from '../../util/values.js';
import type { CertificateSpec } from '../plan/spec.js';
import { callsService } from './attribution.js';
import type { Inventory } from './inventory.js';
import { recordLocation, recordObject } from './record-format.js';

const KEY = 'crds.json';
/** The record must always have room in its Secret. */
const MAX_BYTES = 256 * 1024;

const slot = z.object({
  path: z.string(),
  service: z
    .object({ namespace: z.string(), name: z.string(), port: z.number().optional() })
    .optional(),
  url: z.string().optional(),
  caBundle: z.string().optional(),
  inert: z.string().optional(),
});
/** Hundreds of CRDs share one client, so they are grouped by it. */
const stored = z.array(z.object({ slot, generations: z.array(z.string()) }));

function isOurs(slot: CaBundleField, policies: readonly CertificateSpec[]): boolean {
  return policies.some((policy) => callsService(slot, policy));
}

async function readRecord(api: KubeApi, policy: CertificateSpec): Promise<Secret | undefined> {
  return api
    .get(SECRETS, recordLocation(policy))
    .catch((error: unknown) => void requestFailure(error));
}

export async function recallCrds(
  api: KubeApi,
  policies: readonly CertificateSpec[],
): Promise<Map<string, CaBundleField[]>> {
  for (const policy of policies) {
    const groups = stored.safeParse(
      parseJson(fromBase64((await readRecord(api, policy))?.data?.[KEY])),
    ).data;
    if (!groups) continue;
    // The caBundles of other services are left out, and one of them may have become ours since.
    const usable = groups.filter(
      ({ slot }) =>
        (slot.service ?? slot.url ?? slot.inert) &&
        (slot.caBundle !== undefined || !isOurs(slot, policies)),
    );
    return new Map(
      usable.flatMap(({ slot, generations }) =>
        generations.map((generation) => [generation, [slot]]),
      ),
    );
  }
  return new Map();
}

/** The text to store, if this run had to download more than a few CRDs. */
export function crdsToRemember(
  { objects, unlistable, recalled }: Inventory,
  policies: readonly CertificateSpec[],
): string | undefined {
  const crds = [...objects.values()].filter(({ kind }) => kind === 'CustomResourceDefinition');
  const unknown = crds.filter(({ generation }) => !recalled.has(generation));
  if (unknown.length <= FEW_CRDS || unlistable.has('CustomResourceDefinition')) return undefined;

  const groups = new Map<string, z.infer<typeof stored>[number]>();
  for (const { generation, fields: slots } of crds) {
    for (const { path, service, url, caBundle, inert } of slots) {
      const slot = { path, service: service ?? undefined, url: url ?? undefined, inert };
      const kept = isOurs(slot, policies) ? { ...slot, caBundle: caBundle ?? '' } : slot;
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
  policy: CertificateSpec,
  text: string,
): Promise<Action[]> {
  try {
    const read = await readRecord(api, policy);
    if (!read || fromBase64(read.data?.[KEY]) === text) return [];
    await writeSecret(api, {
      at: recordLocation(policy),
      read,
      type: read.type,
      text: { [KEY]: text },
    });
    return [
      {
        verb: 'update',
        object: recordObject(policy),
        reason: 'RecordUpdated',
        message: 'note which CRDs have conversion webhooks',
      },
    ];
  } catch {
    return [];
  }
}
