import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createLimiter } from '../../../lib/clusters/limiter.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

function tenEndlessTasks(body: (alive: () => void) => unknown) {
  const slots = createLimiter({ concurrency: 2, patience: 1000, maxStalled: 3 });
  const task = vi.fn((alive: () => void) => new Promise(() => body(alive)));
  for (let i = 0; i < 10; i++) void slots(task);
  return task;
}

test('silent tasks give up their slots, up to the cap', async () => {
  const task = tenEndlessTasks(() => undefined);
  await vi.advanceTimersByTimeAsync(999);
  expect(task).toHaveBeenCalledTimes(2);
  await vi.advanceTimersByTimeAsync(2);
  expect(task).toHaveBeenCalledTimes(4);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(task).toHaveBeenCalledTimes(5);
});

test('tasks that are getting somewhere keep theirs', async () => {
  const task = tenEndlessTasks((alive) => setInterval(alive, 500));
  await vi.advanceTimersByTimeAsync(60_000);
  expect(task).toHaveBeenCalledTimes(2);
});

test('a task that fails frees its slot', async () => {
  const slots = createLimiter({ concurrency: 1, patience: 1000, maxStalled: 0 });
  await expect(slots(() => Promise.reject(new Error('no')))).rejects.toThrow('no');
  expect(await slots(async () => 'next')).toBe('next');
});
