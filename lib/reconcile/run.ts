import type { KubeApi } from '../kube/api.js';
import type { Intent } from '../rotation/intent.js';
import type { Clock } from '../util/clock.js';

/** `apply` writes, `plan` lists the writes that `apply` would make, `status` only judges. */
export type Mode = 'apply' | 'plan' | 'status';

/** One visit to one cluster. */
export interface Run {
  readonly cluster: string;
  readonly api: KubeApi;
  readonly clock: Clock;
  readonly mode: Mode;
  readonly intent?: Intent;
}
