// The whole rotation rule, from the top. `decide` brings the record up to date with the cluster and
// the clock, and then picks the first rule that has something to do, is allowed to, and breaks no
// caller. The executor takes that one step, reads the cluster again and asks again, so every run,
// and every retry of one, goes the same way.
import type { ActionReason, Finding, Hold } from '../../job/reasons.js';
import { holds } from '../../pki/bundle.js';
import { isExpired } from '../../pki/certificate.js';
import { type Authority, trust } from '../record/record.js';
import { adopt } from './adopt.js';
import { isWritable, judgeCertificate, type Verdict } from './checks/verdict.js';
import { contend, isTooMuch, type Power, powersLeft } from './contend.js';
import { expire } from './expire.js';
import { isInsistedOn } from './facts/bundles.js';
import { works } from './facts/callers.js';
import { LONG_AGO } from './facts/unknown-cas.js';
import { follow } from './follow.js';
import { approve, type Approved } from './guard.js';
import { deliver, deliverInOutage, placeOrder, requestSignature, stageAnchor } from './order.js';
import { reload } from './reload.js';
import { reissue, renew, rotate, stage, switchCa } from './rotate.js';
import { type Inputs, type Situation, survey } from './situation.js';
import { isRepair, type Step } from './step.js';
import { repair, repairCaEntry, syncCaEntry, syncTargets } from './trust.js';

/** Six ideas, each in the file of its name. Each sees the record as those before it left it. */
const IDEAS = [contend, adopt, follow, reload, rotate, expire].flat();

type Notes = readonly Finding<ActionReason>[];

interface RotationRule {
  readonly step: (situation: Situation, notes: Notes) => Step | undefined;
  readonly needs: readonly Power[];
  /** Omitted: with either. */
  readonly with?: 'ownCa' | 'issuer';
}

/** Trust goes to the record, the Secret's CA entry and the targets. Only then may the leaf move. */
const RULES: readonly RotationRule[] = [
  { step: repairCaEntry, needs: ['repair'] },
  { step: repair, needs: ['repair'] },
  { step: saveRecord, needs: ['record'] },

  { step: reissue, needs: ['leaf', 'start'], with: 'ownCa' },
  { step: stage, needs: ['leaf', 'ca', 'start'], with: 'ownCa' },
  { step: placeOrder, needs: ['leaf', 'issuer', 'start', 'replace'], with: 'issuer' },
  { step: requestSignature, needs: ['leaf', 'issuer'], with: 'issuer' },
  { step: stageAnchor, needs: ['leaf', 'issuer'], with: 'issuer' },

  { step: syncCaEntry, needs: ['trust'] },
  { step: syncTargets, needs: ['trust'] },

  { step: switchCa, needs: ['leaf', 'ca'], with: 'ownCa' },
  { step: renew, needs: ['leaf', 'start', 'replace'], with: 'ownCa' },
  { step: deliver, needs: ['leaf', 'issuer'], with: 'issuer' },
  { step: deliverInOutage, needs: ['leaf'], with: 'issuer' },

  { step: saveWrites, needs: ['record'] },
];

export interface Decision {
  /** Undefined when there is nothing to do now. */
  readonly approved: Approved<Step> | undefined;
  /** How things stand before that step. */
  readonly verdict: Verdict;
  /** What the pods serve may change it. Ask them, and decide again. */
  readonly asksPods: boolean;
}

export function decide(inputs: Inputs): Decision {
  const { situation, notes } = amend(survey(inputs));
  const powers = isWritable(situation) ? powersLeft(situation) : [];
  const signer = situation.spec.issuer ? 'issuer' : 'ownCa';
  let held: Finding<Hold> | undefined;
  const decision = (approved?: Approved<Step>): Decision => ({
    approved,
    verdict: judgeCertificate({ ...situation, held }),
    asksPods: restsOnPods(situation, approved?.step),
  });

  for (const rule of RULES) {
    if ((rule.with ?? signer) !== signer || !rule.needs.every((each) => powers.includes(each)))
      continue;
    const step = rule.step(situation, notes);
    if (!step || isTooMuch(situation, step)) continue;
    const review = approve(situation, step);
    if ('step' in review) return decision(review);
    held ??= review;
  }
  return decision();
}

/** Whatever takes trust away does, and so does giving up a repair. Any other repair waits for no pod. */
function restsOnPods(situation: Situation, step: Step | undefined): boolean {
  const { snapshot, record, now } = situation;
  const isNeeded =
    step && 'updates' in step && step.updates.some(({ caller }) => !works(situation, caller));
  if (step && 'write' in step && !isNeeded && isInsistedOn(situation, step.write)) return true;
  if (step && isRepair(step)) return false;
  const isDropped = ({ certificate }: Authority): boolean =>
    !isExpired(certificate, now) && !holds(trust(record), certificate);
  return (
    record.unknownCas.some(({ seenAt }) => seenAt !== LONG_AGO) ||
    (snapshot.record?.earlier ?? []).some(isDropped)
  );
}

/** In memory. A change with a note is worth a write of its own. */
function amend(found: Situation): { situation: Situation; notes: Notes } {
  let situation = found;
  const notes: Finding<ActionReason>[] = [];
  for (const idea of IDEAS) {
    const amendment = idea(situation);
    if (amendment) situation = { ...situation, record: amendment.record };
    if (amendment?.note) notes.push(amendment.note);
  }
  return { situation, notes };
}

function saveRecord({ record }: Situation, notes: Notes): Step | undefined {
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
