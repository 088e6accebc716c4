// The ways in which a workload can be set up.
import { MINUTE, SECOND } from '../../../../lib/util/time.js';
import type { Random } from './scheduler.js';

/** For each way to load the Secret, the times that a pod may take over a new one. */
export const LAGS = {
  reloads: [0, 20 * SECOND, 90 * SECOND],
  mixed: [0, 20 * SECOND, 90 * SECOND, 10 * MINUTE, Infinity, Infinity],
  once: [Infinity],
  subPath: [Infinity],
  env: [Infinity],
};

/** `surge` starts a pod before it stops one, and `rolling` stops one first. */
const STRATEGIES = {
  Deployment: ['surge', 'surge', 'surge', 'surge', 'rolling', 'Recreate', 'paused'],
  StatefulSet: ['rolling', 'rolling', 'rolling', 'OnDelete'],
  DaemonSet: ['rolling', 'rolling', 'surge', 'OnDelete'],
} as const;

export interface Shape {
  readonly kind: keyof typeof STRATEGIES;
  readonly strategy: (typeof STRATEGIES)[Shape['kind']][number];
  readonly replicas: number;
  readonly loading: keyof typeof LAGS;
  /** From when a pod has its Secret until it is ready. */
  readonly startup: number;
  /** How long its controller takes to notice a change. */
  readonly reaction: number;
  readonly admitsOwnPods: boolean;
  /** Argo CD's Replace puts the pod template back. Flux leaves the annotations of others. */
  readonly applier: 'Flux' | 'Argo CD';
  /** The setting. With `denied` it is `auto`, and RBAC does not allow the patch. */
  readonly restart: 'auto' | 'never' | 'listed' | 'denied';
}

export const PLAIN: Shape = {
  kind: 'Deployment',
  strategy: 'surge',
  replicas: 2,
  loading: 'reloads',
  startup: 0,
  reaction: 0,
  admitsOwnPods: false,
  applier: 'Flux',
  restart: 'auto',
};

export function drawShape({ chance, pick }: Random): Shape {
  const kind = pick(['Deployment', 'Deployment', 'StatefulSet', 'DaemonSet'] as const);
  return {
    kind,
    strategy: pick(STRATEGIES[kind]),
    replicas: pick([1, 2, 2, 3]),
    loading: pick(['reloads', 'reloads', 'mixed', 'once', 'once', 'subPath', 'env']),
    startup: pick([0, 5 * SECOND, 40 * SECOND, 4 * MINUTE]),
    reaction: pick([0, 0, SECOND]),
    admitsOwnPods: chance(0.3),
    applier: pick(['Flux', 'Argo CD']),
    restart: pick(['auto', 'auto', 'auto', 'auto', 'auto', 'listed', 'listed', 'never', 'denied']),
  };
}

/** One that needs a restart for each leaf and may have it, so that two must take turns. */
export function drawRestartable(random: Random): Shape {
  const shape = drawShape(random);
  const isFree =
    !isInert(shape) && !leavesGap(shape) && shape.restart !== 'never' && shape.restart !== 'denied';
  return isFree && shape.loading !== 'reloads' ? shape : drawRestartable(random);
}

export const isInert = ({ strategy }: Shape) => strategy === 'paused' || strategy === 'OnDelete';

/** Whether a rollout has a time with no ready pod. */
export const leavesGap = ({ strategy, replicas }: Shape) =>
  strategy === 'Recreate' || (strategy === 'rolling' && replicas === 1);
