// How one sweep's requests go to an issuer that the whole fleet shares: a few at a time, all pausing
// when it says "too many", and none once it is plainly down.

import { randomInt } from 'node:crypto';
import pLimit from 'p-limit';
import { backoff, retry } from '../util/async.js';
import { type Clock, MINUTE, roughly, SECOND } from '../util/time.js';

export const IN_FLIGHT = 8;
const FIRST_PAUSE = 200;
const LONGEST_PAUSE = 10 * SECOND;
/** How long it may do nothing but throttle. */
const MAX_THROTTLED_TIME = MINUTE;
const ATTEMPTS = 3;
/** After this many requests in a row have failed, the rest of the sweep does not wait for theirs. */
const FAILURES_OF_AN_OUTAGE = 3;

/** A request that an issuer did not fulfil. The message is safe to show. */
export class IssuerError extends Error {
  override readonly name = 'IssuerError';

  constructor(
    /** `failing` may pass in a moment. `silent` has used up its time, and `refused` would be again. */
    readonly kind: 'throttled' | 'failing' | 'silent' | 'refused',
    message: string,
    readonly retryAfter = 0,
  ) {
    super(message);
  }
}

/** `signal` is that of the run which waits. A request that is under way ends by its own deadline. */
export type Pacer = <T>(request: () => Promise<T>, signal?: AbortSignal) => Promise<T>;

export function createPacer(clock: Clock): Pacer {
  const inTurn = pLimit(IN_FLIGHT);
  let outage: IssuerError | undefined;
  let failures = 0;
  let throttling: { readonly since: number; rounds: number } | undefined;
  let pausedUntil = 0;

  function answered(): void {
    failures = 0;
    throttling = undefined;
  }

  function slowDown({ message, retryAfter }: IssuerError): void {
    const now = clock.now();
    throttling ??= { since: now, rounds: 0 };
    if (now - throttling.since > MAX_THROTTLED_TIME)
      outage ??= new IssuerError(
        'throttled',
        `${message}, and has for ${roughly(MAX_THROTTLED_TIME)}`,
      );
    // Requests that were refused together count once.
    if (now < pausedUntil) return;
    const pause = backoff(throttling.rounds++, FIRST_PAUSE, LONGEST_PAUSE);
    pausedUntil = now + Math.max(pause, Math.min(retryAfter, MAX_THROTTLED_TIME));
  }

  function persist<T>(request: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    let attempts = 0;

    async function attempt(): Promise<T> {
      while (!outage && clock.now() < pausedUntil)
        await clock.sleep(pausedUntil - clock.now() + randomInt(FIRST_PAUSE), signal);
      signal?.throwIfAborted();
      if (outage) throw outage;
      const answer = await request();
      answered();
      return answer;
    }

    function pauseAfter(error: unknown): number | undefined {
      if (!(error instanceof IssuerError) || error === outage) return undefined;
      if (error.kind === 'throttled') {
        slowDown(error);
        // The next attempt waits with all the others.
        return 0;
      }
      if (error.kind === 'failing' && ++attempts < ATTEMPTS)
        return backoff(attempts - 1, FIRST_PAUSE, LONGEST_PAUSE);
      if (error.kind === 'refused') answered();
      else if (++failures >= FAILURES_OF_AN_OUTAGE) outage ??= error;
      return undefined;
    }

    return retry(attempt, pauseAfter, { clock, signal });
  }

  return (request, signal) => inTurn(() => persist(request, signal));
}
