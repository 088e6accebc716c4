import { expect, it } from 'vitest';
import { isStarting, PODS } from '../../../lib/servers/pods.js';
import { HOUR, MINUTE, SECOND } from '../../../lib/util/time.js';

const NOW = Date.UTC(2030, 0, 1);
const ago = (time: number) => new Date(NOW - time).toISOString();

/** Each time is how long ago it was. */
interface Life {
  readonly created: number;
  readonly phase?: string;
  /** When its container last started. Omitted: that is not running. */
  readonly running?: number;
  readonly restartCount?: number;
  readonly isReady?: boolean;
  /** When its readiness last changed. */
  readonly changed?: number;
  readonly isProbed?: boolean;
  readonly isDeleted?: boolean;
}

function podWith({ created, phase = 'Running', running, changed = created, ...life }: Life) {
  const { restartCount = 0, isReady, isProbed = true, isDeleted } = life;
  const state = running === undefined ? {} : { running: { startedAt: ago(running) } };
  return PODS.schema.parse({
    metadata: {
      name: 'a',
      creationTimestamp: ago(created),
      deletionTimestamp: isDeleted ? ago(0) : undefined,
    },
    spec: { containers: [{ readinessProbe: isProbed ? {} : undefined }] },
    status: {
      phase,
      startTime: ago(created),
      conditions: [
        { type: 'Ready', status: isReady ? 'True' : 'False', lastTransitionTime: ago(changed) },
      ],
      containerStatuses: [{ state, restartCount }],
    },
  });
}

const UNPROBED = { created: HOUR, isReady: true, isProbed: false };
const RESTARTED = { created: HOUR, running: 10 * SECOND, restartCount: 1 };

it.for<[string, Life]>([
  ['has been Pending for four minutes', { created: 4 * MINUTE, phase: 'Pending' }],
  ['is new and has never been ready', { created: MINUTE, running: 50 * SECOND }],
  ['has waited long for its Secret, and has just got it', { created: HOUR, running: SECOND }],
  ['was ready until its container restarted just now', { ...RESTARTED, changed: 12 * SECOND }],
  ['has just started, and is ready for want of a probe', { ...UNPROBED, running: 5 * SECOND }],
])('a pod that %s is starting', ([, life]) => {
  expect(isStarting(podWith(life), NOW)).toBe(true);
});

it.for<[string, Life]>([
  ['has been Pending for five minutes', { created: 5 * MINUTE, phase: 'Pending' }],
  ['has run for five minutes and never been ready', { created: HOUR, running: 5 * MINUTE }],
  ['is new, but has been ready already', { created: MINUTE, running: MINUTE, changed: SECOND }],
  ['waits to be restarted', { created: HOUR, changed: MINUTE, restartCount: 3 }],
  ['has been unready for an hour, however often it restarts', { ...RESTARTED, restartCount: 14 }],
  ['is being deleted', { created: SECOND, phase: 'Pending', isDeleted: true }],
  ['has passed its probe', { created: SECOND, running: SECOND, isReady: true }],
  ['has no probe, and has had time to listen', { ...UNPROBED, running: 30 * SECOND }],
])('a pod that %s is not starting', ([, life]) => {
  expect(isStarting(podWith(life), NOW)).toBe(false);
});
