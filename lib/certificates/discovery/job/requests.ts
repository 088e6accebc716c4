// Services that ask for a certificate by annotation. Whoever wrote that is not trusted.

import { isObjectName } from '../../../kube/names.js';
import { listOf } from '../../../util/words.js';
import { RECORD_SUFFIX } from '../../plan/spec.js';
import { idOf } from '../servers.js';
import type { Judged } from './finding.js';
import type { Tie } from './locate.js';
import type { ListedService } from './overview.js';
import { ANNOTATIONS, scopeFor } from './settings.js';

/** How many Services of one namespace get a certificate by asking. */
export const MAX_REQUESTS = 20;

export interface Requests {
  /** The oldest first. */
  readonly ties: readonly Tie[];
  readonly refusals: readonly Judged[];
}

export function refusal(name: string, cause: string): Judged {
  const message = `Its annotation ${ANNOTATIONS.secret} ${cause}. Nothing is written until it names another.`;
  return { name, state: 'Broken', reason: 'BadAnnotation', message };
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

  const ties: Tie[] = [];
  const refusals: Judged[] = [];
  const rule = `must be the name of a Secret, without a namespace, that does not end in ${RECORD_SUFFIX}`;
  for (const { service, secret } of asking.slice(0, MAX_REQUESTS)) {
    if (isFreeName(secret)) ties.push({ service, secret, found: 'annotation' });
    else refusals.push(refusal(idOf(service), rule));
  }

  const surplus = asking.slice(MAX_REQUESTS).map(({ service }) => service);
  if (surplus[0]) {
    refusals.push({
      name: scopeFor(surplus[0]),
      state: 'Broken',
      reason: 'DiscoveryLimit',
      message: `${asking.length} Services of this namespace ask for a certificate, and the limit is ${MAX_REQUESTS}. Remove the annotation from ${listOf(surplus.map(({ name }) => name))}, or list them under certificates.`,
    });
  }
  return { ties, refusals };
}
