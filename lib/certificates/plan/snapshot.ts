import type { NamespacedName } from '../../kube/api.js';
import type { Metadata, Writer } from '../../kube/resources/metadata.js';
import type { Caller } from '../../servers/caller.js';
import type { GitApplier } from '../../servers/gitops/applier.js';
import type { SigningRequest } from '../issuer.js';
import type { Mark } from '../record/mark.js';
import type { RotationRecord, Write } from '../record/record.js';

export interface StoredSecret {
  readonly type: string;
  readonly immutable: boolean;
  readonly paused: boolean;
  readonly metadata: Metadata;
  readonly data: Readonly<Record<string, string>>;
  /** Of its data. */
  readonly writer: Writer | undefined;
  readonly git?: GitApplier | undefined;
  readonly mark: Mark | undefined;
}

/** How the trust bundles that carry this certificate's CAs stand with the staged one. */
export interface BundlePropagation {
  /** Where it is not known to be, described for people. */
  readonly lacking: readonly string[];
  /** One of those cannot be synced. */
  readonly failing: boolean;
  /** It has only just been added to one. */
  readonly drifted: boolean;
}

/** All that bears on one certificate, read in the order targets, Secret, record. */
export interface Snapshot {
  /** The callers whose caBundle is ours to keep. */
  readonly targets: readonly Caller[];
  /** Every other caller that the Secret serves, or is meant to. These are never written. */
  readonly unlisted: readonly Caller[];
  readonly sawEveryTarget: boolean;
  /** Why there may be entries, listed or not, that we have not seen. */
  readonly blindSpots: readonly string[];

  /** Entries that verify nothing or do not exist, described for people. */
  readonly passedOver: readonly string[];
  /** The other Services that are called in the same namespaces: one may be what was meant. */
  readonly nearby: readonly string[];
  /** The configured Services that do not exist. Read only when the product may be gone. */
  readonly missingServices?: readonly NamespacedName[] | undefined;
  /** Another Secret whose certificate the callers accept. Looked for only before there is a leaf or a record. */
  readonly servedFrom?: string | undefined;
  /** What the pods behind its Services take in. Looked at only then too, and undefined if there are none. */
  readonly mounted?:
    { readonly secrets: readonly string[]; readonly awaited: readonly string[] } | undefined;
  readonly secret: StoredSecret | undefined;
  readonly record: RotationRecord | undefined;
  /** Given if someone else put that record there. It tells one such time from another. */
  readonly restore?: string | undefined;
  /** Read only while the record has an order that a signer has yet to fill. */
  readonly request?: SigningRequest | undefined;
}

/** What this run has done that the cluster does not show. */
export interface Journal {
  readonly writes: readonly Write[];
  /** Those of them that the record does not have yet. */
  readonly unrecorded: readonly Write[];
  /** Targets that we have given up on, with the cause. */
  readonly refusals: ReadonlyMap<string, string>;
  /** How many writes this run had made when the CA entry last could not be repaired. */
  readonly caEntryRefusedAfter?: number | undefined;
}
