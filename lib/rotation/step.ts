import type { Bundle } from '../pki/bundle.js';
import type { PrivateKey } from '../pki/key.js';
import type { KeyPair, Spec } from '../pki/spec.js';
import type { Layout } from './layout.js';
import type { Finding, StepReason } from './reasons.js';
import type { Order, RotationRecord, Write } from './record.js';
import type { Entry, Issuer } from './snapshot.js';

export interface BundleUpdate {
  readonly entry: Entry;
  readonly bundle: Bundle;
}

export type SecretData = Readonly<Record<string, string>>;

/** The next thing to do. After it, the cluster is read again. */
export type Step = Finding<StepReason> &
  (
    | { readonly kind: 'targets'; readonly updates: readonly BundleUpdate[]; readonly write: Write }
    | { readonly kind: 'record'; readonly record: RotationRecord }
    | {
        readonly kind: 'restart';
        readonly objects: readonly string[];
        readonly fingerprint: string;
      }
    /** Make a key, sign for it where we hold the issuer's CA, and store the record with that order. */
    | {
        readonly kind: 'order';
        readonly record: RotationRecord;
        readonly order: Pick<Order, 'terms' | 'placedAt'>;
        readonly spec: Spec;
        readonly ca: Issuer['ca'];
        readonly flawIn: (key: PrivateKey, chain: Bundle) => string | undefined;
      }
    | {
        readonly kind: 'request';
        readonly key: PrivateKey;
        readonly spec: Spec;
        readonly signerName: string;
      }
    /** Store the record, which has the ordered leaf's expiry, and then the Secret. */
    | {
        readonly kind: 'deliver';
        readonly record: RotationRecord;
        readonly layout: Layout;
        readonly data: SecretData;
        readonly write: Write;
      }
    /** Make a CA, and store the record with it staged. */
    | { readonly kind: 'stage'; readonly record: RotationRecord; readonly spec: Spec }
    | {
        readonly kind: 'caEntry';
        readonly layout: Layout;
        readonly data: SecretData;
        readonly write: Write;
      }
    /** Store the record, which has the new leaf's expiry, and then the leaf along with `data`. */
    | {
        readonly kind: 'issue';
        readonly record: RotationRecord;
        readonly ca: KeyPair;
        readonly spec: Spec;
        readonly layout: Layout;
        readonly data: SecretData;
        readonly write: Write;
      }
  );

export type TargetsStep = Step & { readonly kind: 'targets' };
