import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { planRestart } from '../../../../lib/certificates/restart/plan.js';
import { DAY, HOUR, MINUTE, SECOND, timestamp } from '../../../../lib/util/time.js';
import { podWith } from '../../servers/sample-workloads.js';
import { caseWith, END, type Given, OWN_PODS, restartedAt, SINCE, WEBHOOK } from './cases.js';

const NOW = SINCE + HOUR;
const RECREATE = { workload: { spec: { strategy: { type: 'Recreate' } } } };
const PAUSED = { workload: { spec: { paused: true } } };
const NEXT_TRY = (NOW + END) / 2;
const FAILING = { lag: { isFailing: true }, now: END + HOUR };
const LISTED = { isListed: true, lags: [] };
const BETWEEN = { isBetweenPods: true, lags: [], serving: 0 };
const OLD_POD = { replicas: 2, updatedReplicas: 1 };
const NO_QUOTA = { conditions: [{ type: 'ReplicaFailure', status: 'True', message: 'quota' }] };

const after = (at: number, name = 'audit') => ({
  underWay: [{ object: `Deployment/shop/${name}`, at }],
});
const begun = (at: number, status: object = OLD_POD) => ({
  workload: { annotations: restartedAt(at), status },
});
const undone = (at: number) => ({ record: { restarts: [{ object: 'Deployment/shop/hook', at }] } });
const plan = (given: Given) => planRestart(caseWith(given));

describe('the times of a case', () => {
  it.for([
    [100 * DAY, 3 * MINUTE, 10 * MINUTE, MINUTE],
    [6 * MINUTE, 3 * MINUTE, 90 * SECOND, MINUTE],
    [2 * MINUTE, MINUTE, 30 * SECOND, 30 * SECOND],
    [-MINUTE, 0, 0, 0],
  ] as const)('fit into the %i ms that the old leaf has left', ([left, reload, gap, turn]) => {
    const end = SINCE + left;
    expect(caseWith({ lag: { notAfter: end } })).toMatchObject({
      end,
      reloadBy: SINCE + reload,
      lastMoment: end - gap,
      lastTurn: end - turn,
    });
  });

  it('go by the pod whose leaf ends first', () => {
    const lags = [END, END - DAY].flatMap((notAfter) => caseWith({ lag: { notAfter } }).lags);
    expect(caseWith({ lags })).toMatchObject({ end: END - DAY, urgentAt: END - 3 * DAY });
  });

  it.for([
    [END - 50 * DAY, 25 * DAY],
    [END - HOUR, 30 * MINUTE],
    [END - SECOND, MINUTE],
  ] as const)('put the next try sooner as the end nears: %i', ([at, pause]) => {
    expect(caseWith(undone(at)).retryAt).toBe(at + pause);
  });
});

