import type { Intent } from '../job/operation.js';
import type { ReasonIn } from '../job/reasons.js';
import type { Run } from '../job/run.js';
import type { Certificate } from '../pki/certificate.js';
import { MINUTE, roughly } from '../util/time.js';
import type { Inputs } from './plan/situation.js';
import type { BundlePropagation, Caller } from './plan/snapshot.js';
import type { CertificateSpec } from './spec.js';

/** What a certificate's pods were seen to serve. */
export interface Served {
  /** `Healthy` only if every ready pod, and at least one, was seen to serve the Secret's leaf. */
  readonly state: 'Healthy' | 'Due' | 'Broken' | 'Unreachable';
  readonly reason: ReasonIn<'live'>;
  readonly message: string;
}

/** Rejects only with a failure of the whole cluster. */
export type Probe = (about: {
  readonly spec: CertificateSpec;
  /** The leaf in the Secret. */
  readonly leaf: Certificate;
  readonly targets: readonly Caller[];
  readonly now: number;
}) => Promise<Served>;

/** Syncs the trust bundles that carry a certificate's CAs, and tells how they stand with `ca`. */
export type SyncBundles = (
  run: Run,
  certificate: string,
  ca?: Certificate,
) => Promise<BundlePropagation>;

export interface CertificateRun extends Run {
  readonly intent?: Intent | undefined;
  /** Given for `status --live`, and for a `retire` that needs proof. */
  readonly probe?: Probe | undefined;
  /** Every certificate of the cluster, in focus or not. */
  readonly neighbours: readonly CertificateSpec[];
  readonly syncBundles: SyncBundles;
}

/** Validity and waits are judged by the cluster's clock, as the replies so far have shown it. */
export function timeIn({ api, clock }: Pick<Run, 'api' | 'clock'>): Pick<Inputs, 'now' | 'skew'> {
  const { offset, margin } = api.clockOffset();
  const ownNow = clock.now();
  return { now: ownNow + offset, skew: offset === 0 ? undefined : { ownNow, margin } };
}

const LARGE_SKEW = MINUTE;

export function skewWarning(offset: number): string[] {
  if (Math.abs(offset) < LARGE_SKEW) return [];
  return [
    `The clock here is ${roughly(Math.round(offset / MINUTE) * MINUTE)} ${offset < 0 ? 'ahead of' : 'behind'} the API server's. certrotor went by the server's. Set the one that is wrong.`,
  ];
}
