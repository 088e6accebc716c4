import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { createPacer, IN_FLIGHT, IssuerError } from '../../../lib/issuers/pacer.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const sleep = (time: number) => new Promise<void>((resolve) => setTimeout(resolve, time));

/** Sends this many requests at once to an issuer that takes 10 ms for each. */
async function send(count: number, answer: (now: number) => IssuerError | undefined) {
  const start = Date.now();
  const paced = createPacer({ now: () => Date.now(), sleep });
  const times: number[] = [];
  let [inFlight, most] = [0, 0];
  const request = async () => {
    times.push(Date.now() - start);
    most = Math.max(most, ++inFlight);
    await sleep(10);
    inFlight--;
    const error = answer(Date.now() - start);
    if (error) throw error;
  };
  const all = Promise.allSettled(Array.from({ length: count }, () => paced(request)));
  await vi.runAllTimersAsync();
  const causes = (await all).flatMap((each) =>
    each.status === 'rejected' ? each.reason.message : [],
  );
  return { times, most, causes };
}

test('only a few requests are in flight', async () => {
  expect(await send(100, () => undefined)).toMatchObject({ most: IN_FLIGHT, causes: [] });
});

test('all pause when one is throttled, for longer each time, and none is lost', async () => {
  const { times, causes } = await send(100, (now) =>
    now < 5000 ? new IssuerError('throttled', 'slow down') : undefined,
  );
  expect(causes).toEqual([]);
  expect(times.filter((time) => time < 5000).length).toBeLessThanOrEqual(5 * IN_FLIGHT);
});

test('Retry-After is obeyed', async () => {
  const { times } = await send(1, (now) =>
    now < 100 ? new IssuerError('throttled', '', 3000) : undefined,
  );
  expect(times[1]).toBeGreaterThanOrEqual(3000);
});

test('an issuer that does nothing but throttle is given up on', async () => {
  const { causes, times } = await send(100, () => new IssuerError('throttled', 'slow down'));
  expect(new Set(causes)).toEqual(new Set(['slow down, and has for 60s']));
  expect(Math.max(...times)).toBeLessThan(75_000);
});

test('a passing failure is tried again', async () => {
  const { causes } = await send(20, (now) =>
    now < 300 ? new IssuerError('failing', 'busy') : undefined,
  );
  expect(causes).toEqual([]);
});

test.for(['failing', 'silent'] as const)(
  'a %s issuer is not asked for every certificate',
  async (kind) => {
    const { causes, times } = await send(1000, () => new IssuerError(kind, 'down'));
    expect(causes).toHaveLength(1000);
    expect(times.length).toBeLessThan(4 * IN_FLIGHT);
  },
);

test("one certificate's refusal is not another's", async () => {
  const { causes, times } = await send(100, (now) =>
    now < 15 ? new IssuerError('refused', 'no') : undefined,
  );
  expect([causes.length, times.length]).toEqual([IN_FLIGHT, 100]);
});
