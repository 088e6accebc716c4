import pLimit from 'p-limit';
import { KubeError } from '../../kube/errors.js';
import type { Listing } from '../cluster.js';

const FETCHES_AT_ONCE = 16;

/** An entry whose content takes a request of its own. */
export interface Versioned {
  /** Changes whenever the listing would. Undefined if the store does not say. */
  readonly version: string | undefined;
  /** Undefined if the entry has gone since it was listed. */
  fetch(): Promise<Listing | undefined>;
}

const fetched = new WeakMap<object, ReadonlyMap<string | undefined, Listing>>();

/** Fetches the entries that are new, changed or unusable since this source was last read. */
export async function fetchChanged(
  source: object,
  entries: readonly Versioned[],
): Promise<Listing[]> {
  const before = fetched.get(source);
  const now = new Map<string | undefined, Listing>();
  const limit = pLimit(FETCHES_AT_ONCE);
  try {
    const listings = await limit.map(entries, async (entry) => {
      const listing = before?.get(entry.version) ?? (await entry.fetch());
      if (listing && entry.version && !(listing.credentials instanceof KubeError))
        now.set(entry.version, listing);
      return listing ?? [];
    });
    fetched.set(source, now);
    return listings.flat();
  } finally {
    limit.clearQueue();
  }
}
