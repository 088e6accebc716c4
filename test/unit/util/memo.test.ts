import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { memoizeBriefly } from '../../../lib/util/memo.js';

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
