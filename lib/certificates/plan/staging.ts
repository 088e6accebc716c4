// When the leaf may switch to the staged CA: once every caller has held it for `propagationDelay`.

import type { Finding, Hold } from '../../job/reasons.js';
import { effective, holds } from '../../pki/bundle.js';
import { isExpired, shortId } from '../../pki/certificate.js';
import type { Caller } from '../../servers/caller.js';
import { MINUTE } from '../../util/time.js';
import { digest } from '../../util/values.js';
import { stampOf } from '../record/mark.js';
import { type Authority, servingTrust } from '../record/record.js';
import { works } from './facts/callers.js';
import { findConflict } from './facts/conflict.js';
import { specMismatch } from './facts/exact-leaf.js';
import { cannotTell } from './facts/needs.js';
import { distrust } from './guard.js';
import type { Amendment, Situation } from './situation.js';

const SHOWN = 3;
const CLOCK_TOLERANCE = 5 * MINUTE;

function lacking(callers: readonly Caller[], { certificate }: Authority): Caller[] {
  return callers.filter(({ bundle }) => !holds(effective(bundle), certificate));
}

/** The unlisted callers that the switch would break. One that fails already holds nothing back. */
function stranded(situation: Situation, staged: Authority): Caller[] {
  return lacking(situation.snapshot.unlisted, staged).filter((caller) => works(situation, caller));
}

/** Whoever has asked for a self-signed leaf is waiting for it, and no caBundle has to get it first. */
function isAwaited(situation: Situation): boolean {
  const { issuer, spec, callers, snapshot, leaf, record } = situation;
  const isAlone = spec.purpose !== 'ca' && callers.length + snapshot.blindSpots.length === 0;
  return Boolean(
    issuer?.signsItself && isAlone && (leaf.fault ?? record.requested ?? specMismatch(situation)),
  );
}

/** With nothing to break, there is nothing to wait for. */
function nothingServedWorks(situation: Situation): boolean {
  const { callers, leaf, record, snapshot, now } = situation;
  if (callers.some((caller) => works(situation, caller))) return false;
  if (isAwaited(situation)) return true;
  if (leaf.certificate) return leaf.fails && !cannotTell(situation);
  if (record.leaf && isExpired(record.leaf, now)) return true;
  const looked = snapshot.sawEveryTarget || snapshot.targets.length > 0;
  return looked && servingTrust(record).length === 0;
}

/**
 * Runs the clock while every target holds the staged CA. The evidence changes with each write of
 * ours to a target, so a repair restarts the wait even if its run died before it could say so.
 */
export function timePropagation(situation: Situation): Amendment | undefined {
  const { record, snapshot, spec, journal, propagation, skew, now } = situation;
  const { staged } = record;
  if (!staged || nothingServedWorks(situation)) return undefined;
  const { held } = staged;
  const missing =
    [
      lacking(snapshot.targets, staged),
      stranded(situation, staged),
      propagation?.lacking ?? [],
    ].flat().length > 0;
  const drifted =
    missing || propagation?.drifted || journal.unrecorded.some(({ undone }) => undone);
  const everywhere = snapshot.sawEveryTarget && !missing;
  const stamps = snapshot.targets.map((target) => `${target.object} ${stampOf(spec, target)}`);
  const evidence = digest(stamps.sort().join());
  const untouched = evidence === held?.evidence;
  const stands =
    held && !drifted && (!everywhere || untouched) && held.since < now + CLOCK_TOLERANCE;
  if (stands || (!held && !everywhere)) return undefined;
  return {
    record: {
      ...record,
      staged: {
        ...staged,
        held: everywhere ? { since: now + (skew?.margin ?? 0), evidence } : undefined,
      },
    },
    note: {
      reason: 'RecordUpdated',
      message: `${everywhere ? 'every' : 'not every'} target holds CA ${shortId(staged.certificate)}: the wait starts ${held ? 'again' : 'now'}`,
    },
  };
}

/** What keeps the switch from happening, however long we wait. */
export function hold(situation: Situation, staged: Authority): Finding<Hold> | undefined {
  const { record, snapshot, journal, propagation, now } = situation;
  const conflict = findConflict(record.writes, now);
  if (conflict)
    return { reason: 'Conflict', message: `${conflict.object} keeps being changed back` };
  const objects = new Set(lacking(snapshot.targets, staged).map(({ object }) => object));
  const refusals = [...objects].flatMap((object) => journal.refusals.get(object) ?? []);
  if (refusals.length > 0) return { reason: 'TargetUnwritable', message: refusals.join('; ') };
  if (snapshot.blindSpots.length > 0)
    return { reason: 'DiscoveryIncomplete', message: snapshot.blindSpots.join('; ') };
  if (propagation?.failing) {
    const more = propagation.lacking.length > SHOWN ? ' and others' : '';
    return {
      reason: 'BundleNotSynced',
      message: `it has not reached ${propagation.lacking.slice(0, SHOWN).join(', ')}${more}`,
    };
  }
  return distrust(situation, stranded(situation, staged));
}

/** Undefined until every target holds the staged CA. */
export function switchAt({ record, spec }: Situation): number | undefined {
  const since = record.staged?.held?.since;
  return since === undefined ? undefined : since + spec.propagationDelay;
}

export function maySwitch(situation: Situation, staged: Authority): boolean {
  return (
    nothingServedWorks(situation) ||
    (!hold(situation, staged) && situation.now >= (switchAt(situation) ?? Infinity))
  );
}