describe('a restart', () => {
  it.for<[string, Given]>([
    ['a pod has had three minutes to reload', { now: SINCE + 3 * MINUTE }],
    ['a pod can never reload', { now: SINCE, lag: { isFrozen: true } }],
    ['a pod fails', { ...FAILING, now: SINCE }],
    ['the workload is listed', { ...LISTED, now: SINCE }],
    ['an unseen pod may be about to fail', { lag: { isSeen: false }, now: END - DAY }],
    ['retire needs proof of an unseen pod', { lag: { isSeen: false }, isDemanded: true }],
    [
      'the last was for another leaf',
      { workload: { annotations: restartedAt(SINCE - DAY, 'old') } },
    ],
    ['the Secret has gone back to the leaf of the last', begun(SINCE - DAY, {})],
    ['it is urgent, whatever the rollout says', { deferring: true, now: END - DAY }],
    ['a gap is the lesser harm', { ...RECREATE, now: END - 10 * MINUTE }],
    [
      'a gap is needed, and the next run comes too late',
      { ...RECREATE, interval: DAY, now: END - 23 * HOUR },
    ],
    [
      'its webhook fails on another name, and admits its pods',
      { ...OWN_PODS, lag: { isUrgent: true, refusedBy: ['other'] } },
    ],
    ['a gap takes away only pods that fail', { ...RECREATE, ...FAILING }],
    ['a working pod admits its successor', OWN_PODS],
    ['breakDeadlock lets its pods in', { ...OWN_PODS, ...FAILING, spec: { breakDeadlock: true } }],
    ['another has taken ten minutes', after(NOW - 10 * MINUTE)],
    [
      'another has kept failing pods waiting for a minute',
      { ...FAILING, ...after(FAILING.now - MINUTE) },
    ],
    ['another is under way in the last minute', { now: END - MINUTE, ...after(END - MINUTE) }],
    ['the rollout that is under way is its own', after(NOW, 'hook')],
    ['the last was undone, and half the time left has passed', { ...undone(NOW), now: NEXT_TRY }],
  ])('is made when %s', ([, given]) => {
    expect(plan(given).approved?.step.workload.name).toBe('hook');
  });

  const HELD = 'Due StaleCertificateServed';
  const PENDING = 'Rotating RestartPending';
  it.for<[string, Given, string, string]>([
    [
      'its pod may yet reload',
      { now: SINCE + 179 * SECOND },
      'Rotating AwaitingReload',
      timestamp(SINCE + 3 * MINUTE),
    ],
    ['its pod was asked too early', { askedAt: SINCE }, 'Rotating AwaitingReload', 'by itself'],
    [
      'one for another certificate began after the leaf came',
      { workload: { annotations: restartedAt(NOW, 'other') } },
      PENDING,
      'is being restarted',
    ],
    ['it has begun', begun(NOW - 9 * MINUTE), PENDING, 'is being restarted'],
    [
      'it is slow, and still makes pods',
      { ...begun(SINCE), lastPodAt: NOW },
      PENDING,
      'is being restarted',
    ],
    [
      'it has made no pod for ten minutes',
      begun(NOW - 10 * MINUTE),
      'Broken RestartFailed',
      '1 old pod',
    ],
    ['its controller has failed', begun(NOW, NO_QUOTA), 'Broken RestartFailed', 'quota'],
    [
      'its old pod has gone, and its controller has failed',
      { ...BETWEEN, ...begun(NOW, NO_QUOTA) },
      'Broken RestartFailed',
      'Calls do not reach Deployment/shop/hook',
    ],
    [
      'its old pod has gone, and its webhook refuses the next',
      { ...BETWEEN, ...begun(NOW, {}), ...OWN_PODS, isDown: true },
      'Broken AdmissionDeadlock',
      'gets no new pod',
    ],
    ['the API server refuses it', { refusal: 'no' }, 'Broken RestartFailed', 'was refused'],
    ['another is under way', after(NOW - 9 * MINUTE), PENDING, 'after Deployment/shop/audit'],
    [
      'another has just begun, though its pods fail',
      { ...FAILING, ...after(FAILING.now) },
      PENDING,
      'after Deployment',
    ],
    [
      'someone else replaces its pods',
      { now: SINCE, lag: { isFrozen: true }, workload: { status: OLD_POD } },
      PENDING,
      'already',
    ],
    ['another leaf is on its way', { isCalm: false }, PENDING, 'has settled'],
    ['a caBundle has just changed', { trustedAt: NOW + SECOND }, PENDING, 'have spread'],
    [
      'its Service would lose its new pods',
      { isPinned: true },
      HELD,
      'a label that its new pods lack',
    ],
    ['the rollout holds it', { deferring: true }, 'Due RolloutDeferred', 'its turn'],
    ['it would leave a gap', RECREATE, HELD, `does so at ${timestamp(END - 10 * MINUTE)}`],
    [
      'its lone pod would stop first',
      { workload: { kind: 'StatefulSet' } },
      HELD,
      'rollout restart statefulset/hook',
    ],
    [
      'its new pod would be refused',
      { ...RECREATE, ...OWN_PODS, now: END - SECOND },
      HELD,
      '"failurePolicy":"Ignore"',
    ],
    ['it is paused', { ...PAUSED, now: END - SECOND }, HELD, 'rollout resume deployment/hook'],
    [
      'it was paused after the restart',
      { workload: { ...PAUSED.workload, annotations: restartedAt(NOW) } },
      HELD,
      'is paused',
    ],
    [
      'the pod has no workload',
      { workload: null },
      HELD,
      'by hand:\nNothing would make hook-1 again',
    ],
    [
      'the pod is of some other controller',
      {
        workload: null,
        lag: { pod: podWith({ ownerReferences: [{ kind: 'ReplicaSet', name: 'a' }] }) },
      },
      HELD,
      'delete pod hook-1\n  sleep 10\n  kubectl -n shop wait',
    ],
    ['it is not allowed', { denial: 'restart is set to never' }, HELD, 'set to never'],
    [
      'it is not allowed, and its pod fails',
      { ...FAILING, denial: 'no' },
      'Broken BadCertificateServed',
      'rollout restart',
    ],
    ['a caller would refuse the new leaf', { stranded: [WEBHOOK] }, HELD, 'Do not restart it'],
    ['the last was undone', undone(NOW), HELD, `tries again at ${timestamp(NEXT_TRY)}`],
    [
      'its failing webhook refuses its pods',
      { ...OWN_PODS, ...FAILING },
      'Broken AdmissionDeadlock',
      'breakDeadlock',
    ],
  ])('is not made when %s', ([, given, verdict, words]) => {
    const { approved, status } = plan(given);
    expect([approved, `${status?.state} ${status?.reason}`]).toEqual([undefined, verdict]);
    expect(status?.message).toContain(words);
  });

  it.for<[string, Given]>([
    ['an unseen pod has long to go', { lag: { isSeen: false } }],
    ['a listed workload has had it', { ...LISTED, ...begun(NOW, {}) }],
    [
      'a listed workload has had it, and an applier has wiped the mark',
      { ...LISTED, ...undone(SINCE) },
    ],
    [
      'a listed workload with a gap has reloaded, and the old leaf ends',
      { ...LISTED, ...RECREATE, hasLoaded: true, now: END },
    ],
    ['a listed workload that is held has reloaded', { ...LISTED, ...RECREATE, hasLoaded: true }],
  ])('is neither made nor mentioned when %s', ([, given]) => {
    const { approved, status } = plan(given);
    expect([approved, status]).toEqual([undefined, undefined]);
  });

  it.for([false, true])(
    'is waited for between its old pod and its new (listed: %s)',
    (isListed) => {
      expect(plan({ ...BETWEEN, ...begun(NOW, {}), isListed })).toEqual({
        isOnItsWay: true,
        revisitAt: NOW + 2 * SECOND,
      });
    },
  );

  it.for<[string, Given, number]>([
    ['a reload', { now: SINCE }, SINCE + 3 * MINUTE],
    ['the rollout', { deferring: true }, END - 2 * DAY],
    ['the last moment', RECREATE, END - 10 * MINUTE],
    ['its next try', undone(NOW), NEXT_TRY],
  ])('that waits for %s asks for a look when that ends', ([, given, time]) => {
    expect(plan(given).revisitAt).toBe(time);
  });
});

