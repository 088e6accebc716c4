// When a CA leaves the trust.

import { type Bundle, union, without } from '../pki/bundle.js';
import { type Certificate, isExpired, shortId } from '../pki/certificate.js';
import { chainsTo } from '../pki/chain.js';
import type { Amendment } from './amendments.js';
import { type EarlierAuthority, type RotationRecord, trust, withFormerKeys } from './record.js';
import type { Situation } from './situation.js';

/** Makes a stranger of a CA that we dropped ourselves, with no grace left. */
const LONG_AGO = 0;

function trustedUntil({ record, policy }: Situation, ca: EarlierAuthority): number {
  const overlap = record.signer ? (policy.ca.maxOverlap ?? Infinity) : Infinity;
  return Math.min(ca.neededUntil, ca.certificate.notAfter, ca.replacedAt + overlap);
}

function drop(record: RotationRecord, cas: readonly EarlierAuthority[]): RotationRecord {
  return {
    ...withFormerKeys(record, cas),
    earlier: record.earlier.filter((ca) => !cas.includes(ca)),
    strangers: [
      ...cas.map(({ certificate }) => ({ fingerprint: certificate.fingerprint, seenAt: LONG_AGO })),
      ...record.strangers,
    ],
  };
}

export function dropUnneeded(situation: Situation): Amendment | undefined {
  const { record, now } = situation;
  const over = record.earlier.filter((ca) => now >= trustedUntil(situation, ca));
  const signer = record.signer && isExpired(record.signer.certificate, now) ? [record.signer] : [];
  const ids = [...signer, ...over].map(({ certificate }) => shortId(certificate));
  if (ids.length === 0) return undefined;
  return {
    record: { ...drop(record, over), signer: signer.length > 0 ? undefined : record.signer },
    note: { reason: 'CARetired', message: `drop CA ${ids.join(', ')}, which is no longer needed` },
  };
}

/** Why `retire` would not be safe now. */
export function objectionToRetiring({
  record,
  leaf,
  intent,
  doubt,
}: Situation): string | undefined {
  if (intent?.kind !== 'retire' || record.earlier.length === 0) return undefined;
  if (record.signer && record.formerKeys.includes(record.signer.certificate.keyId)) {
    return 'the Secret has gone back to a CA that was replaced, so run rotate --ca again first';
  }
  if (intent.force) return undefined;
  if (leaf.fault) return leaf.fault.message;
  if (record.staged ?? record.order ?? record.requested) return 'a rotation is not finished';
  return doubt;
}

export function retireOnRequest(situation: Situation): Amendment | undefined {
  const { record, intent } = situation;
  if (intent?.kind !== 'retire' || objectionToRetiring(situation)) return undefined;
  const rest = drop(record, record.earlier);
  const inUse = trust(rest).map(({ keyId }) => keyId);
  const keys = [
    ...record.formerKeys,
    ...record.earlier.map(({ certificate }) => certificate.keyId),
  ].filter((keyId) => !inUse.includes(keyId));
  if (keys.length === 0 && record.earlier.length === 0) return undefined;
  const dropped = record.earlier.map(({ certificate }) => `CA ${shortId(certificate)}`);
  return {
    record: {
      ...rest,
      formerKeys: [],
      retiredKeys: [...new Set([...record.retiredKeys, ...keys])],
    },
    note: {
      reason: 'CARetired',
      message: `retire ${dropped.join(', ') || 'the CAs dropped earlier'} for good`,
    },
  };
}

function unknownAndAlive({ record, now }: Situation, bundle: Bundle): Bundle {
  return without(bundle, trust(record)).filter(
    (ca) => !isExpired(ca, now) && !record.retiredKeys.includes(ca.keyId),
  );
}

/** Under an outside issuer a stranger's pair is replaced, not followed. Until then, pods serve it. */
function isInUse({ policy, contents, leaf, now }: Situation, ca: Certificate): boolean {
  return policy.issuer !== undefined && !leaf.path && chainsTo(contents.chain, [ca], now);
}

/** Starts the clock for each unknown CA, and forgets those that are gone. */
export function noteStrangers(situation: Situation): Amendment | undefined {
  const { record, snapshot, inSight, now } = situation;
  const present = unknownAndAlive(situation, inSight)
    .filter((ca) => !isInUse(situation, ca))
    .map(({ fingerprint }) => fingerprint);
  const trusted = trust(record).map(({ fingerprint }) => fingerprint);
  const kept = record.strangers.filter(({ fingerprint }) =>
    snapshot.sawEveryTarget ? present.includes(fingerprint) : !trusted.includes(fingerprint),
  );
  const added = present.filter(
    (fingerprint) => !kept.some((known) => known.fingerprint === fingerprint),
  );
  if (added.length === 0 && kept.length === record.strangers.length) return undefined;
  return {
    record: {
      ...record,
      strangers: [...kept, ...added.map((fingerprint) => ({ fingerprint, seenAt: now }))],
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

/** When the next unknown CA is to be removed. */
export function nextEviction({ record, policy, now }: Situation): number | undefined {
  const times = record.strangers
    .map(({ seenAt }) => seenAt + policy.propagationDelay)
    .filter((time) => time > now);
  return times.length > 0 ? Math.min(...times) : undefined;
}

/** What a bundle should become: our trust, and for a while the strangers whose leaf may be on its way. */
export function desired(situation: Situation, found: Bundle): Bundle {
  const { record, policy, now } = situation;
  const inGrace = unknownAndAlive(situation, found).filter(
    (ca) =>
      isInUse(situation, ca) ||
      record.strangers.some(
        ({ fingerprint, seenAt }) =>
          fingerprint === ca.fingerprint && now < seenAt + policy.propagationDelay,
      ),
  );
  return union(trust(record), inGrace);
}
