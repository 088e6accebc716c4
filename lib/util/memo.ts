import type { Clock } from './time.js';

/** Gives the value that is kept for a key, or computes and keeps it. */
export type Memo<T> = (key: string, compute: (key: string) => T) => T;

/** Past `limit` keys, it forgets the oldest. */
export function createMemo<T>(limit = Infinity): Memo<T> {
  const known = new Map<string, { readonly value: T }>();
  return (key, compute) => {
    const kept = known.get(key);
    if (kept) return kept.value;
    const value = compute(key);
    known.set(key, { value });
    const [oldest = key] = known.keys();
    if (known.size > limit) known.delete(oldest);
    return value;
  };
}

/** Remembers the latest `limit` results of a pure function. */
export function memoize<T>(limit: number, compute: (key: string) => T): (key: string) => T {
  const memo = createMemo<T>(limit);
  return (key) => memo(key, compute);
}

/**
 * Like `memoize`, but forgets everything before the event loop moves on. It suits values that one
 * piece of work meets many times and the next does not: they are let go while they are cheap to collect.
 */
export function memoizeBriefly<T>(limit: number, compute: (key: string) => T): (key: string) => T {
  let current: ((key: string) => T) | undefined;
  return (key) => {
    if (!current) process.nextTick(() => (current = undefined));
    current ??= memoize(limit, compute);
    return current(key);
  };
}

/** Computes a value when it is first asked for. */
export function once<T>(compute: () => T): () => T {
  let known: { readonly value: T } | undefined;
  return () => (known ??= { value: compute() }).value;
}

/** Computes one value for each object, such as a sweep or a view, and lets it go with that. */
export function oncePer<Key extends object, T>(compute: (key: Key) => T): (key: Key) => T {
  const known = new WeakMap<Key, () => T>();
  return (key) => {
    const own = known.get(key) ?? once(() => compute(key));
    known.set(key, own);
    return own();
  };
}

export interface CacheOptions<T> {
  /** When a value must be loaded again, however young it is. */
  readonly expiresAt?: (value: T) => number;
  /** How long a failure is given to later callers too. */
  readonly failureLifetime?: number;
}

/** Gives the last value if it is younger than `maxAge` and has not expired, or else loads it. */
export type Cache<T> = (load: () => Promise<T>, clock: Clock, maxAge?: number) => Promise<T>;

/** For one value that goes out of date. Callers share a load that is under way. */
export function createCache<T>({ expiresAt, failureLifetime = 0 }: CacheOptions<T> = {}): Cache<T> {
  let last: Promise<T> | undefined;
  /** Undefined while a load is under way. */
  let settled: { readonly at: number; readonly lifetime: number } | undefined;
  return (load, clock, maxAge = Infinity) => {
    // A clock that is set back must not keep a value for longer.
    const isStale =
      settled && Math.abs(clock.now() - settled.at) >= Math.min(settled.lifetime, maxAge);
    if (last && !isStale) return last;
    last = load();
    settled = undefined;
    const settle = (lifetime: number): void => {
      settled = { at: clock.now(), lifetime };
    };
    last.then(
      (value) => settle((expiresAt?.(value) ?? Infinity) - clock.now()),
      () => settle(failureLifetime),
    );
    return last;
  };
}
