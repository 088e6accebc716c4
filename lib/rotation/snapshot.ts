import type { Bundle, FoundBundle } from '../pki/bundle.js';
import type { KeyPair } from '../pki/spec.js';
import type { RotationRecord, Write } from './record.js';

/** One place where a client of the service keeps its trust. */
export interface Entry {
  /** `ValidatingWebhookConfiguration/shop`. */
  readonly object: string;
  /** Where in the object, as a JSON pointer. */
  readonly path: string;
  readonly bundle: FoundBundle;
  /** The field manager of the bundle. */
  readonly writer: string | undefined;
  /** Changes when the object is made anew or certrotor writes to it. */
  readonly stamp: string;
  /** The controller that it is marked as belonging to. */
  readonly owner?: string | undefined;
  /** The port of the Service that it calls. */
  readonly port?: number | undefined;
}

export interface ServingSecret {
  readonly type: string;
  readonly immutable: boolean;
  readonly paused: boolean;
  /** The controller that it is marked as belonging to. */
  readonly owner: string | undefined;
  readonly data: Readonly<Record<string, string>>;
  /** The field manager that last wrote its data. */
  readonly writer: string | undefined;
}

/** How the trust bundles that carry this certificate's CAs stand with the staged one. */
export interface Carriers {
  /** Where it is not known to be, described for people. */
  readonly lacking: readonly string[];
  /** One of those cannot be synced. */
  readonly failing: boolean;
  /** It has only just been added to one. */
  readonly drifted: boolean;
}

/** An outside issuer as it stands. */
export interface Issuer {
  /** What its certificates must chain to. */
  readonly roots: Bundle;
  /** Where we sign for it: its pair, the CAs above that, and the first expiry among them all. */
  readonly ca?: KeyPair & { readonly above: Bundle; readonly notAfter: number };
  /** Why it cannot be used now. */
  readonly problem?: string;
}

export interface SigningRequest {
  readonly name: string;
  readonly approved?: boolean;
  readonly refusal?: { readonly type: 'Denied' | 'Failed'; readonly cause: string };
  readonly chain?: Bundle | undefined;
}

export interface Rollable {
  readonly object: string;
  /** The fingerprint of the leaf that its pods were last rolled for. */
  readonly rolledFor: string | undefined;
}

/** One certificate's world, read in the order targets, Secret, record. */
export interface Snapshot {
  readonly targets: readonly Entry[];
  /** Entries for the same service that `targets` in the configuration leaves out. */
  readonly unlisted: readonly Entry[];
  readonly sawEveryTarget: boolean;
  /** Why there may be entries, listed or not, that we have not seen. */
  readonly blindSpots: readonly string[];
  /** Entries that verify nothing or do not exist, described for people. */
  readonly passedOver: readonly string[];
  readonly secret: ServingSecret | undefined;
  readonly record: RotationRecord | undefined;
  /** Read only while the record has an order that a signer has yet to fill. */
  readonly request?: SigningRequest | undefined;
  /** Read only while the record says that a restart is owed. */
  readonly workloads?: readonly Rollable[] | undefined;
}

/** What this run has done that the cluster does not show. */
export interface Journal {
  readonly writes: readonly Write[];
  /** Those of them that the record does not have yet. */
  readonly unrecorded: readonly Write[];
  /** Targets that we have given up on, with the cause. */
  readonly refusals: ReadonlyMap<string, string>;
  readonly restartFailures: ReadonlyMap<string, string>;
}
