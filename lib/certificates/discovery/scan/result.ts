import type { Result } from '../../../job/result.js';
import type { TargetKind } from '../../../servers/kinds.js';
import type { Rule } from './observation.js';

/** A statement, and what it rests on. */
export interface Grounded {
  /** False only where the cluster says so in as many words. */
  readonly inferred: boolean;
  readonly evidence: string;
}

export type OwnerKind =
  | 'certrotor'
  | 'cert-manager'
  | 'cert-controller'
  | 'certgen'
  | 'openshift'
  | 'olm'
  | 'cloud'
  | 'operator'
  | 'helm'
  | 'unknown';

export interface Owner extends Grounded {
  readonly kind: OwnerKind;
  readonly name: string;
}

export interface Renewal extends Grounded {
  /** Only `automatic` keeps an expiry from being `Due`. */
  readonly status: 'automatic' | 'overdue' | 'none' | 'unknown';
  /** When it is to be renewed, or should have been. */
  readonly at?: number | undefined;
}

/** Something whose expiry fails calls. */
export interface Expiry {
  readonly role: 'leaf' | 'ca';
  readonly notBefore: number;
  readonly notAfter: number;
  /** Undefined: the certificate was not seen, and the dates are cert-manager's word. */
  readonly fingerprint?: string | undefined;
}

/** One caller, and what stops when its calls fail. */
export interface Impact {
  /** As `targets` names it. */
  readonly target: string;
  readonly kind: TargetKind;
  /** The object's own name. */
  readonly name: string;
  readonly failing: boolean;
  /** Undefined: it is decided elsewhere, or could not be read. */
  readonly failsClosed: boolean | undefined;
  readonly rules: readonly Rule[];
  readonly narrowed: boolean;
}

export interface Findings {
  /** The cluster's time when it was judged. */
  readonly now: number;
  readonly first: Expiry | undefined;
  readonly secret: (Grounded & { readonly name: string }) | undefined;
  readonly owner: Owner;
  readonly renewal: Renewal;
  readonly callers: readonly Impact[];
  /** Where the server's own certificate was seen. */
  readonly seen: 'live' | 'secret' | 'nowhere';
  readonly unseen: readonly string[];
}

export interface ScanResult extends Result {
  /** Undefined for a result about a whole cluster. */
  readonly server?: Findings;
}
