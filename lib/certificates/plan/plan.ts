// The whole rotation rule, from the top. `decide` brings the record up to date (amendments/) and
// picks the first step below that has something to do and breaks no caller (guard.ts). The executor
// takes that one step, reads the cluster again and asks again, so every run, and every retry of one,
// goes the same way.

import type { ActionReason, Finding, Hold, Obstacle } from '../../job/reasons.js';
import { amend } from './amendments/amend.js';
import { disagreement } from './contend.js';
import { keepBefore } from './amendments/replaced-keys.js';
import { findConflict, isReverted } from './facts/conflict.js';
import { obstacle } from './facts/needs.js';
import { renewingOwner } from './facts/ownership.js';
import { deferred } from './facts/urgency.js';
import { harmOf } from './guard.js';
import { type Inputs, type Situation, survey } from './situation.js';
import type { Step } from './step.js';
import { repairCaEntry, syncCaEntry } from './steps/ca-entry.js';
import { reissue, renew, stage, switchCa } from './rotate.js';
import { deliver, deliverInOutage, placeOrder, requestSignature, stageAnchor } from './order.js';
import { restart } from './reload.js';
import { repair, syncTargets } from './trust.js';
import { isWritable, judge, type Verdict } from './checks/verdict.js';

export interface Decision {
  /** Undefined when there is nothing to do now. */
  readonly step: Step | undefined;
  /** How things stand before that step. */
  readonly verdict: Verdict;
}

type Rule = (situation: Situation, notes: readonly Finding<ActionReason>[]) => Step | undefined;

const REPAIRS: readonly Rule[] = [repairCaEntry, repair];

/** Trust goes to the record, the Secret's CA entry and the targets. Only then may the leaf move. */
const RULES: readonly Rule[] = [
  ...REPAIRS,
  saveRecord,
  reissue,
  stage,
  syncCaEntry,
  syncTargets,
  switchCa,
  renew,
  restart,
  saveWrites,
];

/** The same order under an outside issuer. */
const RULES_WITH_ISSUER: readonly Rule[] = [
  ...REPAIRS,
  saveRecord,
  placeOrder,
  requestSignature,
  stageAnchor,
  syncCaEntry,
  syncTargets,
  deliver,
  restart,
  saveWrites,
];

const STARTS: readonly Rule[] = [reissue, stage, renew, placeOrder];

const RULES_WITHOUT_SIGNING: readonly Rule[] = [
  ...REPAIRS,
  saveRecord,
  syncCaEntry,
  syncTargets,
  deliverInOutage,
  restart,
  saveWrites,
];

/** What is left to do when the Secret cannot be renewed. */
const RULES_DESPITE: Readonly<Record<Obstacle, readonly Rule[]>> = {
  SecretImmutable: [repair, saveRecord, syncTargets, saveWrites],
  IncompatibleSettings: REPAIRS,
  IssuerUnavailable: RULES_WITHOUT_SIGNING,
  BadCertificateIssued: RULES_WITHOUT_SIGNING,
};

/** Beside an owner that renews the leaf, no CA is added or removed either. */
const RULES_BESIDE_OWNER: readonly Rule[] = [...REPAIRS, saveRecord, restart, saveWrites];

export function decide(inputs: Inputs): Decision {
  const { situation, notes } = amend(survey(inputs));
  let held: Finding<Hold> | undefined;
  for (const rule of rulesFor(situation)) {
    const step = rule(situation, notes);
    if (!step || isTooMuch(situation, step)) continue;
    const harm = harmOf(situation, step);
    if (!harm)
      return { step: keepBefore(situation, step) ?? step, verdict: judge({ ...situation, held }) };
    held ??= harm;
  }
  return { step: undefined, verdict: judge({ ...situation, held }) };
}

function rulesFor(situation: Situation): readonly Rule[] {
  if (!isWritable(situation)) return [];
  const found = obstacle(situation);
  if (found) return RULES_DESPITE[found.reason];
  if (renewingOwner(situation)) return RULES_BESIDE_OWNER;
  if (disagreement(situation)) return REPAIRS;
  const rules = situation.spec.issuer ? RULES_WITH_ISSUER : RULES;
  return deferred(situation) ? rules.filter((rule) => !STARTS.includes(rule)) : rules;
}

function saveRecord(
  { record }: Situation,
  notes: readonly Finding<ActionReason>[],
): Step | undefined {
  if (notes.length === 0) return undefined;
  const reason = notes.find((note) => note.reason !== 'RecordUpdated')?.reason ?? 'RecordUpdated';
  return {
    kind: 'record',
    reason,
    message: notes.map(({ message }) => message).join('; '),
    record,
  };
}

function saveWrites({ record, journal }: Situation): Step | undefined {
  if (journal.unrecorded.length === 0) return undefined;
  return { kind: 'record', reason: 'RecordUpdated', message: "note this run's writes", record };
}

/** Bounds our side of a write war, within a run and across runs. */
function isTooMuch({ record, journal, now }: Situation, step: Step): boolean {
  if (!('write' in step)) return false;
  return (
    now < (findConflict(record.writes, now)?.notBefore ?? 0) ||
    isReverted(step.write, journal.writes)
  );
}
