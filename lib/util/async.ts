import { type Clock, systemClock } from './time.js';

/** Whether the work ended in that many milliseconds. If not it goes on, with nobody waiting. */
export async function endsWithin(work: Promise<unknown>, limit?: number): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<boolean>((resolve) => {
    if (limit !== undefined) timer = setTimeout(resolve, Math.max(limit, 0), false);
  });
  try {
    return await Promise.race([work.then(() => true), late]);
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Shares one run among callers that come together, yet gives each the result of a run that began
 * after its call: at most one is under way, and one more is waiting.
 */
export function latest<T>(work: () => Promise<T>): () => Promise<T> {
  let previous: Promise<unknown> = Promise.resolve();
  let waiting: Promise<T> | undefined;
  return () => {
    waiting ??= previous.then(() => {
      waiting = undefined;
      return work();
    });
    previous = waiting.catch(() => undefined);
    return waiting;
  };
}

/** Lets one piece of work at a time have a key, in the order of asking. */
export interface Locks {
  /** A point in time, to be given to `hold`. */
  moment(): number;
  /** `overtaken` says that someone has had the key after `since`, so that what was read then is old. */
  hold<T>(key: string, since: number, work: (overtaken: boolean) => Promise<T>): Promise<T>;
}

/** It remembers every key, so it suits a small set of them. */
export function createLocks(): Locks {
  /** For each key, the moment at which the last in line gives it back. */
  const released = new Map<string, Promise<number>>();
  let releases = 0;
  return {
    moment: () => releases,
    hold(key, since, work) {
      const result = (released.get(key) ?? Promise.resolve(0)).then((at) => work(at > since));
      const release = (): number => ++releases;
      released.set(key, result.then(release, release));
      return result;
    },
  };
}

/** Stops waiting when the signal aborts, for work that takes no signal itself. */
export async function orAbort<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  let stop = (): void => undefined;
  const aborted = new Promise<void>((resolve) => (stop = resolve));
  if (signal.aborted) stop();
  signal.addEventListener('abort', stop);
  try {
    await Promise.race([work, aborted]);
    signal.throwIfAborted();
    return await work;
  } finally {
    signal.removeEventListener('abort', stop);
  }
}

/** The milliseconds to wait after a failure, or undefined to give up. The first failure is 1. */
export type RetryPolicy = (error: unknown, failures: number) => number | undefined;

/** Rejects with the last attempt's error, also when the signal ends a pause. */
export async function retry<T>(
  attempt: () => Promise<T>,
  pauseAfter: RetryPolicy,
  { clock = systemClock, signal }: { readonly clock?: Clock; readonly signal?: AbortSignal } = {},
): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      const pause = pauseAfter(error, failures);
      if (pause) await clock.sleep(pause, signal).catch(() => undefined);
      if (pause === undefined || signal?.aborted) throw error;
    }
  }
}

/** A pause that doubles with each round, from round 0. */
export function backoff(round: number, first: number, longest: number): number {
  return Math.min(first * 2 ** round, longest);
}
