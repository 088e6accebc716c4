import { STATES } from './result.js';
import type { Result } from './result.js';

const natural = new Intl.Collator('en', { numeric: true });

/** Worst first, then by cluster and name, with `prod-2` before `prod-10`. */
export function worstFirst<T extends Result>(results: readonly T[]): T[] {
  return results.toSorted(
    (a, b) =>
      STATES.indexOf(a.state) - STATES.indexOf(b.state) ||
      natural.compare(a.cluster, b.cluster) ||
      natural.compare(a.name, b.name),
  );
}
