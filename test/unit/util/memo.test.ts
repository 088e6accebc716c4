import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createCache, memoizeBriefly } from '../../../lib/util/memo.js';
import { systemClock } from '../../../lib/util/time.js';

test('a brief memo lasts until the event loop moves on, each time', async () => {
  const boxed = memoizeBriefly(2, (key) => ({ key }));
  for (let turn = 0; turn < 2; turn++) {
    const first = boxed('a');
    expect(boxed('a')).toBe(first);
    await setImmediate();
    expect(boxed('a')).not.toBe(first);
  }
});

test('a brief memo drops its oldest result beyond its limit', () => {
  const boxed = memoizeBriefly(2, (key) => ({ key }));
  const [first, , last] = ['a', 'b', 'c'].map((key) => boxed(key));
  expect(boxed('c')).toBe(last);
  expect(boxed('a')).not.toBe(first);
});

const at = (now: number) => ({ ...systemClock, now: () => now });

test('a cache loads again when its value expires, is too old for the caller, or the clock goes back', async () => {
  let loads = 0;
  const cache = createCache<number>({ expiresAt: (value) => value * 100 });
  const get = (now: number, maxAge?: number) => cache(async () => ++loads, at(now), maxAge);
  expect(await Promise.all([get(0), get(0, 0)])).toEqual([1, 1]);
  expect([await get(99), await get(100)]).toEqual([1, 2]);
  expect([await get(109, 10), await get(110, 10), await get(90, 10)]).toEqual([2, 3, 4]);
});

test('a cache keeps a failure only if told to', async () => {
  const fail = () => Promise.reject(new Error('down'));
  const [plain, patient] = [createCache<string>(), createCache<string>({ failureLifetime: 10 })];
  for (const cache of [plain, patient]) await expect(cache(fail, at(0))).rejects.toThrow('down');
  expect(await plain(async () => 'up', at(0))).toBe('up');
  await expect(patient(async () => 'up', at(9))).rejects.toThrow('down');
  expect(await patient(async () => 'up', at(10))).toBe('up');
});
