// What a caBundle or the CA entry should hold, and when a difference is left as it is.

import {
  type Bundle,
  effective,
  type FoundBundle,
  holds,
  same,
  union,
  without,
} from '../../../pki/bundle.js';
import { type Certificate, isExpired, shortId } from '../../../pki/certificate.js';
import { chainsTo } from '../../../pki/chain.js';
import type { GitApplier } from '../../../servers/gitops/applier.js';
import { servingTrust, trust, type Write } from '../../record/record.js';
import type { Situation } from '../situation.js';
import { timesFound } from './conflict.js';
import { mayBeServed } from './pods.js';
import { unknownCasToKeep } from './unknown-cas.js';

/** What the caBundles of one object may grow to, in bytes of DER. etcd takes about eight times that. */
const ROOM = 128 * 1024;
/** How often in a day a difference that verifies is put right, before its writer has its way. */
const ATTEMPTS = 2;

export function describeCas(bundle: Bundle): string {
  return bundle.length > 4 ? `${bundle.length} CAs` : `CA ${bundle.map(shortId).join(', ')}`;
}

/** Trust that a run may restore before it has stored anything. `delivered` had been everywhere. */
export function knownTrust({
  snapshot,
  contents,
  record,
  now,
}: Situation): Record<'known' | 'delivered', Bundle> {
  const stored = snapshot.record;
  // A staged CA is known trust once it has been everywhere, or may have signed a leaf.
  const stagedIsOut =
    stored?.staged?.held !== undefined || (stored?.staged?.neededUntil ?? 0) > now;
  const delivered = stored
    ? stagedIsOut
      ? trust(stored)
      : servingTrust(stored)
    : (contents.caEntry?.certificates ?? []);
  const known = trust(record).filter(
    (ca) => holds(delivered, ca) || same(ca, record.signer?.certificate),
  );
  return { known, delivered };
}

/**
 * Those of `cas` that a bundle has or needs. It needs no intermediate that is served with the leaf,
 * and gets the oldest CAs only while its `sharers`, the bundles of one object, have room.
 */
export function fitting(
  situation: Situation,
  found: FoundBundle | undefined,
  cas: Bundle,
  sharers = 1,
): Bundle {
  const { contents, record, now } = situation;
  const present = found ? effective(found) : [];
  const staying = present.filter((ca) => holds(trust(record), ca));
  const essential = [record.signer, record.staged, record.earlier[0]].flatMap(
    (ca) => ca?.certificate ?? [],
  );
  let room = ROOM / sharers;
  return cas.filter((ca) => {
    room -= ca.der.length;
    if (holds(present, ca)) return true;
    if (holds(contents.chain.slice(1), ca) && chainsTo([ca], staying, now)) return false;
    return room >= 0 || holds(essential, ca);
  });
}

/** What a bundle should become. One from Git loses only what was retired: the next CA may be among the rest. */
export function desired(
  situation: Situation,
  {
    bundle: found,
    git,
  }: { readonly bundle: FoundBundle | undefined; readonly git?: GitApplier | undefined },
  sharers?: number,
): Bundle {
  const { record } = situation;
  const present = found?.certificates ?? [];
  return union(
    fitting(situation, found, trust(record), sharers),
    git
      ? present.filter(({ keyId }) => !record.retiredKeys.includes(keyId))
      : unknownCasToKeep(situation, present),
  );
}

/** A repair removes no CA that could still be in use. */
export function stillAlive({ record, now }: Situation, { certificates }: FoundBundle): Bundle {
  return certificates.filter((ca) => !isExpired(ca, now) && !record.retiredKeys.includes(ca.keyId));
}

/** Whether another writer keeps bringing back what this write finds. */
export function isInsistedOn({ record, now }: Situation, write: Write): boolean {
  return timesFound(write, record.writes, now) >= ATTEMPTS;
}

/**
 * A difference that fails no call is no fault, so a writer that insists on one is not fought. A
 * missing CA that is staged or that a pod may need, or a retired one that is there, is more than that.
 */
export function isConceded(
  situation: Situation,
  write: Write,
  changes: readonly { found: FoundBundle | undefined; wanted: Bundle }[],
): boolean {
  const { contents, leaf, record, now } = situation;
  if (!leaf.works || !isInsistedOn(situation, write)) return false;
  const isNeeded = (ca: Certificate): boolean =>
    same(ca, record.staged?.certificate) || mayBeServed(situation, ca);
  return changes.every(({ found, wanted }) => {
    const present = found ? effective(found) : [];
    return (
      chainsTo(contents.chain, present, now) &&
      !without(wanted, present).some(isNeeded) &&
      !present.some(({ keyId }) => record.retiredKeys.includes(keyId))
    );
  });
}
