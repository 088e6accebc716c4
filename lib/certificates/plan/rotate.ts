// The steps that make a CA or a leaf.

import type { ActionReason, Finding } from '../../job/reasons.js';
import { type Bundle, same, union } from '../../pki/bundle.js';
import { type Certificate, shortId } from '../../pki/certificate.js';
import { isSelfSigned, lineageOf } from '../../pki/chain.js';
import type { KeyPair } from '../../pki/spec.js';
import { timestamp } from '../../util/time.js';
import { digest } from '../../util/values.js';
import { hold, maySwitch, switchAt } from './amendments/staging.js';
import { markOf } from './facts/marks.js';
import {
  isAsConfigured,
  isDue,
  needForCa,
  needForLeaf,
  renewer,
  signingPair,
} from './facts/needs.js';
import { entriesOfPair } from './facts/pairs.js';
import { caTemplate, leafTemplate } from './facts/templates.js';
import { isFutile } from './facts/urgency.js';
import {
  type Authority,
  type RotationRecord,
  trust,
  type Write,
  writtenBy,
} from '../record/record.js';
import { secretObject, type Situation } from './situation.js';
import type { Step } from './step.js';
import { caData } from './steps/ca-entry.js';

/** The record, with `ca` needed until a leaf that is about to be written has expired. */
export function reserved(record: RotationRecord, ca: Certificate, until: number): RotationRecord {
  const extend = <A extends Authority>(authority: A | undefined): A | undefined =>
    authority && same(authority.certificate, ca)
      ? { ...authority, neededUntil: Math.max(authority.neededUntil, until) }
      : authority;
  return { ...record, signer: extend(record.signer), staged: extend(record.staged) };
}

export function leafWrite({ record, snapshot, leaf, spec, now }: Situation): Write {
  const found = digest(`leaf ${leaf.certificate?.fingerprint ?? ''}`);
  const undone = record.leaf !== undefined && !same(record.leaf, leaf.certificate);
  return {
    at: now,
    object: secretObject(spec),
    ...writtenBy(snapshot.secret?.writer),
    found,
    undone,
  };
}

/** Callers may trust only the root above a CA, so a leaf is served with all that lies between. */
function intermediatesFrom({ contents, record, inSight, now }: Situation, ca: Certificate): Bundle {
  const pool = union(contents.chain.slice(1), trust(record), inSight);
  return lineageOf(ca, pool, now).filter((each) => !isSelfSigned(each));
}

function issue(
  situation: Situation,
  ca: KeyPair,
  { reason, message }: Finding<ActionReason>,
): Step {
  const template = leafTemplate(situation, ca.certificate);
  return {
    kind: 'issue',
    reason,
    message: `issue a certificate from CA ${shortId(ca.certificate)}, valid until ${timestamp(template.notAfter)}: ${message}`,
    record: reserved(situation.record, ca.certificate, template.notAfter),
    ca,
    template,
    entries: entriesOfPair(situation),
    intermediates: intermediatesFrom(situation, ca.certificate),
    layout: situation.contents.layout,
    mark: markOf(situation.record),
    data: caData(situation, ca),
    write: leafWrite(situation),
  };
}

/** A faulty leaf is replaced at once, if the CA that the targets already trust can sign. */
export function reissue(situation: Situation): Step | undefined {
  const { fault } = situation.leaf;
  const ca = fault && renewer(situation, fault);
  return ca && issue(situation, ca, { reason: 'LeafIssued', message: fault.message });
}

export function stage(situation: Situation): Step | undefined {
  const { record } = situation;
  const need = record.staged ? undefined : needForCa(situation);
  if (!need) return undefined;
  // Against a writer that keeps bringing its own pair back, a new CA each time would pile up.
  const spare = record.requested
    ? undefined
    : record.earlier.find(
        (ca) =>
          signingPair(situation, ca) &&
          isAsConfigured(situation, ca.certificate) &&
          !isDue(situation, ca.certificate, 'ca'),
      );
  if (!spare) {
    return {
      kind: 'stage',
      reason: 'CAStaged',
      message: `stage a new CA: ${need.message}`,
      record,
      template: caTemplate(situation),
    };
  }
  return {
    kind: 'record',
    reason: 'CAStaged',
    message: `stage CA ${shortId(spare.certificate)} again: ${need.message}`,
    record: {
      ...record,
      staged: { ...spare, stagedAt: situation.now },
      earlier: record.earlier.filter((ca) => ca !== spare),
    },
  };
}

export function switchCa(situation: Situation): Step | undefined {
  const { staged } = situation.record;
  const ca = staged && maySwitch(situation, staged) ? signingPair(situation, staged) : undefined;
  return (
    ca &&
    issue(situation, ca, {
      reason: 'CASwitched',
      message: needForCa(situation)?.message ?? 'the new CA is trusted',
    })
  );
}

/** Renews a valid leaf under its present CA, unless a switch will replace it in good time. */
export function renew(situation: Situation): Step | undefined {
  const { record, leaf, spec } = situation;
  const need = needForLeaf(situation);
  const ca = need && renewer(situation, need);
  if (!ca || isFutile(situation)) return undefined;
  const inPodsBy = (switchAt(situation) ?? Infinity) + 2 * spec.propagationDelay;
  if (
    record.staged &&
    !hold(situation, record.staged) &&
    inPodsBy < (leaf.certificate?.notAfter ?? 0)
  )
    return undefined;
  return issue(situation, ca, { reason: 'LeafIssued', message: need.message });
}
