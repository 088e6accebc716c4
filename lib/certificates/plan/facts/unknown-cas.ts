// CAs that are in a bundle and not in the record. Most are removed after the delay. Those that may
// be there for a reason stay where they are, and are copied nowhere.

import { type Bundle, same, union, without } from '../../../pki/bundle.js';
import { type Certificate, isExpired } from '../../../pki/certificate.js';
import { chainsTo } from '../../../pki/chain.js';
import { isOurs } from '../../../pki/spec.js';
import { hasOtherMark } from '../../record/mark.js';
import { trust } from '../../record/record.js';
import type { Situation } from '../situation.js';
import { mayBeServed } from './pods.js';

/** When a CA that we dropped ourselves counts as first seen, so that it has no grace left. */
export const LONG_AGO = 0;
/** One server has had a few CAs. A bundle with more that we do not know is someone's trust store. */
const MOST_OF_ONE_SERVER = 5;

/** The Secret's CA entry, and the caBundle of each target. */
export function bundlesInSight(
  { contents, snapshot }: Situation,
  { fromGit = true } = {},
): Bundle[] {
  return [{ bundle: contents.caEntry, git: snapshot.secret?.git }, ...snapshot.targets]
    .filter(({ git }) => fromGit || !git)
    .map(({ bundle }) => bundle?.certificates ?? []);
}

function unknownIn({ record }: Situation, bundle: Bundle): Bundle {
  return without(bundle, trust(record)).filter(({ keyId }) => !record.retiredKeys.includes(keyId));
}

export function trustStoreIn(situation: Situation, bundle: Bundle): Bundle {
  const foreign = unknownIn(situation, bundle).filter((ca) => !isOurs(ca));
  return foreign.length > MOST_OF_ONE_SERVER ? foreign : [];
}

/** Those that only `retire` removes. */
export function othersIn(situation: Situation, bundle: Bundle): Bundle {
  const { spec, snapshot, now } = situation;
  // Another configuration of certrotor may be moving the server to a Secret of its own.
  const isShared = (): boolean => snapshot.targets.some((target) => hasOtherMark(spec, target));
  const alive = unknownIn(situation, bundle).filter(
    (ca) => !isExpired(ca, now) && (spec.unknownCas === 'keep' || (isOurs(ca) && isShared())),
  );
  return union(trustStoreIn(situation, bundle), alive);
}

/** It is on its way out since its last leaf ended, or by `retire` or `ca.maxOverlap`. */
function isEvicted({ record }: Situation, ca: Certificate): boolean {
  return record.unknownCas.some(
    ({ fingerprint, seenAt }) => fingerprint === ca.fingerprint && seenAt === LONG_AGO,
  );
}

function wasDropped(situation: Situation, ca: Certificate): boolean {
  return situation.record.formerKeys.includes(ca.keyId) || isEvicted(situation, ca);
}

/** Under an outside issuer someone else's pair is replaced, not followed. Until then, pods serve it. */
function isInUse({ spec, contents, leaf, now }: Situation, ca: Certificate): boolean {
  if (isExpired(ca, now)) return false;
  if (same(ca, leaf.certificate)) return true;
  return spec.issuer !== undefined && !leaf.path && chainsTo(contents.chain, [ca], now);
}

function stayingIn(situation: Situation, bundle: Bundle): Bundle {
  return union(
    othersIn(situation, bundle).filter((ca) => !wasDropped(situation, ca)),
    unknownIn(situation, bundle).filter((ca) => isInUse(situation, ca)),
  );
}

export function leavingIn(situation: Situation, bundle: Bundle): Bundle {
  const alive = unknownIn(situation, bundle).filter((ca) => !isExpired(ca, situation.now));
  return alive.length > 0 ? without(alive, stayingIn(situation, bundle)) : [];
}

/** When the next unknown CA is to be removed. */
export function nextEviction({ record, spec, now }: Situation): number | undefined {
  const times = record.unknownCas
    .map(({ seenAt }) => seenAt + spec.propagationDelay)
    .filter((time) => time > now);
  return times.length > 0 ? Math.min(...times) : undefined;
}

/** The unknown CAs that a bundle keeps, among them those whose leaf may be on its way, or in a pod. */
export function unknownCasToKeep(situation: Situation, found: Bundle): Bundle {
  const { record, spec, now } = situation;
  const inGrace = leavingIn(situation, found).filter(
    (ca) =>
      (!isEvicted(situation, ca) && mayBeServed(situation, ca)) ||
      record.unknownCas.some(
        ({ fingerprint, seenAt }) =>
          fingerprint === ca.fingerprint && now < seenAt + spec.propagationDelay,
      ),
  );
  return union(stayingIn(situation, found), inGrace);
}
