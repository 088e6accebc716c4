// How one sweep's requests go to an issuer that the whole fleet shares: a few at a time, all pausing
// when it says "too many", and none once it is plainly down.

import { randomInt } from 'node:crypto';
import pLimit from 'p-limit';
import { type Clock, MINUTE, roughly, SECOND } from '../util/time.js';

export const IN_FLIGHT = 8;
const FIRST_PAUSE = 200;
const LONGEST_PAUSE = 10 * SECOND;
/** How long it may do nothing but throttle. */
const PATIENCE = MINUTE;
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

  const backoff = (round: number): number => Math.min(FIRST_PAUSE * 2 ** round, LONGEST_PAUSE);

  function answered(): void {
    failures = 0;
    throttling = undefined;
  }

  function slowDown({ message, retryAfter }: IssuerError): void {
    const now = clock.now();
    throttling ??= { since: now, rounds: 0 };
    if (now - throttling.since > PATIENCE)
      outage ??= new IssuerError('throttled', `${message}, and has for ${roughly(PATIENCE)}`);
    // Requests that were refused together count once.
    if (now < pausedUntil) return;
    pausedUntil = now + Math.max(backoff(throttling.rounds++), Math.min(retryAfter, PATIENCE));
  }

  async function persist<T>(request: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    for (let attempts = 0; ;) {
      while (!outage && clock.now() < pausedUntil)
        await clock.sleep(pausedUntil - clock.now() + randomInt(FIRST_PAUSE), signal);
      signal?.throwIfAborted();
      if (outage) throw outage;
      try {
        const answer = await request();
        answered();
        return answer;
      } catch (error) {
        if (!(error instanceof IssuerError)) throw error;
        if (error.kind === 'refused') {
          answered();
          throw error;
        }
        if (error.kind === 'throttled') slowDown(error);
        else if (error.kind === 'failing' && ++attempts < ATTEMPTS)
          await clock.sleep(backoff(attempts - 1), signal);
        else {
          if (++failures >= FAILURES_OF_AN_OUTAGE) outage ??= error;
          throw error;
        }
      }
    }
  }

  return (request, signal) => inTurn(() => persist(request, signal));
}
