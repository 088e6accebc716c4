// What a cluster source is, and the ways of reading that several of them share.

import pLimit from 'p-limit';
import type { KubeApi, ListOptions, Resource } from '../../kube/api.js';
import type { Credentials, Environment } from '../../kube/auth/credentials.js';
import { KubeError } from '../../kube/errors.js';
import type { Gap, Listing } from '../cluster.js';
import type { ClusterSource } from '../settings.js';

export interface SourceContext {
  readonly env: Environment;
  readonly requestTimeout: number;
  /** All that the configuration has, this one included. */
  readonly sources: readonly ClusterSource[];
  /** For whatever is passed over and may be a cluster. Its name need only be unique in the source. */
  readonly reportGap: (gap: Gap) => void;
  /** Lends a connection to the hub, with the credentials behind it. */
  readonly inHub: <T>(work: (api: KubeApi, credentials: Credentials) => Promise<T>) => Promise<T>;
}

/** The remedy for a right that is missing in the hub. */
export const GRANT_HUB =
  'The hub gets its roles whenever a cluster is enrolled, or from the output of certrotor manifests --hub';

export interface HubRight {
  readonly verbs: readonly ('get' | 'list')[];
  readonly resource: Pick<Resource<unknown>, 'apiVersion' | 'plural'>;
  readonly namespace?: string;
}

/** All that certrotor knows of one type of cluster source. */
export interface SourceProvider<S> {
  /** The product that keeps these credentials. certrotor reports their expiry and renews none. */
  readonly owner?: string;
  /** Set where no cluster at all is a mistake in the configuration, and not a fleet yet to come. */
  readonly mustHaveClusters?: true;
  /** What stands in a report's cluster column when the source fails. */
  name(source: S): string;
  /**
   * Rejects with a `KubeError` or `UsageError` if the clusters are unknown. One bad entry is a
   * listing with its error. Credentials that others can write must pass the source's `allow`.
   */
  list(source: S, context: SourceContext): Promise<Listing[]>;
  /** A mistyped namespace or prefix gives an empty list, not an error. */
  whyEmpty(source: S): string;
  /** What `list` needs in the hub. */
  hubRights(source: S): HubRight[];
}

/** Lists a custom resource in the first of its versions that the hub serves. Undefined if none is. */
export async function listServed<T>(
  hub: KubeApi,
  versions: readonly Resource<T>[],
  options: ListOptions,
): Promise<T[] | undefined> {
  for (const resource of versions) {
    try {
      return await hub.list(resource, options);
    } catch (error) {
      if (!(error instanceof KubeError && error.code === 'NotFound')) throw error;
    }
  }
  return undefined;
}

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
