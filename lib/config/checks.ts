import type { CertificateSpec, Lifetime } from '../certificates/spec.js';
import { formatDuration } from '../util/time.js';

/** Settings that are each well formed but cannot all hold. */
export interface Contradiction {
  /** Such as `ca.duration`. The first that the file spells out is the one pointed at. */
  readonly keys: readonly string[];
  readonly message: string;
}

export function contradictions(spec: CertificateSpec): Contradiction[] {
  return [
    ...renewsForever(spec, ''),
    ...renewsForever(spec.ca, 'ca.'),
    ...renewsBeyondCa(spec),
    ...overlapTooShort(spec),
    ...keysCoincide(spec),
  ];
}

function renewsForever({ duration, renewBefore }: Lifetime, prefix: string): Contradiction[] {
  if ('fraction' in renewBefore || renewBefore.milliseconds < duration) return [];
  return [
    {
      keys: [`${prefix}renewBefore`, `${prefix}duration`],
      message:
        `${prefix}renewBefore (${formatDuration(renewBefore.milliseconds)}) must be less than ${prefix}duration (${formatDuration(duration)}), ` +
        'or every run would renew; shorten it, or give a share such as 33%',
    },
  ];
}

function renewsBeyondCa({ duration, renewBefore, ca }: CertificateSpec): Contradiction[] {
  if ('fraction' in renewBefore) return [];
  if (renewBefore.milliseconds < ca.duration || renewBefore.milliseconds >= duration) return [];
  return [
    {
      keys: ['renewBefore', 'ca.duration'],
      message:
        `renewBefore (${formatDuration(renewBefore.milliseconds)}) must be less than ca.duration (${formatDuration(ca.duration)}), ` +
        'since no leaf outlives its CA; shorten it, or lengthen ca.duration',
    },
  ];
}

function overlapTooShort({ ca, propagationDelay }: CertificateSpec): Contradiction[] {
  if (ca.maxOverlap === undefined || ca.maxOverlap >= propagationDelay) return [];
  return [
    {
      keys: ['ca.maxOverlap', 'propagationDelay'],
      message:
        `ca.maxOverlap (${formatDuration(ca.maxOverlap)}) must be at least propagationDelay (${formatDuration(propagationDelay)}), ` +
        'or a CA would be dropped while pods still serve its leaf; lengthen it',
    },
  ];
}

function keysCoincide({ keys }: CertificateSpec): Contradiction[] {
  // A key that is not named gets its usual name in a new Secret.
  const names = { cert: 'tls.crt', key: 'tls.key', ca: 'ca.crt', ...keys };
  const pairs = [
    ['cert', 'key'],
    ['cert', 'ca'],
    ['key', 'ca'],
  ] as const;
  return pairs
    .filter(([first, second]) => names[first] === names[second])
    .map(([first, second]) => ({
      keys: [`keys.${second}`, `keys.${first}`],
      message: `keys.${first} and keys.${second} would both be "${names[first]}"; give each its own name`,
    }));
}
