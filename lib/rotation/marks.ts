// A record that is restored from a backup has forgotten what happened since. So the two things that
// must not be forgotten are also noted on the Secret and the targets, with each write to them.

import type { Bundle } from '../pki/bundle.js';
import type { Certificate } from '../pki/certificate.js';
import type { Mark, Snapshot } from './snapshot.js';

const PREFIX_LENGTH = 16;
const MAX_MARKED = 32;

export function markOf(trusted: Bundle, retiredKeys: readonly string[]): Mark {
  return {
    trusted: trusted.slice(0, MAX_MARKED).map(prefixOf),
    retiredKeys: retiredKeys.slice(-MAX_MARKED),
  };
}

function prefixOf({ fingerprint }: Certificate): string {
  return fingerprint.slice(0, PREFIX_LENGTH);
}

export function isMarkedTrusted({ secret, targets }: Snapshot, ca: Certificate): boolean {
  return [secret, ...targets].some((each) => each?.mark?.trusted.includes(prefixOf(ca)));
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
