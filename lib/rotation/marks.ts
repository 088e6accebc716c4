// A record that is restored from a backup has forgotten which keys were retired since. So they are
// also noted on the Secret and the targets, with each write to them.

import type { RotationRecord } from './record.js';
import type { Mark, Snapshot } from './snapshot.js';

const MAX_MARKED = 32;

export function markOf({ retiredKeys }: RotationRecord): Mark {
  return { retiredKeys: retiredKeys.slice(-MAX_MARKED) };
}

/**
 * A target's mark can keep a CA out, but never takes it from a target without that mark: whoever
 * may write one webhook must gain no power over the others.
 */
export function retiredKeysOf({ record, secret, targets }: Snapshot): string[] {
  const undisputed = (key: string): boolean =>
    targets.every(
      ({ mark, bundle }) =>
        mark?.retiredKeys.includes(key) || !bundle.certificates.some(({ keyId }) => keyId === key),
    );
  const onTargets = new Set(targets.flatMap(({ mark }) => mark?.retiredKeys ?? []));
  return [
    ...new Set([
      ...(record?.retiredKeys ?? []),
      ...(secret?.mark?.retiredKeys ?? []),
      ...[...onTargets].filter(undisputed),
    ]),
  ];
}
