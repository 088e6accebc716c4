// From all that was read of a server to its result. The worst finding decides.

import { STATES, type Status } from '../../../job/result.js';
import { same } from '../../../pki/bundle.js';
import { isInDate } from '../../../pki/certificate.js';
import { timestamp } from '../../../util/time.js';
import type { FoundCaller } from '../../../servers/caller.js';
import { whyServed } from '../../sources/discovered/decision.js';
import { type Expiring, judgeServer, type Question } from '../../../servers/verdict.js';
import { type Finding, liveFindings, outages, reportedEnd, unfilled } from './findings.js';
import { allCallers, type Observation } from './observation.js';
import { ownerOf } from '../../../servers/owner.js';
import { renewalOf } from '../../../servers/renewal.js';
import type { Expiry, Findings, Impact, OwnerKind, Renewal } from './result.js';

export interface Setting {
  /** The cluster's. */
  readonly now: number;
  readonly within: number;
  /** The owners of which the cluster shows no installation. */
  readonly absent: ReadonlySet<OwnerKind>;
  /** Whether every kind of caller could be listed. */
  readonly isComplete: boolean;
}

const UNDATED: Renewal = { status: 'unknown', inferred: false, evidence: 'no expiry was seen' };
const INCOMPLETE: Finding = {
  state: 'Skipped',
  reason: 'DiscoveryIncomplete',
  message: 'No fault shows, but it may have callers that could not be listed.',
};

function expiryOf({ role, certificate }: Expiring): Expiry {
  const { notBefore, notAfter, fingerprint } = certificate;
  return { role, notBefore, notAfter, fingerprint };
}

function soonest(all: readonly (Expiry | undefined)[]): Expiry | undefined {
  return all.filter((each) => each !== undefined).sort((a, b) => a.notAfter - b.notAfter)[0];
}

export function judgeObserved(
  observation: Observation,
  setting: Setting,
): Status & { server: Findings } {
  const { server, sight, secret } = observation;
  const { now, within, absent } = setting;
  const owner = ownerOf(observation);
  const renewal = (expiry: Expiry): Renewal =>
    renewalOf({ observation, owner, expiry, now, absent });
  const isDue = (expiry: Expiry): boolean =>
    expiry.notAfter <= now + within && renewal(expiry).status !== 'automatic';
  function judge(about: Pick<Question, 'server' | 'sight'>): Finding {
    const verdict = judgeServer({ ...about, now, isDue: (each) => isDue(expiryOf(each)) });
    const { first, due } = verdict;
    return { ...verdict, first: first && expiryOf(first), due: due && expiryOf(due) };
  }

  const live = liveFindings(observation, judge({ server, sight }), judge);
  const seen = live.isSeen ? 'live' : sight.kind === 'seen' ? 'secret' : 'nowhere';
  const findings = [
    ...live.findings,
    ...(seen === 'nowhere' ? reportedEnd(observation, now, isDue) : []),
    ...outages(observation),
    ...unfilled(observation),
  ];
  if (!setting.isComplete && findings.every(({ state }) => state === 'Healthy'))
    findings.push(INCOMPLETE);

  const rank = ({ state }: Finding): number => STATES.indexOf(state);
  const worst = findings.reduce((a, b) => (rank(b) < rank(a) ? b : a));
  const told = findings
    .filter((each) => rank(each) <= Math.max(rank(worst), STATES.indexOf('Due')))
    .sort((a, b) => rank(a) - rank(b));
  const first = soonest(findings.map((each) => each.first));
  const pressing = soonest(findings.map((each) => each.due)) ?? first;
  const failing = new Set(findings.flatMap((each) => each.failing ?? []));
  return {
    state: worst.state,
    reason: worst.reason,
    message: [...new Set(told.map(({ message }) => message))].filter(Boolean).join('\n'),
    server: {
      now,
      first,
      secret: secret && {
        name: secret.id,
        inferred:
          !isServed(observation) &&
          (secret.facts.mount !== 'required' || secret.facts.content !== 'named'),
        evidence: isServed(observation) ? 'Its certificate is served' : whyServed(secret.facts),
      },
      owner,
      renewal: pressing ? renewal(pressing) : UNDATED,
      callers: allCallers(server).map((caller) =>
        impactOf(caller, observation, failing.has(caller)),
      ),
      seen,
      unseen: [
        ...(seen === 'nowhere' ? blindSpots(observation, setting, first) : []),
        ...live.unseen,
        ...observation.unseen,
      ],
    },
  };
}

function isServed({ secret, answers }: Observation): boolean {
  return answers
    .flatMap(({ sightings }) => sightings)
    .some((each) => each.kind === 'chain' && same(each.chain[0], secret?.chain[0]));
}

/** Of several CAs only the last one's end is certain, but the leaf may be from an earlier one. */
function blindSpots(
  { server, sight }: Observation,
  { now, within }: Setting,
  first: Expiry | undefined,
): string[] {
  if (!('why' in sight) || server.callers.length === 0) return [];
  const horizon = Math.min(now + within, first?.notAfter ?? Infinity);
  const early = server.callers
    .flatMap(({ trust }) => trust)
    .find((ca) => isInDate(ca, now) && ca.notAfter < horizon);
  return [
    `its certificate: ${sight.why}`,
    ...(early ? [`whether it is from a CA that expires at ${timestamp(early.notAfter)}`] : []),
  ];
}

function impactOf(caller: FoundCaller, { details }: Observation, failing: boolean): Impact {
  const { target, object, field, source } = caller;
  const { kind, name } = source;
  const webhook = details.get(object)?.webhooks?.find((each) => each.name === field.webhook);
  const hasNoPolicy = kind === 'CustomResourceDefinition' || kind === 'APIService';
  const { failsClosed = hasNoPolicy || undefined, rules = [], isNarrowed = false } = webhook ?? {};
  return { target, kind, name, failing, failsClosed, rules, narrowed: isNarrowed };
}
