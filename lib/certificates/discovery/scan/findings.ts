// What speaks for or against a server beside its caBundles and its Secret.

import type { Status } from '../../../job/result.js';
import { type Bundle, same } from '../../../pki/bundle.js';
import { timestamp } from '../../../util/time.js';
import { brief, listOf } from '../../../util/words.js';
import type { Sighting } from '../../live/judge.js';
import type { FoundCaller } from '../../../servers/caller.js';
import type { Question } from '../../../servers/verdict.js';
import { portOf } from '../../../servers/server.js';
import { allCallers, type Observation } from './observation.js';
import type { Expiry } from './result.js';

export interface Finding extends Status {
  readonly first?: Expiry | undefined;
  readonly due?: Expiry | undefined;
  readonly failing?: readonly FoundCaller[];
}

type Judge = (about: Pick<Question, 'server' | 'sight'>) => Finding;

function whyDown(caller: FoundCaller, observation: Observation): string | undefined {
  const { server, details, ports, hasNoEndpoint } = observation;
  if (hasNoEndpoint) return `The Service ${server.name} has no ready endpoint.`;
  const port = portOf(caller);
  if (ports && !ports.includes(port)) return `The Service ${server.name} has no port ${port}.`;
  const why = details.get(caller.object)?.unavailable;
  return why && `The API server reports ${caller.object} as not available (${brief(why)}).`;
}

/** Calls that fail before any certificate is looked at. */
export function outages(observation: Observation): Finding[] {
  if (observation.sight.kind === 'no-service') return [];
  return allCallers(observation.server).flatMap((caller) => {
    const message = whyDown(caller, observation);
    return message ? [{ state: 'Broken', reason: 'Unavailable', message, failing: [caller] }] : [];
  });
}

/** A pod that runs may still have its certificate in memory. */
export function unfilled({ awaited }: Observation): Finding[] {
  if (awaited === undefined) return [];
  const message = `Its pods require the Secret ${awaited}, which holds no certificate. The next one to start will have none.`;
  return [{ state: 'Due', reason: 'CertificateMissing', message }];
}

/** cert-manager's word on a certificate that was not seen. It can raise an alarm, but clear none. */
export function reportedEnd(
  { certificate, server }: Observation,
  now: number,
  isDue: (expiry: Expiry) => boolean,
): Finding[] {
  if (certificate?.kind !== 'found' || server.callers.length === 0) return [];
  const { id, notAfter, notBefore = now } = certificate;
  if (notAfter === undefined) return [];
  const first = { role: 'leaf', notBefore, notAfter } as const;
  const message = `By its status, the Certificate ${id} ${notAfter <= now ? 'expired' : 'expires'} at ${timestamp(notAfter)}.`;
  if (notAfter <= now)
    return [{ state: 'Broken', reason: 'Expired', message, first, failing: server.callers }];
  return isDue(first)
    ? [{ state: 'Due', reason: 'RenewalDue', message, first, due: first }]
    : [{ state: 'Healthy', reason: 'Valid', message, first }];
}

function byChain(sightings: readonly Sighting[]): { chain: Bundle; who: string[] }[] {
  const groups = new Map<string, { chain: Bundle; who: string[] }>();
  for (const each of sightings) {
    if (each.kind !== 'chain') continue;
    const key = each.chain.map(({ fingerprint }) => fingerprint).join();
    groups.set(key, { chain: each.chain, who: [...(groups.get(key)?.who ?? []), each.who] });
  }
  return [...groups.values()];
}

function missed(sighting: Sighting): Finding[] {
  if (sighting.kind === 'failure') {
    const message = `${sighting.who} was not checked: ${sighting.cause}.`;
    return [{ state: 'Unreachable', reason: 'ProbeFailed', message }];
  }
  return sighting.kind === 'nobody' && !sighting.elsewhere
    ? [{ state: 'Unreachable', reason: 'NoReadyPod', message: `${sighting.why}.` }]
    : [];
}

/** A pod goes on with the last pair that it could load, so a fault in the Secret may be yet to bite. */
function ofSecret(
  { secret, server }: Observation,
  stored: Finding,
  isOverruled: boolean,
): Finding[] {
  const message = `The Secret ${secret?.id ?? ''} holds no key that fits its certificate.`;
  const finding: Finding =
    secret && !secret.hasItsKey && stored.state !== 'Broken'
      ? { ...stored, state: 'Broken', reason: 'KeyMismatch', message, failing: server.callers }
      : stored;
  if (!isOverruled) return [finding];
  const isLikely = secret?.facts.mount === 'required' || secret?.facts.trust === 'trusted';
  if (finding.state !== 'Broken' || !isLikely) return [];
  const later = `What is served works. Once the pods load the Secret: ${finding.message}`;
  return [{ state: 'Due', reason: finding.reason, message: later }];
}

/** What is served counts for more than `stored`, the finding without it. Never empty. */
export function liveFindings(
  observation: Observation,
  stored: Finding,
  judge: Judge,
): { findings: Finding[]; isSeen: boolean; unseen: string[] } {
  const { server, secret, answers } = observation;
  const served = answers.flatMap(({ callers, sightings }) =>
    byChain(sightings).map(({ chain, who }): Finding => {
      const sight = { kind: 'seen', chain, where: `served by ${listOf(who)}` } as const;
      const finding = judge({ server: { ...server, callers }, sight });
      if (!secret || same(chain[0], secret.chain[0])) return finding;
      return {
        ...finding,
        reason: finding.state === 'Broken' ? 'BadCertificateServed' : finding.reason,
        message: `${finding.message} It is not the one in the Secret ${secret.id}.`,
      };
    }),
  );
  const sightings = answers.flatMap((each) => each.sightings);
  const isWhole = served.length > 0 && sightings.every(({ kind }) => kind === 'chain');
  const isFailing = served.some(({ state }) => state === 'Broken');
  const isElsewhere = sightings.some((each) => each.kind === 'nobody' && each.elsewhere);
  return {
    findings: [
      ...served,
      ...(isWhole && isFailing ? [] : ofSecret(observation, stored, isWhole)),
      ...sightings.flatMap(missed),
    ],
    isSeen: served.length > 0,
    unseen: isElsewhere ? ['what it serves: its Service selects no pods to port-forward to'] : [],
  };
}
