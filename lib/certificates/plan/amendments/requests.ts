// `rotate` only leaves a request in the record, so that any later run can finish it.

import { renewingOwner } from '../facts/ownership.js';
import { withFormerKeys } from '../../record/record.js';
import type { Amendment, Situation } from '../situation.js';
import { setAside } from '../follow.js';

const REMEMBERED_IDS = 50;

function current({ record, leaf }: Situation, scope: 'leaf' | 'ca'): string | undefined {
  return (scope === 'ca' ? record.signer?.certificate : leaf.certificate)?.fingerprint;
}

export function closeRequest(situation: Situation): Amendment | undefined {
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

export function openRequest(situation: Situation): Amendment | undefined {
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
