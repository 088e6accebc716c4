import type { ActionReason, Finding } from '../../job/reasons.js';
import type { Bundle } from '../../pki/bundle.js';
import type { Certificate } from '../../pki/certificate.js';
import type { PrivateKey } from '../../pki/key.js';
import type { KeyPair, Template } from '../../pki/spec.js';
import type { Caller } from '../../servers/caller.js';
import type { Mark } from '../record/mark.js';
import type { Order, RotationRecord, Write } from '../record/record.js';
import type { Layout } from './facts/layout.js';

export interface BundleUpdate {
  readonly caller: Caller;
  readonly bundle: Bundle;
}

export type SecretData = Readonly<Record<string, string>>;

/** The entries of a Secret that take a leaf, and those that take its key. */
export type PairEntries = Readonly<Record<'certs' | 'keys', readonly string[]>>;

interface ClusterWrite {
  readonly write: Write;
  readonly mark: Mark;
  /** It only restores trust that is known, so it need not wait until everything has been read. */
  readonly isRepair?: boolean;
}

interface SecretWrite extends ClusterWrite {
  readonly layout: Layout;
  readonly data: SecretData;
}

/** The next thing to do. After it, the cluster is read again. */
export type Step = Finding<ActionReason> &
  (
    | (ClusterWrite & { readonly kind: 'targets'; readonly updates: readonly BundleUpdate[] })
    | { readonly kind: 'record'; readonly record: RotationRecord }
    /** Make a key, have it signed if the issuer does that on the spot, and store the record with that order. */
    | {
        readonly kind: 'order';
        readonly record: RotationRecord;
        readonly order: Pick<Order, 'terms' | 'placedAt'>;
        readonly template: Template;
        readonly flawIn: (key: PrivateKey, chain: Bundle, elapsed: number) => string | undefined;
      }
    | {
        readonly kind: 'request';
        readonly key: PrivateKey;
        readonly template: Template;
      }
    /** Store the record, which has the ordered leaf's expiry, and then the Secret. */
    | (SecretWrite & {
        readonly kind: 'deliver';
        readonly record: RotationRecord;
        readonly entries: PairEntries;
        readonly chain: readonly [Certificate, ...Bundle];
      })
    /** Make a CA, and store the record with it staged. */
    | { readonly kind: 'stage'; readonly record: RotationRecord; readonly template: Template }
    | (SecretWrite & { readonly kind: 'caEntry' })
    /** Store the record, which has the new leaf's expiry, and then the leaf along with `data`. */
    | (SecretWrite & {
        readonly kind: 'issue';
        readonly record: RotationRecord;
        readonly ca: KeyPair;
        readonly template: Template;
        readonly entries: PairEntries;
        readonly intermediates: Bundle;
      })
  );

export type TargetsStep = Step & { readonly kind: 'targets' };
export type SecretStep = Extract<Step, SecretWrite>;

export function isRepair(step: Step): boolean {
  return 'isRepair' in step && step.isRepair === true;
}
