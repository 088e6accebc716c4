// Expire: a CA leaves the trust when its last leaf has ended, or when someone retires it.

import { toDo } from '../../job/remedy.js';
import { type Bundle, holds, union } from '../../pki/bundle.js';
import { isExpired, shortId } from '../../pki/certificate.js';
import { lineageOf } from '../../pki/chain.js';
import { isOurs } from '../../pki/spec.js';
import {
  type EarlierAuthority,
  type RotationRecord,
  trust,
  withFormerKeys,
} from '../record/record.js';
import { renewingOwner } from './contend.js';
import { isSeenServed, mayBeServed } from './facts/pods.js';
import { bundlesInSight, leavingIn, LONG_AGO, othersIn } from './facts/unknown-cas.js';
import {
  type Amender,
  type Amendment,
  earlierOfBothClocks,
  rotate,
  type Situation,
} from './situation.js';

/** The root above an intermediate that still signs is no earlier CA, whatever the record calls it. */
function replacedCas({ record, now }: Situation): EarlierAuthority[] {
  const above = record.signer ? lineageOf(record.signer.certificate, trust(record), now) : [];
  return record.earlier.filter(
    ({ certificate }) => !holds(above, certificate) || isExpired(certificate, now),
  );
}

export function trustedUntil(situation: Situation, ca: EarlierAuthority): number {
  const { record, spec } = situation;
  if (spec.earlierCas === 'untilExpiry') return ca.certificate.notAfter;
  const overlap = record.signer ? (spec.ca.maxOverlap ?? Infinity) : Infinity;
  // Whoever else has its key may have signed a leaf that the record knows nothing of.
  const isServed = situation.pods && !isOurs(ca.certificate) ? mayBeServed : isSeenServed;
  const neededUntil = isServed(situation, ca.certificate) ? Infinity : ca.neededUntil;
  return Math.min(neededUntil, ca.certificate.notAfter, ca.replacedAt + overlap);
}

function evict(record: RotationRecord, cas: Bundle): RotationRecord {
  const evicted = new Set(cas.map(({ fingerprint }) => fingerprint));
  const others = record.unknownCas.filter(({ fingerprint }) => !evicted.has(fingerprint));
  const unknownCas = [...evicted].map((fingerprint) => ({ fingerprint, seenAt: LONG_AGO }));
  return { ...record, unknownCas: [...unknownCas, ...others] };
}

function drop(record: RotationRecord, cas: readonly EarlierAuthority[]): RotationRecord {
  const earlier = record.earlier.filter((ca) => !cas.includes(ca));
  return evict(
    { ...withFormerKeys(record, cas), earlier },
    cas.map(({ certificate }) => certificate),
  );
}

function dropUnneeded(situation: Situation): Amendment | undefined {
  const { record } = situation;
  const now = earlierOfBothClocks(situation);
  const over = replacedCas(situation).filter((ca) => now >= trustedUntil(situation, ca));
  const signer = record.signer && isExpired(record.signer.certificate, now) ? [record.signer] : [];
  const ids = [...signer, ...over].map(({ certificate }) => shortId(certificate));
  if (ids.length === 0) return undefined;
  return {
    record: { ...drop(record, over), signer: signer.length > 0 ? undefined : record.signer },
    note: { reason: 'CARetired', message: `drop CA ${ids.join(', ')}, which is no longer needed` },
  };
}

/** Why `retire` would not be safe now. */
export function objectionToRetiring(situation: Situation): string | undefined {
  const { record, leaf, intent, unprovenReason } = situation;
  const hasWork = replacedCas(situation).length + record.formerKeys.length > 0;
  if (intent?.kind !== 'retire' || !hasWork) return undefined;
  if (record.signer && record.formerKeys.includes(record.signer.certificate.keyId)) {
    return `the Secret has gone back to a CA that was replaced. ${toDo('replace it again first', rotate(situation, '--ca'))}`;
  }
  if (intent.force) return undefined;
  if (leaf.fault) return leaf.fault.message;
  if (record.staged ?? record.order ?? record.requested) return 'a rotation is not finished';
  return unprovenReason;
}

function retireOnRequest(situation: Situation): Amendment | undefined {
  const { record, leaf, intent } = situation;
  if (intent?.kind !== 'retire' || renewingOwner(situation) || objectionToRetiring(situation))
    return undefined;
  const replaced = replacedCas(situation);
  const cas = replaced.map(({ certificate }) => certificate);
  // After a leak, whatever hides among many other CAs must go too. Those are not ours to ban.
  const others = bundlesInSight(situation).flatMap((bundle) =>
    leaf.fault ? [] : othersIn(situation, bundle),
  );
  const rest = evict(drop(record, replaced), others);
  const inUse = trust(rest).map(({ keyId }) => keyId);
  const keys = [...record.formerKeys, ...cas.map(({ keyId }) => keyId)].filter(
    (keyId) => !inUse.includes(keyId),
  );
  if (keys.length === 0 && cas.length === 0) return undefined;
  return {
    record: {
      ...rest,
      formerKeys: [],
      retiredKeys: [...new Set([...record.retiredKeys, ...keys])],
    },
    note: {
      reason: 'CARetired',
      message: `retire ${cas.map((ca) => `CA ${shortId(ca)}`).join(', ') || 'the CAs dropped earlier'} for good`,
    },
  };
}

/** Starts the clock for each unknown CA, and forgets those that are gone. */
function noteUnknownCas(situation: Situation): Amendment | undefined {
  const { record, snapshot, now } = situation;
  const present = union(
    ...bundlesInSight(situation, { fromGit: false }).map((bundle) => leavingIn(situation, bundle)),
  ).map(({ fingerprint }) => fingerprint);
  const trusted = trust(record).map(({ fingerprint }) => fingerprint);
  const kept = record.unknownCas.filter(({ fingerprint }) =>
    snapshot.sawEveryTarget ? present.includes(fingerprint) : !trusted.includes(fingerprint),
  );
  const added = present.filter(
    (fingerprint) => !kept.some((known) => known.fingerprint === fingerprint),
  );
  if (added.length === 0 && kept.length === record.unknownCas.length) return undefined;
  return {
    record: {
      ...record,
      unknownCas: [...kept, ...added.map((fingerprint) => ({ fingerprint, seenAt: now }))],
    },
    note: {
      reason: 'RecordUpdated',
      message:
        added.length > 0
          ? 'note an unknown CA, to be removed after the delay'
          : 'forget CAs that are gone',
    },
  };
}

function forgetReplaced(situation: Situation): Amendment | undefined {
  const { record } = situation;
  for (const field of ['replaced', 'replacedCa'] as const) {
    const certificate = record[field]?.chain[0];
    if (!certificate || !isExpired(certificate, earlierOfBothClocks(situation))) continue;
    const message = `discard the key of certificate ${shortId(certificate)}, which has expired`;
    return {
      record: { ...record, [field]: undefined },
      note: { reason: 'RecordUpdated', message },
    };
  }
  return undefined;
}

export const expire: readonly Amender[] = [
  forgetReplaced,
  retireOnRequest,
  dropUnneeded,
  noteUnknownCas,
];
