import type { Certificate } from '../pki/certificate.js';
import { expiryOf } from '../pki/chain.js';
import { isOurs, issuedAt } from '../pki/spec.js';
import { timestamp } from '../util/time.js';
import { CHECKS, distrusted } from './checks.js';
import type { Judgement } from './judgement.js';
import { needForCa } from './needs.js';
import { nextEviction } from './retirement.js';
import { secretObject, type Situation } from './situation.js';
import { switchAt } from './staging.js';

export interface Verdict extends Judgement {
  readonly notBefore?: number | undefined;
  /** The earliest expiry on the way from the leaf to its CA. */
  readonly notAfter?: number | undefined;
  /** When we last staged a CA or issued a leaf. */
  readonly rotatedAt?: number | undefined;
  /** The step of a CA rotation that comes next. */
  readonly step?: 'Stage' | 'Switch' | 'Retire' | undefined;
  /** The leaf is valid, and every target verifies it. */
  readonly ready: boolean;
  readonly leaf: Certificate | undefined;
  /** Neither monitored nor paused. */
  readonly writable: boolean;
}

function healthy(situation: Situation): Judgement {
  const count = situation.snapshot.targets.length;
  const resumeAt = situation.policy.mode === 'manage' ? nextEviction(situation) : undefined;
  if (situation.owner) {
    return {
      state: 'Healthy',
      reason: 'ManagedElsewhere',
      message: `Valid, and left to ${situation.owner}. Set takeOver: true once that is switched off.`,
    };
  }
  if (count === 0)
    return {
      state: 'Healthy',
      reason: 'NoTargets',
      message: 'The certificate is valid, but nothing points at its service.',
      resumeAt,
    };
  const eviction =
    resumeAt === undefined ? '' : ` An unknown CA is removed after ${timestamp(resumeAt)}.`;
  return {
    state: 'Healthy',
    reason: 'Valid',
    message: `Trusted by ${count === 1 ? 'its target' : `all ${count} targets`}.${eviction}`,
    resumeAt,
  };
}

function pendingStep(situation: Situation): Verdict['step'] {
  const { record, policy } = situation;
  if (policy.mode === 'monitor') return undefined;
  if (record.staged) return switchAt(situation) === undefined ? 'Stage' : 'Switch';
  if (needForCa(situation)) return 'Stage';
  return record.earlier.length > 0 ? 'Retire' : undefined;
}

export function judge(situation: Situation): Verdict {
  const { leaf, record, snapshot, policy } = situation;
  const made = [record.staged?.certificate, leaf.certificate].find((each) => each && isOurs(each));
  let found: Judgement | undefined;
  for (const check of CHECKS) found ??= check(situation);
  found ??= healthy(situation);
  if (snapshot.secret?.paused) {
    const message = `Remove the annotation certrotor/paused from ${secretObject(policy)} to resume. As it stands: ${found.state} (${found.reason}).`;
    found = { state: 'Skipped', reason: 'Paused', message };
  }
  return {
    ...found,
    message: [found.message, ...snapshot.passedOver.map((note) => `Passed over: ${note}.`)].join(
      '\n',
    ),
    step: pendingStep(situation),
    ready: !leaf.fault && snapshot.sawEveryTarget && !distrusted(situation),
    leaf: leaf.certificate,
    writable: policy.mode === 'manage' && !snapshot.secret?.paused,
    rotatedAt: made && issuedAt(made),
    notBefore: leaf.certificate && issuedAt(leaf.certificate),
    notAfter: leaf.path ? expiryOf(leaf.path) : leaf.certificate?.notAfter,
  };
}
