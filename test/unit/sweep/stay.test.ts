import { describe, expect, it } from 'vitest';
import type { Operation } from '../../../lib/job/operation.js';
import type { Result } from '../../../lib/job/result.js';
import { stayFor } from '../../../lib/sweep/stay.js';
import { DAY, MINUTE, SECOND } from '../../../lib/util/time.js';
import { DELAY, SPEC } from '../../support/certificates.js';

/** For a run that starts at time 0. */
function stayOf(operation: Operation) {
  const stay = stayFor(operation, { certificates: [SPEC] }, 0);
  return (now: number, ...results: Partial<Result>[]) =>
    stay(results.map((each) => ({ name: 'shop', ...each }) as Result), now);
}

it.for<Operation>([
  { kind: 'reconcile' },
  { kind: 'reconcile', wait: true, plan: true },
  { kind: 'status' },
  { kind: 'request', certificate: 'shop', intent: { kind: 'retire', force: false } },
])('%j stays for nothing', (operation) => {
  expect(stayOf(operation)(0, { resumeAt: DELAY, notAfter: MINUTE, awaits: 'pods' })).toBeUndefined();
});

describe('a run that waits', () => {
  const waiting = () => stayOf({ kind: 'reconcile', wait: true });

  it.for<[string, number, Partial<Result>[], number | undefined]>([
    ['leaves when all is done', 0, [{ revisitAt: MINUTE }], undefined],
    ['comes back once for steps that are close', 0, [{ resumeAt: MINUTE }, { resumeAt: DELAY }], DELAY],
    ['leaves a step that is days off', 0, [{ resumeAt: DAY }], undefined],
    ['polls pods that are on their way', 29 * MINUTE, [{ awaits: 'pods' }], 29 * MINUTE + 3 * SECOND],
    ['gives up on pods after half an hour', 30 * MINUTE, [{ awaits: 'pods' }], undefined],
    ['polls for proof', DELAY, [{ awaits: 'proof' }], DELAY + 3 * SECOND],
    ['gives up on proof after three minutes', 3 * MINUTE, [{ awaits: 'proof' }], undefined],
  ])('%s', ([, now, results, next]) => {
    expect(waiting()(now, ...results)).toBe(next);
  });

  it.for<[string, Partial<Result>, number]>([
    ['a minute after the last pod was on its way', { awaits: 'pods' }, 11 * MINUTE],
    ['three minutes after a step', { resumeAt: 12 * MINUTE }, 15 * MINUTE],
  ])('stays for proof until %s', ([, first, end]) => {
    const stay = waiting();
    stay(10 * MINUTE, first);
    expect(stay(end - SECOND, { awaits: 'proof' })).toBe(end + 2 * SECOND);
    expect(stay(end, { awaits: 'proof' })).toBeUndefined();
  });

  it('makes ten visits for a step that is always put off, and counts no poll among them', () => {
    const stay = waiting();
    for (let poll = 0; poll < 20; poll++) stay(0, { awaits: 'pods' });
    const times = Array.from({ length: 10 }, () => stay(0, { resumeAt: DELAY }));
    expect(times).toEqual([...Array(9).fill(DELAY), undefined]);
  });
});

it.for<[string, Partial<Result>, number | undefined]>([
  ['stays for the pods of a leaf that ends soon', { notAfter: 14 * MINUTE, revisitAt: 3 * MINUTE }, 3 * MINUTE],
  ['leaves them to the next if that has ten minutes', { notAfter: 15 * MINUTE, revisitAt: 3 * MINUTE }, undefined],
  ['takes the earlier of two times', { notAfter: MINUTE, revisitAt: DELAY, resumeAt: MINUTE }, MINUTE],
  ['pauses although the time has come', { notAfter: MINUTE, revisitAt: -MINUTE }, SECOND],
  ['ends within four minutes', { notAfter: MINUTE, revisitAt: 4 * MINUTE }, undefined],
  ['leaves where there is nothing to wait for', { notAfter: MINUTE }, undefined],
  ['does not hurry a leaf whose end is unknown', { revisitAt: MINUTE }, undefined],
])('a run on a five-minute schedule %s', ([, result, next]) => {
  const stay = stayOf({ kind: 'reconcile', schedule: { interval: 5 * MINUTE, startedAt: 0 } });
  expect(stay(0, result)).toBe(next);
});
