// Reload: pods go on serving a leaf after the Secret has lost it, so the record remembers those
// leaves. What is then done about the pods is in ../restart, and waits for their answers.
import { type Bundle, same } from '../../pki/bundle.js';
import type { Certificate } from '../../pki/certificate.js';
import { paths } from '../../pki/chain.js';
import { issuedAt } from '../../pki/spec.js';
import type { Authority, RotationRecord } from '../record/record.js';
import { powersLeft } from './contend.js';
import { trustedUntil } from './expire.js';
import { type Amender, type Amendment, secretObject, type Situation } from './situation.js';

const REMEMBERED_LEAVES = 8;

/** The leaf that is found at adoption replaces none, and so causes no restart. */
function notePastLeaf({ record, snapshot, spec, now }: Situation): Amendment | undefined {
  const past = snapshot.record?.leaf;
  if (!snapshot.record || !record.leaf || same(past, record.leaf)) return undefined;
  const replaced = past && {
    fingerprint: past.fingerprint,
    notBefore: issuedAt(past),
    notAfter: past.notAfter,
    replacedAt: now,
  };
  return {
    record: {
      ...record,
      pastLeaves: [record.pastLeaves ?? [], replaced ?? []].flat().slice(-REMEMBERED_LEAVES),
      restartOwed: spec.restart.length > 0 || undefined,
      restarts: undefined,
    },
  };
}

export const reload: readonly Amender[] = [notePastLeaf];

/** What the planner knows that bears on a restart. */
export interface Reloading {
  readonly leaf: Certificate;
  readonly record: RotationRecord;
  /** When the last write to a caBundle has had its `propagationDelay`. */
  readonly trustedAt: number;
  /** No other leaf is on its way, and no other writer is at work. */
  readonly isCalm: () => boolean;
  /** When the CA of this chain leaves the caBundles. */
  readonly distrustAt: (chain: Bundle) => number;
}

/** Undefined unless the Secret has a leaf for pods to follow. */
export function reloadingIn(situation: Situation): Reloading | undefined {
  const { leaf, record, spec, now } = situation;
  if (!leaf.works || !leaf.certificate) return undefined;
  const written = record.writes.findLast(
    ({ object, at }) => object !== secretObject(spec) && at <= now,
  );
  return {
    leaf: leaf.certificate,
    record,
    trustedAt: (written?.at ?? -Infinity) + spec.propagationDelay,
    isCalm: () => !(record.staged ?? record.order) && powersLeft(situation).includes('restart'),
    distrustAt(chain) {
      const { signer, earlier } = record;
      const leadsTo = ({ certificate }: Authority): boolean =>
        paths(chain, [certificate]).length > 0;
      const ends = earlier.filter(leadsTo).map((ca) => trustedUntil(situation, ca));
      return ends.length === 0 || (signer && leadsTo(signer)) ? Infinity : Math.max(...ends);
    },
  };
}
