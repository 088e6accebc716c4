import { expect, test } from 'vitest';
import { withSmallHeap } from './small-heap.js';

const allocate = withSmallHeap('allocator.ts');

test('the young generation grows with its limit, and never past it', async () => {
  const [low, high] = (await Promise.all([allocate('8'), allocate('32')])).map(Number);
  expect(low).toBeLessThanOrEqual(8);
  expect(high).toBeGreaterThan(8);
  expect(high).toBeLessThanOrEqual(32);
}, 60_000);
