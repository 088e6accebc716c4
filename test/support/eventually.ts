import { setTimeout } from 'node:timers/promises';
import { Crash } from './crash.js';

/** Asks until the answer is truthy. A check that throws counts as "not yet", but for a `Crash`. */
export async function eventually<T>(
  what: string,
  check: () => T | Promise<T>,
  timeout = 90_000,
): Promise<NonNullable<T>> {
  const deadline = Date.now() + timeout;
  let cause: unknown;
  do {
    try {
      const answer = await check();
      if (answer) return answer;
    } catch (error) {
      if (error instanceof Crash) throw error;
      cause = error;
    }
    await setTimeout(50);
  } while (Date.now() < deadline);
  throw new Error(`Gave up waiting until ${what}`, { cause });
}
