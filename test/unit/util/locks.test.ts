import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createLocks } from '../../../lib/util/async.js';

test('work on one key takes turns, even after a failure, and learns that it was overtaken', async () => {
  const locks = createLocks();
  const since = locks.moment();
  const seen: string[] = [];
  const work = (name: string) => async (overtaken: boolean) => {
    seen.push(`${name} starts, overtaken: ${overtaken}`);
    await setImmediate();
    seen.push(`${name} ends`);
    throw new Error(name);
  };
  await Promise.allSettled([
    locks.hold('a', since, work('first')),
    locks.hold('a', since, work('second')),
  ]);
  expect(seen).toEqual([
    'first starts, overtaken: false',
    'first ends',
    'second starts, overtaken: true',
    'second ends',
  ]);
  expect(await locks.hold('a', locks.moment(), async (overtaken) => overtaken)).toBe(false);
});

test('another key does not wait', async () => {
  const locks = createLocks();
  void locks.hold('a', 0, () => new Promise(() => undefined));
  expect(await locks.hold('b', 0, async (overtaken) => overtaken)).toBe(false);
});
