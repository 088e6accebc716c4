import type { TargetRef } from '../kube/resources/targets.js';

/** What a person asked for, on top of keeping the certificate valid. */
export type Intent =
  | { readonly kind: 'rotate'; readonly scope: 'leaf' | 'ca'; readonly requestId: string }
  | { readonly kind: 'retire'; readonly force: boolean };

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
