// When a CA leaves the trust.

import { type Bundle, holds } from '../../pki/bundle.js';
import { type Certificate, isExpired, shortId } from '../../pki/certificate.js';
import { lineageOf } from '../../pki/chain.js';
import { covers } from '../../pki/names.js';
import { renewingOwner } from './facts/ownership.js';
import {
  type Authority,
  type EarlierAuthority,
  type RotationRecord,
  trust,
  withFormerKeys,
} from '../record/record.js';
import { type Amendment, type Situation, surelyPast } from './situation.js';
import type { Caller } from './snapshot.js';
import { bundlesInSight, LONG_AGO, othersIn } from './amendments/strangers.js';

/** The root above an intermediate that still signs is no earlier CA, whatever the record calls it. */
function replacedCas({ record, now }: Situation): EarlierAuthority[] {
  const above = record.signer ? lineageOf(record.signer.certificate, trust(record), now) : [];
  return record.earlier.filter(
    ({ certificate }) => !holds(above, certificate) || isExpired(certificate, now),
  );
}

/** Then nothing tells when the last leaf of an earlier CA has gone. */
function mayReachOthers({ spec, snapshot, leaf: { certificate } }: Situation): boolean {
  const isForeign = ({ host }: Caller): boolean =>
    certificate !== undefined && !covers(certificate.names, host);
  return spec.hasTwin === true || (spec.found === 'object' && snapshot.targets.some(isForeign));
}

export function trustedUntil(situation: Situation, ca: EarlierAuthority): number {
  if (mayReachOthers(situation)) return ca.certificate.notAfter;
  const { record, spec } = situation;
  const overlap = record.signer ? (spec.ca.maxOverlap ?? Infinity) : Infinity;
  return Math.min(ca.neededUntil, ca.certificate.notAfter, ca.replacedAt + overlap);
}

function evict(record: RotationRecord, cas: Bundle): RotationRecord {
  const evicted = new Set(cas.map(({ fingerprint }) => fingerprint));
  const others = record.strangers.filter(({ fingerprint }) => !evicted.has(fingerprint));
  const strangers = [...evicted].map((fingerprint) => ({ fingerprint, seenAt: LONG_AGO }));
  return { ...record, strangers: [...strangers, ...others] };
}

function drop(record: RotationRecord, cas: readonly EarlierAuthority[]): RotationRecord {
  const earlier = record.earlier.filter((ca) => !cas.includes(ca));
  return evict(
    { ...withFormerKeys(record, cas), earlier },
    cas.map(({ certificate }) => certificate),
  );
}

export function dropUnneeded(situation: Situation): Amendment | undefined {
  const { record } = situation;
  const now = surelyPast(situation);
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
  if (intent?.kind !== 'retire' || replacedCas(situation).length === 0) return undefined;
  if (record.signer && record.formerKeys.includes(record.signer.certificate.keyId)) {
    return 'the Secret has gone back to a CA that was replaced, so run rotate --ca again first';
  }
  if (intent.force) return undefined;
  if (leaf.fault) return leaf.fault.message;
  if (record.staged ?? record.order ?? record.requested) return 'a rotation is not finished';
  return unprovenReason;
}

export function retireOnRequest(situation: Situation): Amendment | undefined {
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

/** A restored record may still have a CA that the marks say was retired since. */
export function forgetRetired({ record }: Situation): Amendment | undefined {
  const isRetired = ({ keyId }: Certificate): boolean => record.retiredKeys.includes(keyId);
  const back = trust(record).filter(isRetired);
  if (back.length === 0) return undefined;
  const unless = <A extends Authority>(ca: A | undefined): A | undefined =>
    ca && !isRetired(ca.certificate) ? ca : undefined;
  return {
    record: {
      ...record,
      signer: unless(record.signer),
      staged: unless(record.staged),
      earlier: record.earlier.filter(unless),
    },
    note: {
      reason: 'CARetired',
      message: `keep out CA ${back.map(shortId).join(', ')}, which was retired`,
    },
  };
}
