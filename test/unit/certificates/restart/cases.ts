// One workload whose pod has not loaded a leaf, with whatever a test changes about that.
import {
  caseOf,
  type Circumstances,
  type Subject,
} from '../../../../lib/certificates/restart/case.js';
import type { Goal, Lag } from '../../../../lib/certificates/restart/lag.js';
import type { RotationRecord } from '../../../../lib/certificates/record/record.js';
import type { CertificateSpec } from '../../../../lib/certificates/spec.js';
import type { Caller } from '../../../../lib/servers/caller.js';
import { DAY, HOUR } from '../../../../lib/util/time.js';
import { HOST, SPEC } from '../../../support/certificates.js';
import { podWith, type WorkloadFields, workloadWith } from '../../servers/sample-workloads.js';

/** When the Secret got the leaf, and when the one before it ends. */
export const SINCE = Date.UTC(2030, 0, 1);
export const END = SINCE + 100 * DAY;

export const WEBHOOK = {
  source: { kind: 'ValidatingWebhookConfiguration', name: 'shop' },
  webhook: 'a.shop.example',
  target: 'validatingwebhookconfiguration/shop/a.shop.example',
  host: HOST,
  service: SPEC.services[0],
} as unknown as Caller;
export const OWN_PODS = { guards: { pods: [WEBHOOK], workload: [] } };

export const restartedAt = (time: number, fingerprint = 'new') => ({
  'restart.certrotor/shop': fingerprint,
  'certrotor/restartedAt': new Date(time).toISOString(),
});

export interface Given
  extends Partial<Omit<Subject, 'workload'>>, Partial<Omit<Circumstances, 'spec' | 'goal'>> {
  /** Null: the pod has none. */
  readonly workload?: WorkloadFields | null;
  readonly lag?: Partial<Lag>;
  readonly spec?: Partial<CertificateSpec>;
  readonly record?: Partial<RotationRecord>;
  readonly isCalm?: boolean;
  readonly trustedAt?: number;
}

export function caseWith({
  workload,
  lag,
  spec,
  record,
  isCalm = true,
  trustedAt = 0,
  ...rest
}: Given = {}) {
  const past = { fingerprint: 'old', notBefore: END - 365 * DAY, notAfter: END, replacedAt: SINCE };
  const goal = {
    since: SINCE,
    leaf: { fingerprint: 'new' },
    record: { pastLeaves: [past], ...record },
    isCalm: () => isCalm,
    trustedAt,
  } as unknown as Goal;
  const seen = {
    since: SINCE,
    isSeen: true,
    isFrozen: false,
    isFailing: false,
    isUrgent: false,
    refusedBy: lag?.isFailing ? [WEBHOOK.target] : [],
  };
  const subject: Subject = {
    workload: workload === null ? undefined : workloadWith(workload),
    lags: [{ pod: podWith(), endpoint: 'hook-1', ...past, ...seen, ...lag }],
    isListed: false,
    serving: 1,
    hasLoaded: false,
    isDown: false,
    isBetweenPods: false,
    guards: { pods: [], workload: [] },
    stranded: [],
    isPinned: false,
    selector: 'app=hook',
    lastPodAt: 0,
    ...rest,
  };
  const { now = SINCE + HOUR } = rest;
  const usual = { now, askedAt: now, deferring: false, isDemanded: false };
  return caseOf(subject, { ...usual, underWay: [], goal, spec: { ...SPEC, ...spec }, ...rest });
}