it('whatever holds at once, no restart is harmful or repeated, and none is put off for ever', () => {
  const some = <T>(...values: T[]) => fc.constantFrom(...values);
  const seldom = some(false, false, false, true);
  const drawn = fc.record({
    strategy: some('RollingUpdate', 'RollingUpdate', 'Recreate'),
    now: some(SINCE, SINCE + MINUTE, NOW, END - DAY, END - 5 * MINUTE, END - SECOND, END + HOUR),
    ...{ paused: seldom, isDenied: seldom, hasBegun: seldom, isBehind: seldom, deferring: seldom },
    ...{ admitsOwn: seldom, isListed: seldom, isFrozen: seldom },
  });
  let made = 0;
  const property = fc.property(drawn, (facts) => {
    const { strategy, now, paused, isDenied, hasBegun, isBehind, deferring } = facts;
    const { admitsOwn, isListed, isFrozen } = facts;
    const [fails, hasGap] = [now > END, strategy === 'Recreate'];
    const annotations = hasBegun ? restartedAt(now) : undefined;
    const { approved, status, revisitAt } = plan({
      ...{ now, deferring, isListed, denial: isDenied ? 'no' : undefined },
      workload: { annotations, spec: { paused, strategy: { type: strategy } } },
      lag: { isFrozen, isFailing: fails },
      ...(admitsOwn && OWN_PODS),
      ...(isBehind && after(now)),
    });
    const isBarred = paused || isDenied || (admitsOwn && (hasGap || fails));
    const mustWait =
      hasBegun ||
      (hasGap && now < END - 10 * MINUTE) ||
      (deferring && now < END - 2 * DAY) ||
      (isBehind && (fails || now < END - MINUTE)) ||
      (!isListed && !isFrozen && now < SINCE + 3 * MINUTE);

    expect(approved === undefined).toBe(isBarred || mustWait);
    expect(status?.state).toMatch(/^(Rotating|Due|Broken)$/);
    if (!isBarred) expect(revisitAt).toBeGreaterThan(now);
    if (approved) made++;
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
  expect(made).toBeGreaterThan(200);
});
