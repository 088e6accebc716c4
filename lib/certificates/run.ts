import type { Action } from '../job/result.js';
import type { Write } from './record/record.js';
import type { Intent, Probing } from '../job/operation.js';
import type { Run } from '../job/run.js';
import type { Certificate } from '../pki/certificate.js';
import type { ClusterView } from '../servers/view.js';
import { MINUTE, roughly } from '../util/time.js';
import type { Inputs } from './plan/situation.js';
import type { BundlePropagation } from './plan/snapshot.js';
import type { CertificateSpec } from './spec.js';

/** Syncs the trust bundles that carry a certificate's CAs, and tells how they stand with `ca`. */
export type SyncBundles = (
  run: Run,
  certificate: string,
  ca?: Certificate,
) => Promise<BundlePropagation>;

export interface CertificateRun extends Run {
  readonly view: ClusterView;
  /** When the view's reads began, as the cluster's locks count. */
  readonly since: number;
  readonly intent?: Intent | undefined;
  readonly probing: Probing;
  /** Every certificate of the cluster that is known so far, in focus or not. */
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

/** What one run has done for one certificate. The planner sees it as its `Journal`. */
export interface Progress {
  readonly actions: Action[];
  readonly writes: Write[];
  readonly unrecorded: Write[];
  readonly refusals: Map<string, string>;
  /** The revision at which each target last refused a write. */
  readonly refusedAt: Map<string, string>;
  caEntryRefusedAfter?: number;
  /** What this run wrote while someone else applied it. Our write may have taken all their fields. */
  readonly applied: Set<string>;
  /** The view has its Secret and its record as a repair read them, in order. */
  hasReadInOrder?: boolean;
}

export function noProgress(): Progress {
  return {
    actions: [],
    writes: [],
    unrecorded: [],
    refusals: new Map(),
    refusedAt: new Map(),
    applied: new Set(),
  };
}
