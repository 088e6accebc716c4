// Contend: another writer is never fought for long. `powersLeft` says what may still be done beside one.

import { isDeepStrictEqual } from 'node:util';
import type { Obstacle } from '../../job/reasons.js';
import { effective, holds, same, without } from '../../pki/bundle.js';
import { chainsTo, isSelfSigned } from '../../pki/chain.js';
import { type Caller, namesOf } from '../../servers/caller.js';
import { isFromInstaller, likelyController } from '../../servers/owner.js';
import { DAY, HOUR, MINUTE } from '../../util/time.js';
import { digest } from '../../util/values.js';
import { isOwnWork, type RotationRecord } from '../record/record.js';
import { requiredNames } from '../spec.js';
import { findConflict, isReverted, remember } from './facts/conflict.js';
import { undoneBySync } from './facts/git.js';
import {
  deferred,
  hostsToAdd,
  isDue,
  isUrgent,
  type Need,
  needForCa,
  needForLeaf,
  obstacle,
} from './facts/needs.js';
import { type Amender, type Amendment, secretObject, type Situation } from './situation.js';
import type { Step } from './step.js';

const REMEMBERED = { changes: 8, for: 30 * DAY };
/** A rival comes back with its next run. A person who changes their mind mostly takes longer. */
const PROMPTLY = DAY + 2 * HOUR;
/** Longer than an old pod outlives the start of its successor. */
const HANDOVER = 10 * MINUTE;
const BY_SETTINGS: readonly Need['reason'][] = [
  'AlgorithmChanged',
  'ConstraintsChanged',
  'DurationChanged',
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

/**
 * Until when other settings are left alone, because a process that was configured after this one has just
 * written them. In a rolling update that is its successor, which would be the one to give way if undone.
 */
export function supersededUntil(situation: Situation): number | undefined {
  const { snapshot, configuredAt = Infinity, intent, now } = situation;
  const last = snapshot.record?.settings?.at(-1);
  if (!last || (last.configuredAt ?? 0) <= configuredAt || intent?.kind === 'rotate')
    return undefined;
  // Two clocks never quite agree, so it may seem to be from the future.
  if (Math.abs(now - last.at) >= HANDOVER || last.digest === digestOf(situation)) return undefined;
  // A name that a caller dials cannot wait.
  return hostsToAdd(situation).length === 0 ? last.at + HANDOVER : undefined;
}

/**
 * Two configurations that want different things of one Secret would each replace the other's work for
 * ever. The record lists the settings that it was written under, so that the second to come back stops.
 */
function noteSettings(situation: Situation): Amendment | undefined {
  const { record, snapshot, intent, issuer, configuredAt, now } = situation;
  if (issuer?.problem || supersededUntil(situation)) return undefined;
  const own = digestOf(situation);
  // Whoever asks for a rotation has settled the matter.
  const asked =
    intent?.kind === 'rotate' && !snapshot.record?.requestIds.includes(intent.requestId);
  const before = asked ? [] : recent(record, now);
  if (before.at(-1)?.digest === own) return undefined;
  const settings = [...before, { digest: own, at: now, configuredAt }].slice(-REMEMBERED.changes);
  return { record: { ...record, settings } };
}

/** What this run would undo of another configuration's work, when that is newer or has gone back and forth. */
export function disagreement(situation: Situation): string | undefined {
  const { snapshot, record, leaf, spec, now } = situation;
  // Every run reads the same request, and a rollback is no rival.
  if (spec.exactLeaf) return undefined;
  const turns = recent(snapshot.record, now);
  const own = digestOf(situation);
  const wentBack = turns.some(
    ({ digest, at }, index) =>
      at - (turns[index - 1]?.at ?? at) < PROMPTLY &&
      turns.slice(0, index).some((turn) => turn.digest === digest),
  );
  const wasUndone =
    wentBack && turns.some((turn) => turn.digest === own) && turns.at(-1)?.digest !== own;
  if (!wasUndone && !supersededUntil(situation)) return undefined;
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

/** An owner that has let the leaf come this near its end is taken not to renew it. */
function mayBeOwned(situation: Situation): boolean {
  const { leaf, record, spec } = situation;
  return (
    leaf.certificate !== undefined &&
    spec.mode === 'manage' &&
    !spec.takeOver &&
    !isOwnWork(record, leaf.certificate) &&
    !isUrgent(situation)
  );
}

/** The targets that someone gave the leaf itself, in place of its CA or the Secret's CA entry. */
export function pinning(situation: Situation): Caller[] {
  const { snapshot, contents, leaf, now } = situation;
  const { certificate } = leaf;
  if (!certificate || !mayBeOwned(situation)) return [];
  if (isSelfSigned(certificate) && holds(contents.caEntry?.certificates ?? [], certificate))
    return [];
  return snapshot.targets.filter((target) => {
    if (isFromInstaller(snapshot.secret?.writer, target)) return false;
    const { bundle } = target;
    const roots = effective(bundle);
    return (
      holds(roots, certificate) && !chainsTo(contents.chain, without(roots, [certificate]), now)
    );
  });
}

/**
 * Whoever is to renew the leaf in our place. Some products keep their CA elsewhere, and put their own
 * idea of the caBundle back now and then: a leaf of ours would work only until they next do.
 */
export function renewingOwner(situation: Situation): string | undefined {
  const { snapshot, contents, record } = situation;
  if (!mayBeOwned(situation)) return undefined;
  const pins = pinning(situation);
  if (pins.length > 0) return `whatever puts the certificate itself into ${namesOf(pins)}`;
  if (record.signer?.key ?? record.staged ?? record.order) return undefined;
  // With a CA entry to copy, the controller of a target needs no CA of its own.
  const targets = contents.caEntry ? [] : snapshot.targets.map(({ source }) => source);
  return [snapshot.secret ?? [], targets]
    .flat()
    .map(({ metadata }) => likelyController(metadata))
    .find(Boolean);
}

function noteWrites({ record, journal, now }: Situation): Amendment {
  return {
    record: { ...record, writes: remember([...record.writes, ...journal.unrecorded], now) },
  };
}

/** Someone keeps putting the old leaf back, so a new one is pointless until that is about to run out. */
function isFutile(situation: Situation): boolean {
  const { record, spec, now } = situation;
  return findConflict(record.writes, now)?.object === secretObject(spec) && !isUrgent(situation);
}

/** Bounds our side of a write war, within a run and across runs. */
export function isTooMuch({ record, journal, now }: Situation, step: Step): boolean {
  if (!('write' in step)) return false;
  return (
    now < (findConflict(record.writes, now)?.notBefore ?? 0) ||
    isReverted(step.write, journal.writes)
  );
}

const HOOKS = ['helm.sh/hook', 'argocd.argoproj.io/hook'];

/** An upgrade deletes a Secret that is a hook and makes it again, and fails if it is there in between. */
function noteHook({ record, snapshot: { secret }, now }: Situation): Amendment | undefined {
  const isHook = HOOKS.some((key) => secret?.metadata.annotations?.[key] !== undefined);
  const { hook: known } = record;
  const hook = secret ? (isHook ? {} : undefined) : known && { goneAt: known.goneAt ?? now };
  if (isDeepStrictEqual(hook, known)) return undefined;
  const message = `note that the Secret ${secret ? `is ${isHook ? "an installer's" : 'no'} hook` : 'is gone'}`;
  return { record: { ...record, hook }, note: { reason: 'RecordUpdated', message } };
}

/** Until when the Secret is left to the installer that has deleted it. */
export function hookDueAt({ record: { hook }, spec, now }: Situation): number | undefined {
  const until = (hook?.goneAt ?? -Infinity) + spec.propagationDelay;
  return now < until ? until : undefined;
}

export const contend: readonly Amender[] = [noteWrites, noteSettings, noteHook];

const ALL_POWERS = [
  'repair',
  'record',
  'trust',
  'leaf',
  'ca',
  'issuer',
  'start',
  'replace',
  'restart',
] as const;

/** What a rule may need. `ca` changes the CA, `start` begins a rotation, and `replace` gives up a leaf that works. */
export type Power = (typeof ALL_POWERS)[number];

const allBut = (...lost: Power[]): Power[] => ALL_POWERS.filter((each) => !lost.includes(each));

const DESPITE: Readonly<Record<Obstacle, readonly Power[]>> = {
  SecretImmutable: ['repair', 'record', 'trust'],
  IncompatibleSettings: ['repair'],
  IssuerUnavailable: allBut('issuer'),
  BadCertificateIssued: allBut('issuer'),
};

/** Each thing that stands in the way takes some powers. None takes `repair`. */
export function powersLeft(situation: Situation): Power[] {
  const { record, now } = situation;
  const [found, undone] = [obstacle(situation), undoneBySync(situation)];
  const limits: (readonly Power[] | false | undefined)[] = [
    found && DESPITE[found.reason],
    renewingOwner(situation) !== undefined && ['repair', 'record', 'restart'],
    disagreement(situation) !== undefined && ['repair'],
    findConflict(record.writes, now) && allBut('restart'),
    undone && allBut(undone),
    hookDueAt(situation) !== undefined && ['repair', 'record'],
    isFutile(situation) && allBut('replace'),
    deferred(situation) && allBut('start'),
  ];
  return ALL_POWERS.filter((power) => limits.every((left) => !left || left.includes(power)));
}
