import type { Clock } from '../util/clock.js';

/** The last answer while it is younger than `maxAge`, else a new one. Callers share each load. */
export function cached<T>(
  clock: Clock,
  load: () => Promise<T>,
  retryAfter: number,
): (maxAge: number) => Promise<T> {
  let last: { readonly value: Promise<T>; readonly at: number; failed: boolean } | undefined;
  return (maxAge) => {
    const age = last ? Math.abs(clock.now() - last.at) : Infinity;
    if (last && age < (last.failed ? retryAfter : maxAge)) return last.value;
    const entry = { value: load(), at: clock.now(), failed: false };
    entry.value.catch(() => (entry.failed = true));
    last = entry;
    return entry.value;
  };
}
