// Services that ask for a certificate by annotation. Whoever wrote that is not trusted.

import { isObjectName } from '../../../kube/names.js';
import { listOf } from '../../../util/words.js';
import type { Judged } from '../source.js';
import { scopeFor } from '../names.js';
import { RECORD_SUFFIX } from '../../spec.js';
import { idOf } from '../../../servers/server.js';
import type { Misdirected, Tie } from './binding.js';
import type { ListedService } from '../../discovery/job/overview.js';
import { ANNOTATIONS } from '../../discovery/job/settings.js';

/** How many Services of one namespace get a certificate by asking. */
export const MAX_REQUESTS = 20;
/** A Secret stays when its annotation changes, so those that are no longer asked for count too. */
export const MAX_RECORDS = 2 * MAX_REQUESTS;

export interface Requests {
  /** The oldest first. */
  readonly ties: readonly Tie[];
  readonly refusals: readonly Judged[];
}

export function refusal(name: string, cause: string): Judged {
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
  const ties: Tie[] = [];
  const refusals: Judged[] = [];
  const rule = `must be the name of a Secret, without a namespace, that does not end in ${RECORD_SUFFIX}`;
  for (const { service, secret } of asking.slice(0, room)) {
    if (isFreeName(secret)) ties.push({ service, secret, asks: true });
    else refusals.push(refusal(idOf(service), rule));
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
  return { ties, refusals };
}
