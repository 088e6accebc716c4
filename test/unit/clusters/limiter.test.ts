import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createLimiter, sharedTurn, type Turn } from '../../../lib/clusters/limiter.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

function tenEndlessTasks(body: (reportProgress: () => void) => unknown) {
  const queue = createLimiter({ concurrency: 2, stallAfter: 1000, maxStalled: 3 }).queue();
  const task = vi.fn(({ reportProgress }: Turn) => new Promise(() => body(reportProgress)));
  for (let i = 0; i < 10; i++) void queue(task);
  return task;
}

test('silent tasks give up their permits, up to the cap', async () => {
  const task = tenEndlessTasks(() => undefined);
  await vi.advanceTimersByTimeAsync(999);
  expect(task).toHaveBeenCalledTimes(2);
  await vi.advanceTimersByTimeAsync(2);
  expect(task).toHaveBeenCalledTimes(4);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(task).toHaveBeenCalledTimes(5);
});

test('tasks that are getting somewhere keep theirs', async () => {
  const task = tenEndlessTasks((reportProgress) => setInterval(reportProgress, 500));
  await vi.advanceTimersByTimeAsync(60_000);
  expect(task).toHaveBeenCalledTimes(2);
});

test('a paced queue starts one task in a turn of the event loop, with permits to spare', async () => {
  vi.useRealTimers();
  const limits = { concurrency: 10, stallAfter: 1000, maxStalled: 0, paced: true };
  const queue = createLimiter(limits).queue();
  const turns: number[] = [];
  let turn = 0;
  for (let i = 0; i < 3; i++) void queue(() => new Promise(() => turns.push(turn)));
  while (turns.length < 3) await nextTurn().then(() => turn++);
  expect(new Set(turns).size).toBe(3);
});

test('a task that fails frees its permit', async () => {
  const queue = createLimiter({ concurrency: 1, stallAfter: 1000, maxStalled: 0 }).queue();
  await expect(queue(() => Promise.reject(new Error('no')))).rejects.toThrow('no');
  expect(await queue(async () => 'next')).toBe('next');
});

test('a short queue does not wait for the end of a long one', async () => {
  const limiter = createLimiter({ concurrency: 1, stallAfter: 1000, maxStalled: 100 });
  const [long, short] = [limiter.queue(), limiter.queue()];
  const order: string[] = [];
  const note = (name: string) => async () => void order.push(name);
  await Promise.all([
    ...Array.from({ length: 50 }, () => long(note('long'))),
    short(note('short')),
  ]);
  expect(order.indexOf('short')).toBeLessThan(3);
});

test('a task that waits for others lends them its permit, and takes it back', async () => {
  const limiter = createLimiter({ concurrency: 1, stallAfter: 1000, maxStalled: 10 });
  const outer = limiter.queue();
  let working = 0;
  const work = async () => {
    expect(++working).toBe(1);
    for (let tick = 0; tick < 20; tick++) await Promise.resolve();
    working--;
  };
  const task = async ({ withoutPermit }: Turn) => {
    await work();
    await Promise.all([1, 2].map(() => withoutPermit(() => limiter.queue()(work))));
    await work();
  };
  // No timer runs here, so no permit is freed for want of patience.
  await Promise.all([1, 2, 3].map(() => outer(task)));
  expect.assertions(12);
});

test('a shared turn is one permit, held until the last of its takers is done', async () => {
  const queue = createLimiter({ concurrency: 1, stallAfter: 1000, maxStalled: 10 }).queue();
  const [ours, theirs] = [sharedTurn(queue), sharedTurn(queue)];
  const granted: string[] = [];
  const [endFirst, endSecond] = await Promise.all([ours(), ours()]);
  const other = theirs().then((end) => (granted.push('theirs'), end));

  endFirst();
  await vi.advanceTimersByTimeAsync(999);
  expect(granted).toEqual([]);

  endSecond();
  void ours().then(() => granted.push('ours again'));
  await vi.advanceTimersByTimeAsync(0);
  expect(granted).toEqual(['theirs']);

  (await other)();
  await vi.advanceTimersByTimeAsync(0);
  expect(granted).toEqual(['theirs', 'ours again']);
});
