/** Remembers the latest `limit` results of a pure function. */
export function memoize<T>(limit: number, compute: (key: string) => T): (key: string) => T {
  const known = new Map<string, { readonly value: T }>();
  return (key) => {
    const entry = known.get(key) ?? { value: compute(key) };
    known.set(key, entry);
    for (const oldest of known.keys()) {
      if (known.size <= limit) break;
      known.delete(oldest);
    }
    return entry.value;
  };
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
