// The one check between the planner and the cluster: no write turns a working caller into a failing
// one. It knows nothing of why a step was chosen. A CA that was retired protects no caller, and a
// leaf that has expired has none that works, so neither holds anything back.

import type { Finding, Hold } from '../../job/reasons.js';
import { toDo } from '../../job/remedy.js';
import { type Bundle, effective, without } from '../../pki/bundle.js';
import { isExpired } from '../../pki/certificate.js';
import { allowsServerAuth, wouldChainTo } from '../../pki/chain.js';
import { covers, type Names } from '../../pki/names.js';
import { whyNotWritable } from '../../pki/writable.js';
import { type Caller, namesOf } from '../../servers/caller.js';
import { listOf } from '../../util/words.js';
import type { Case } from '../restart/case.js';
import { type Harm, harmOfRestart, type Restart } from '../restart/guard.js';
import { nameRemedy, trustRemedy } from './checks/remedies.js';
import { accepts, dialling, servedChain, works } from './facts/callers.js';
import { damageToPairs, keepBefore } from './facts/keys.js';
import { leafTemplate } from './facts/templates.js';
import { rotate, type Situation } from './situation.js';
import type { BundleUpdate, Step } from './step.js';

/** The leaf that a step writes, or sets out to get. */
interface NextLeaf {
  readonly names: Names;
  readonly extendedKeyUsages: readonly string[];
  isTrustedBy(caller: Caller): boolean;
}

function nextLeaf(situation: Situation, step: Step): NextLeaf | undefined {
  switch (step.kind) {
    case 'issue': {
      const { names, extendedKeyUsages } = step.template;
      const draft = { names, ca: step.ca.certificate, intermediates: step.intermediates };
      return {
        names,
        extendedKeyUsages,
        isTrustedBy: ({ bundle }) => wouldChainTo(draft, effective(bundle), situation.now),
      };
    }
    case 'deliver':
      return {
        names: step.chain[0].names,
        extendedKeyUsages: step.chain[0].extendedKeyUsages,
        isTrustedBy: ({ host, bundle }) => accepts(situation, step.chain, host, effective(bundle)),
      };
    // Its CA has yet to reach anyone. Its names and usages are known, and no wait would mend those.
    case 'stage':
    case 'order':
      return { ...leafTemplate(situation, undefined), isTrustedBy: () => true };
    default:
      return undefined;
  }
}

function harmOfLeaf(situation: Situation, next: NextLeaf): Finding<Hold> | undefined {
  const { callers, snapshot, leaf } = situation;
  const working = callers.filter((caller) => works(situation, caller));

  const reaching = dialling(situation).filter((caller) => working.includes(caller));
  if (reaching.length > 0 && !allowsServerAuth(next)) {
    return {
      reason: 'CallerWouldFail',
      message: `${namesOf(reaching)} would fail, since the new certificate would not be for a server. Add server auth to its usages`,
    };
  }
  const unnamed = reaching.filter(({ host }) => !covers(next.names, host));
  if (unnamed.length > 0) {
    return {
      reason: 'CallerWouldFail',
      message: `${namesOf(unnamed)} would fail, since the new certificate would not cover ${listOf(unnamed.map(({ host }) => host))}. ${nameRemedy(situation, unnamed)}`,
    };
  }
  const { dns = [], ip = [] } = (leaf.works ? leaf.certificate?.names : undefined) ?? {};
  const lost = [...dns, ...ip].filter((name) => !covers(next.names, name));
  if (lost.length > 0 && snapshot.blindSpots.length > 0) {
    return {
      reason: 'DiscoveryIncomplete',
      message: `the new certificate would not cover ${listOf(lost)}, and not every caller could be seen: ${snapshot.blindSpots.join('; ')}`,
    };
  }
  return distrust(
    situation,
    working.filter((caller) => !next.isTrustedBy(caller)),
  );
}

/** For working callers that lack the CA of the next leaf. */
export function distrust(
  situation: Situation,
  callers: readonly Caller[],
): Finding<Hold> | undefined {
  if (callers.length === 0) return undefined;
  const unlisted = callers.filter((caller) => situation.snapshot.unlisted.includes(caller));
  const cause = 'would fail, since its caBundle lacks the new CA';
  return unlisted.length > 0
    ? {
        reason: 'UnlistedTarget',
        message: `${namesOf(unlisted)} ${cause}. ${trustRemedy(situation, unlisted)}`,
      }
    : {
        reason: 'CallerWouldFail',
        message: `${namesOf(callers)} ${cause}. See that certrotor can write there, and that nothing undoes it`,
      };
}

function harmOfBundles(
  situation: Situation,
  updates: readonly { caller: Caller; bundle: Bundle }[],
): Finding<Hold> | undefined {
  const chain = servedChain(situation);
  const stranded = updates
    .filter(
      ({ caller, bundle }) =>
        chain && works(situation, caller) && !accepts(situation, chain, caller.host, bundle),
    )
    .map(({ caller }) => caller);
  if (stranded.length === 0) return undefined;
  return {
    reason: 'CallerWouldFail',
    message: `${namesOf(stranded)} would fail, since its caBundle would lose the CA by which it verifies the certificate. ${toDo('give the Secret a certificate from a CA that certrotor keeps', rotate(situation))}`,
  };
}

/** Why this step must not be taken, if it must not. */
function harmOf(situation: Situation, step: Step): Finding<Hold> | undefined {
  if (step.kind === 'targets') return harmOfBundles(situation, step.updates);
  const leaf = 'template' in step ? leafTemplate(situation, undefined) : undefined;
  const refusal = leaf && whyNotWritable({ leaf, cas: [] });
  if (refusal) return { reason: 'CallerWouldFail', message: refusal };
  const next = nextLeaf(situation, step);
  return (
    (next && harmOfLeaf(situation, next)) ??
    ('data' in step ? damageToPairs(situation, step) : undefined)
  );
}

/** Only this file can make one, and nothing writes a leaf or a caBundle, or restarts a pod, without one. */
class Approval<T> {
  readonly #step: T;
  constructor(step: T) {
    this.#step = step;
  }
  get step(): T {
    return this.#step;
  }
}

export type Approved<T> = Approval<T>;

/** The step, or the one that must come before it, or why it must not be taken. */
export function approve(situation: Situation, step: Step): Approved<Step> | Finding<Hold> {
  return harmOf(situation, step) ?? new Approval(keepBefore(situation, step) ?? step);
}

/** A write to caBundles whose server has a certificate that is not ours, and could be from any of their CAs. */
export interface Addition {
  readonly updates: readonly BundleUpdate[];
}

/** It leaves out each update that would take away a CA that has not expired. */
export function approveAddition(updates: readonly BundleUpdate[], now: number): Approved<Addition> {
  const isHarmless = ({ caller, bundle }: BundleUpdate): boolean =>
    without(effective(caller.bundle), bundle).every((ca) => isExpired(ca, now));
  return new Approval({ updates: updates.filter(isHarmless) });
}

export function approveRestart(given: Case, restart: Restart): Approved<Restart> | Harm {
  return harmOfRestart(given, restart) ?? new Approval(restart);
}
