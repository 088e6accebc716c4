// Services that ask for a certificate by annotation. Whoever wrote that is not trusted.

import { z } from 'zod';
import { idOf, type KubeApi, type NamespacedName } from '../../../kube/api.js';
import { isObjectName, MAX_NAME } from '../../../kube/names.js';
import { SERVICES } from '../../../servers/route.js';
import { RECORD_SUFFIX } from '../../../servers/secret.js';
import { listOf } from '../../../util/words.js';
import { scopeFor } from '../names.js';
import type { Judged } from '../source.js';

/** On a Service. The first names the Secret that it wants, and the second opts it out. */
export const ANNOTATIONS = { secret: 'certrotor/secret', ignore: 'certrotor/ignore' } as const;

/** Nothing much longer than a name is kept, so that no Service can fill the list. */
const annotation = z
  .string()
  .transform((text) => (text.length > MAX_NAME ? '' : text))
  .optional();

const listedService = z
  .object({
    metadata: z.object({
      namespace: z.string(),
      name: z.string(),
      creationTimestamp: z.string().nullish(),
      annotations: z
        .object({ [ANNOTATIONS.secret]: annotation, [ANNOTATIONS.ignore]: annotation })
        .default({}),
    }),
  })
  .transform(({ metadata }) => metadata);

export type ListedService = z.infer<typeof listedService>;

export function listServices(api: KubeApi, namespace?: string): Promise<ListedService[]> {
  return api.list({ ...SERVICES, schema: listedService }, { namespace, metadataOnly: true });
}

export function optsOut(annotations: Readonly<Record<string, string | undefined>>): boolean {
  return annotations[ANNOTATIONS.ignore] === 'true';
}

/** How many Services of one namespace get a certificate by asking. */
export const MAX_REQUESTS = 20;
/** A Secret stays when its annotation changes, so those that are no longer asked for count too. */
export const MAX_RECORDS = 2 * MAX_REQUESTS;

/** The Service asks for a Secret that its server does not seem to read. */

export interface Misdirected {
  readonly why: string;
}

interface Asking {
  readonly service: NamespacedName;
  readonly secret: string;
  readonly asks: true;
}

export interface Requests {
  /** The oldest first. */
  readonly bindings: readonly Asking[];
  readonly refusals: readonly Judged[];
}

export function badAnnotation(name: string, cause: string): Judged {
  const message = `Its annotation ${ANNOTATIONS.secret} ${cause}. Nothing is written until it names another.`;
  return { name, state: 'Broken', reason: 'BadAnnotation', message };
}

export function misdirected(name: string, { why }: Misdirected): Judged {
  const message = `The Service asks for a Secret that its server may not read: ${why}. Mount that Secret, or correct or remove the annotation ${ANNOTATIONS.secret}. Nothing is written until then.`;
  return { name, state: 'Broken', reason: 'WrongSecret', message };
}

function isFreeName(secret: string): boolean {
  return [secret, secret + RECORD_SUFFIX].every(isObjectName) && !secret.endsWith(RECORD_SUFFIX);
}

/**
 * Of one namespace. Those whose Secret has a record count first, and then the oldest, so that a
 * newcomer never takes the place of one in use.
 */
export function requestsAmong(
  services: readonly ListedService[],
  recorded: readonly string[],
): Requests {
  const inUse = new Set(recorded);
  const asking = services
    .flatMap(({ namespace, name, creationTimestamp, annotations }) => {
      const secret = annotations[ANNOTATIONS.secret];
      if (secret === undefined) return [];
      const rank = `${Number(!inUse.has(secret))} ${creationTimestamp ?? ''} ${name}`;
      return { service: { namespace, name }, secret, rank };
    })
    .sort((a, b) => (a.rank < b.rank ? -1 : 1));

  const served = asking.filter(({ secret }) => inUse.has(secret)).length;
  const room = Math.min(MAX_REQUESTS, served + Math.max(MAX_RECORDS - inUse.size, 0));
  const bindings: Asking[] = [];
  const refusals: Judged[] = [];
  const rule = `must be the name of a Secret, without a namespace, that does not end in ${RECORD_SUFFIX}`;
  for (const { service, secret } of asking.slice(0, room)) {
    if (isFreeName(secret)) bindings.push({ service, secret, asks: true });
    else refusals.push(badAnnotation(idOf(service), rule));
  }

  const surplus = asking.slice(room).map(({ service }) => service);
  if (surplus[0]) {
    refusals.push({
      name: scopeFor(surplus[0]),
      state: 'Broken',
      reason: 'DiscoveryLimit',
      message: `Nothing is issued for ${listOf(surplus.map(({ name }) => name))}. In one namespace ${MAX_REQUESTS} Services may ask, while it has fewer than ${MAX_RECORDS} Secrets named *${RECORD_SUFFIX}. Remove annotations or unused Secrets, or list the Services under certificates.`,
    });
  }
  return { bindings, refusals };
}
