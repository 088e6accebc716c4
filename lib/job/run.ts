import type { Inputs } from '../certificates/plan/situation.js';
import type {
  BundlePropagation,
  Caller,
  Intent,
  IssuerState,
} from '../certificates/plan/snapshot.js';
import type { CertificateSpec } from '../certificates/plan/spec.js';
import type { KubeApi } from '../kube/api.js';
import type { TargetRef } from '../kube/resources/targets.js';
import type { Certificate } from '../pki/certificate.js';
import type { Locks } from '../util/async.js';
import type { Clock } from '../util/time.js';

/** `apply` writes, `plan` lists the writes that `apply` would make, `status` only judges. */
export type Mode = 'apply' | 'plan' | 'status';

/** The part of a cluster's work that a command or an event is about. */
export type Focus =
  | { readonly kind: 'certificate'; readonly name: string }
  /** Whichever certificates this object is a target of. */
  | { readonly kind: 'target'; readonly target: TargetRef }
  /** One CertificateSigningRequest. */
  | { readonly kind: 'request'; readonly name: string }
  | { readonly kind: 'bundle'; readonly name: string }
  /** Every trust bundle, in this namespace alone. */
  | { readonly kind: 'namespace'; readonly name: string };

/** What a certificate's pods were seen to serve. */
export interface Served {
  /** `Healthy` only if every ready pod, and at least one, was seen to serve the Secret's leaf. */
  readonly state: 'Healthy' | 'Due' | 'Broken' | 'Unreachable';
  readonly reason: string;
  readonly message: string;
}

/** Rejects only with a failure of the whole cluster. */
export type Probe = (about: {
  readonly policy: CertificateSpec;
  /** The leaf in the Secret. */
  readonly leaf: Certificate;
  readonly targets: readonly Caller[];
  readonly now: number;
}) => Promise<Served>;

/** Syncs the trust bundles that carry a certificate's CAs, and tells how they stand with `ca`. */
export type SyncBundles = (certificate: string, ca?: Certificate) => Promise<BundlePropagation>;

/** One visit to one cluster. */
export interface Run {
  readonly cluster: string;
  readonly api: KubeApi;
  readonly clock: Clock;
  readonly mode: Mode;
  readonly intent?: Intent;
  readonly focus?: Focus;
  /** Given for `status --live`, and for a `retire` that needs proof. */
  readonly probe?: Probe;
  /** Every certificate of the cluster, in focus or not. */
  readonly neighbours?: readonly CertificateSpec[];
  /** Shared by the runs in this process that write to the cluster. */
  readonly locks?: Locks;
  readonly syncBundles?: SyncBundles;
  readonly issuerOf?: (policy: CertificateSpec) => Promise<IssuerState | undefined>;
  /** Start no rotation that can wait for its turn in a rollout. */
  readonly deferring?: boolean;
}

/** Validity and waits are judged by the cluster's clock, as the replies so far have shown it. */
export function timeIn({ api, clock }: Pick<Run, 'api' | 'clock'>): Pick<Inputs, 'now' | 'skew'> {
  const { offset, margin } = api.clockOffset();
  const ownNow = clock.now();
  return { now: ownNow + offset, skew: offset === 0 ? undefined : { ownNow, margin } };
}
