import type { IssuerState } from '../certificates/plan/snapshot.js';
import type { CertificateSpec } from '../certificates/plan/spec.js';
import type { Probe, SyncBundles } from '../certificates/run.js';
import type { KubeApi } from '../kube/api.js';
import type { Locks } from '../util/async.js';
import type { Clock } from '../util/time.js';
import type { Focus, Intent, Mode } from './operation.js';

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
