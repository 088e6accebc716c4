// A record that is restored from a backup has forgotten which keys were retired since. So they are
// also noted on the Secret and the targets, with each write to them.

import type { RotationRecord } from '../../record/record.js';
import type { Caller, Mark, Snapshot } from '../snapshot.js';

const MAX_MARKED = 32;

export function markOf({ retiredKeys, staged }: RotationRecord): Mark {
  return { retiredKeys: retiredKeys.slice(-MAX_MARKED), stagedAt: staged?.stagedAt };
}

/**
 * A slow run may still be about to remove the staged CA from a target that holds it from an earlier
 * time. Any write there makes that one stale.
 */
export function predatesStaging({ staged }: RotationRecord, { mark }: Caller): boolean {
  return staged?.stagedAt !== undefined && mark !== undefined && mark.stagedAt !== staged.stagedAt;
}

/**
 * Whoever may write one webhook must gain no power over the others. So the targets' marks count only
 * against a record that has just been restored, and only for a key that no caller contradicts.
 */
export function retiredKeysOf({ record, restore, secret, targets, unlisted }: Snapshot): string[] {
  const undisputed = (key: string): boolean =>
    targets.every(({ mark, bundle }) =>
      mark
        ? mark.retiredKeys.includes(key)
        : !bundle.certificates.some(({ keyId }) => keyId === key),
    ) && !unlisted.some(({ bundle }) => bundle.certificates.some(({ keyId }) => keyId === key));
  const onTargets =
    restore === undefined ? [] : targets.flatMap(({ mark }) => mark?.retiredKeys ?? []);
  const marked = [...(secret?.mark?.retiredKeys ?? []), ...onTargets.filter(undisputed)];
  return [...new Set([...(record?.retiredKeys ?? []), ...marked])];
}
