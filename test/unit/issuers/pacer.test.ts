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

/** One request at a time, by a clock that only pauses move. */
function oneByOne() {
  let now = 0;
  const clock = { now: () => now, sleep: async (time: number) => void (now += time) };
  const paced = createPacer(clock);
  /** One request, which meets these errors and then succeeds. */
  const send = (...errors: IssuerError[]) =>
    paced(async () => {
      const error = errors.shift();
      if (error) throw error;
      return 'signed';
    }).catch((error: Error) => error.message);
  return { clock, send };
}

test('a Retry-After of more than ten seconds is obeyed', async () => {
  const { clock, send } = oneByOne();
  await send(new IssuerError('throttled', 'slow down', 30_000));
  expect(clock.now()).toBeGreaterThanOrEqual(30_000);
});

test('failures with answers between them are not in a row', async () => {
  const { send } = oneByOne();
  for (let round = 0; round < 3; round++) {
    await send(new IssuerError('silent', 'no answer'));
    await send(new IssuerError('refused', 'not this name'));
  }
  expect(await send()).toBe('signed');
});

test('two throttled requests a minute apart, with an answer between, are no outage', async () => {
  const { clock, send } = oneByOne();
  await send(new IssuerError('throttled', 'slow down'), new IssuerError('refused', 'not this'));
  await clock.sleep(61_000);
  expect(await send(new IssuerError('throttled', 'slow down'))).toBe('signed');
});
