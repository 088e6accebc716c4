import type { KubeApi, Resource } from '../../kube/api.js';
import type { Credentials } from '../../kube/auth/credentials.js';
import type { Gap, Listing } from '../cluster.js';
import type { ClusterSource } from '../settings.js';

export interface SourceContext {
  readonly requestTimeout: number;
  /** All that the configuration has, this one included. */
  readonly sources: readonly ClusterSource[];
  /** For whatever is passed over and may be a cluster. Its name need only be unique in the source. */
  readonly reportGap: (gap: Gap) => void;
  /** Lends a connection to the hub, with the credentials behind it. */
  readonly inHub: <T>(work: (api: KubeApi, credentials: Credentials) => Promise<T>) => Promise<T>;
}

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
