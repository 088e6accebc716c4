// Rotate: a leaf is renewed under its CA where that can be. Otherwise a new CA is staged, brought to
// every caller, and only then signs.

import type { ActionReason, Finding } from '../../job/reasons.js';
import { type Bundle, same, union } from '../../pki/bundle.js';
import { type Certificate, flawOf, shortId } from '../../pki/certificate.js';
import { isSelfSigned, lineageOf } from '../../pki/chain.js';
import type { KeyPair } from '../../pki/spec.js';
import { timestamp } from '../../util/time.js';
import { markOf } from '../record/mark.js';
import { trust, withFormerKeys } from '../record/record.js';
import { renewingOwner } from './contend.js';
import { orderedAnchor } from './facts/issuer.js';
import { entriesOfPair } from './facts/keys.js';
import {
  isAsConfigured,
  isDue,
  needForCa,
  needForLeaf,
  renewer,
  signingPair,
} from './facts/needs.js';
import { caTemplate, leafTemplate } from './facts/templates.js';
import { leafWrite, reserved, setAside } from './follow.js';
import { abandonOrder, closeOrder, collectOrder } from './order.js';
import type { Amender, Amendment, Situation } from './situation.js';
import { hold, maySwitch, switchAt, timePropagation } from './staging.js';
import type { Step } from './step.js';
import { caData } from './trust.js';

/** Callers may trust only the root above a CA, so a leaf is served with all that lies between. */
function intermediatesFrom({ contents, record, inSight, now }: Situation, ca: Certificate): Bundle {
  const pool = union(contents.chain.slice(1), trust(record), inSight);
  const servable = pool.filter((each) => !flawOf(each, 'unreadable', 'unservable', 'uncertain'));
  return lineageOf(ca, servable, now).filter((each) => !isSelfSigned(each));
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
  if (!ca) return undefined;
  const inPodsBy = (switchAt(situation) ?? Infinity) + 2 * spec.propagationDelay;
  if (
    record.staged &&
    !hold(situation, record.staged) &&
    inPodsBy < (leaf.certificate?.notAfter ?? 0)
  )
    return undefined;
  return issue(situation, ca, { reason: 'LeafIssued', message: need.message });
}

const REMEMBERED_IDS = 50;

function current({ record, leaf }: Situation, scope: 'leaf' | 'ca'): string | undefined {
  return (scope === 'ca' ? record.signer?.certificate : leaf.certificate)?.fingerprint;
}

function closeRequest(situation: Situation): Amendment | undefined {
  const { record } = situation;
  const { requested } = record;
  if (
    !requested ||
    (current(situation, requested.scope) ?? requested.replaces) === requested.replaces
  )
    return undefined;
  const earlier = record.earlier.map((ca) =>
    requested.scope === 'ca' ? { ...ca, key: undefined } : ca,
  );
  const replaced = earlier.filter(
    ({ certificate }) => certificate.fingerprint === requested.replaces,
  );
  return {
    record: { ...withFormerKeys(record, replaced), earlier, requested: undefined },
    note: { reason: 'RecordUpdated', message: 'the requested rotation is done' },
  };
}

/** `rotate` only leaves a request in the record, so that any later run can finish it. */
function openRequest(situation: Situation): Amendment | undefined {
  const { record, intent, now } = situation;
  if (intent?.kind !== 'rotate' || record.requestIds.includes(intent.requestId)) return undefined;
  if (renewingOwner(situation)) return undefined;
  const scope = situation.spec.issuer
    ? 'leaf'
    : record.requested?.scope === 'ca'
      ? 'ca'
      : intent.scope;
  // Whoever asks for a new CA may be doing so because the record leaked, staged key and all.
  const staged = intent.scope === 'ca' ? record.staged : undefined;
  return {
    record: {
      ...record,
      ...(staged && { staged: undefined, earlier: [...record.earlier, setAside(staged, now)] }),
      requested: { scope, replaces: current(situation, scope) ?? '' },
      requestIds: [...record.requestIds, intent.requestId].slice(-REMEMBERED_IDS),
    },
    note: {
      reason: 'RotationRequested',
      message: `request a new ${intent.scope === 'ca' ? 'CA' : 'certificate'}`,
    },
  };
}

/** A staged CA goes when it has lost its purpose, as when another tool has brought a fresh pair. */
function abandonStaged(situation: Situation): Amendment | undefined {
  const { record, now } = situation;
  const { staged } = record;
  if (!staged) return undefined;
  const fit = signingPair(situation, staged) && isAsConfigured(situation, staged.certificate);
  const wanted = situation.spec.issuer
    ? same(orderedAnchor(situation), staged.certificate)
    : fit && needForCa(situation);
  if (wanted || situation.issuer?.problem) return undefined;
  return {
    record: { ...record, staged: undefined, earlier: [...record.earlier, setAside(staged, now)] },
    note: {
      reason: 'RecordUpdated',
      message: `give up the staged CA ${shortId(staged.certificate)}`,
    },
  };
}

export const rotate: readonly Amender[] = [
  closeOrder,
  closeRequest,
  openRequest,
  abandonOrder,
  collectOrder,
  abandonStaged,
  timePropagation,
];
