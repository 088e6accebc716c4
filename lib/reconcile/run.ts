import type { KubeApi } from '../kube/api.js';
import type { TargetRef } from '../kube/targets.js';
import type { Intent } from '../rotation/intent.js';
import type { Clock } from '../util/clock.js';

/** `apply` writes, `plan` lists the writes that `apply` would make, `status` only judges. */
export type Mode = 'apply' | 'plan' | 'status';

/** The part of a cluster's work that a command or an event is about. */
export type Focus =
  | { readonly kind: 'certificate'; readonly name: string }
  /** Whichever certificates this object is a target of. */
  | { readonly kind: 'target'; readonly target: TargetRef };

/** One visit to one cluster. */
export interface Run {
  readonly cluster: string;
  readonly api: KubeApi;
  readonly clock: Clock;
  readonly mode: Mode;
  readonly intent?: Intent;
  readonly focus?: Focus;
  /** Start no rotation that can wait for its turn in a rollout. */
  readonly deferring?: boolean;
}
