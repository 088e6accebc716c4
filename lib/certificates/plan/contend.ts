// Two configurations that want different things of one Secret would each replace the other's work
// for ever. The record lists the settings that it was written under, so that the second to come
// back can see this and stop.

import { same } from '../../pki/bundle.js';
import { DAY, HOUR } from '../../util/time.js';
import { digest } from '../../util/values.js';
import { isDue, type Need, needForCa, needForLeaf } from './facts/needs.js';
import { isUrgent } from './facts/urgency.js';
import { isOwnWork, type RotationRecord } from '../record/record.js';
import type { Amendment, Situation } from './situation.js';
import { requiredNames } from '../spec.js';

const REMEMBERED = { changes: 8, for: 30 * DAY };
/** A rival comes back with its next run. A person who changes their mind mostly takes longer. */
const PROMPTLY = DAY + 2 * HOUR;
const BY_SETTINGS: readonly Need['reason'][] = [
  'AlgorithmChanged',
  'ConstraintsChanged',
  'IssuerChanged',
  'NameMissing',
  'UsageMissing',
];

function digestOf({ spec, issuer }: Situation): string {
  const { algorithm, usages, duration, renewBefore, ca } = spec;
  const lifetimes = [duration, renewBefore, ca.duration, ca.renewBefore];
  const names = [requiredNames(spec).sort(), ca.nameConstraints ?? false];
  return digest(JSON.stringify([issuer?.id, lifetimes, names, algorithm, usages])).slice(0, 16);
}

function recent(
  record: RotationRecord | undefined,
  now: number,
): NonNullable<RotationRecord['settings']> {
  return (record?.settings ?? []).filter(({ at }) => at > now - REMEMBERED.for);
}

export function noteSettings(situation: Situation): Amendment | undefined {
  const { record, snapshot, intent, issuer, now } = situation;
  if (issuer?.problem) return undefined;
  const own = digestOf(situation);
  // Whoever asks for a rotation has settled the matter.
  const asked =
    intent?.kind === 'rotate' && !snapshot.record?.requestIds.includes(intent.requestId);
  const before = asked ? [] : recent(record, now);
  if (before.at(-1)?.digest === own) return undefined;
  const settings = [...before, { digest: own, at: now }].slice(-REMEMBERED.changes);
  return { record: { ...record, settings } };
}

/** What this run would undo of another configuration's work, when that has gone back and forth. */
export function disagreement(situation: Situation): string | undefined {
  const { snapshot, record, leaf, spec, now } = situation;
  // Every run reads the same request, and a rollback is no rival.
  if (spec.request) return undefined;
  const turns = recent(snapshot.record, now);
  const own = digestOf(situation);
  const wentBack = turns.some(
    ({ digest, at }, index) =>
      at - (turns[index - 1]?.at ?? at) < PROMPTLY &&
      turns.slice(0, index).some((turn) => turn.digest === digest),
  );
  if (!wentBack || !turns.some((turn) => turn.digest === own) || turns.at(-1)?.digest === own)
    return undefined;
  const { certificate } = leaf;
  if (!certificate || isUrgent(situation)) return undefined;

  const { staged, order } = snapshot.record ?? {};
  const kept = [record.staged, record.signer].some((ca) =>
    same(ca?.certificate, staged?.certificate),
  );
  if ((staged && !kept) || (order && !record.order && !same(order.chain?.[0], certificate)))
    return 'a rotation is under way that these settings would give up';
  const need = needForCa(situation) ?? needForLeaf(situation);
  return need &&
    BY_SETTINGS.includes(need.reason) &&
    isOwnWork(record, certificate) &&
    !isDue(situation, certificate, 'leaf')
    ? need.message
    : undefined;
}
