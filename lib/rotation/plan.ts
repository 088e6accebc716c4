// The whole rotation rule, from the top. `decide` brings the record up to date (amendments.ts) and
// picks the first step below that has something to do. The executor takes that one step, reads the
// cluster again and asks again, so every run, and every retry of one, goes the same way.

import { amend } from './amendments.js';
import { findConflict, isReverted } from './conflict.js';
import { reissue, renew, stage, switchCa } from './issue-steps.js';
import { obstacle } from './needs.js';
import type { Finding, StepReason } from './reasons.js';
import { type Inputs, type Situation, survey } from './situation.js';
import type { Step } from './step.js';
import { repair, syncCaEntry, syncTargets } from './trust-steps.js';
import { judge, type Verdict } from './verdict.js';

export interface Decision {
  /** Undefined when there is nothing to do now. */
  readonly step: Step | undefined;
  /** How things stand before that step. */
  readonly verdict: Verdict;
}

export function decide(inputs: Inputs): Decision {
  const { situation, notes } = amend(survey(inputs));
  return { step: nextStep(situation, notes), verdict: judge(situation) };
}

function nextStep(situation: Situation, notes: readonly Finding<StepReason>[]): Step | undefined {
  const { policy, snapshot, journal } = situation;
  if (policy.mode === 'monitor' || snapshot.secret?.paused) return undefined;

  const blocked = obstacle(situation);
  const repairing = paced(situation, repair(situation));
  if (repairing || blocked?.reason === 'IncompatibleSettings') return repairing;

  return (
    saveRecord(situation, notes) ??
    paced(situation, blocked ? syncTargets(situation) : rotate(situation)) ??
    saveRecord(
      situation,
      journal.unrecorded.length > 0
        ? [{ reason: 'RecordUpdated', message: "note this run's writes" }]
        : [],
    )
  );
}

/** Trust goes to the record, the Secret's CA entry and the targets. Only then may the leaf move. */
function rotate(situation: Situation): Step | undefined {
  return (
    reissue(situation) ??
    stage(situation) ??
    syncCaEntry(situation) ??
    syncTargets(situation) ??
    switchCa(situation) ??
    renew(situation)
  );
}

function saveRecord(
  { record }: Situation,
  notes: readonly Finding<StepReason>[],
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

/** Bounds our side of a write war, within a run and across runs. */
function paced({ record, journal, now }: Situation, step: Step | undefined): Step | undefined {
  if (!step || !('write' in step)) return step;
  const tooSoon = now < (findConflict(record.writes, now)?.notBefore ?? 0);
  return tooSoon || isReverted(step.write, journal.writes) ? undefined : step;
}
