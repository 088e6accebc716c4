import { expect, test } from 'vitest';
import { createPacer, IssuerError } from '../../../lib/issuers/pacer.js';

function setUp() {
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
  const { clock, send } = setUp();
  await send(new IssuerError('throttled', 'slow down', 30_000));
  expect(clock.now()).toBeGreaterThanOrEqual(30_000);
});

test('failures with answers between them are not in a row', async () => {
  const { send } = setUp();
  for (let round = 0; round < 3; round++) {
    await send(new IssuerError('silent', 'no answer'));
    await send(new IssuerError('refused', 'not this name'));
  }
  expect(await send()).toBe('signed');
});

test('two throttled requests a minute apart, with an answer between, are no outage', async () => {
  const { clock, send } = setUp();
  await send(new IssuerError('throttled', 'slow down'), new IssuerError('refused', 'not this'));
  await clock.sleep(61_000);
  expect(await send(new IssuerError('throttled', 'slow down'))).toBe('signed');
});
