import { type Authenticator, createAuthenticator } from '../kube/authenticator.js';
import { connect, type Connection, refusedConnection } from '../kube/client.js';
import type { Credentials, Environment } from '../kube/credentials.js';
import { KubeError } from '../kube/errors.js';
import type { ConnectOptions } from '../kube/session.js';
import { systemClock } from '../util/clock.js';
import { digest } from '../util/digest.js';
import type { Labels } from '../util/selector.js';

export interface Cluster {
  readonly name: string;
  readonly labels: Labels;
  /** Where it was found, for messages. */
  readonly source: string;
  /** Never throws: with unusable credentials, each request fails. The caller closes it. */
  connect(options: ConnectOptions): Connection;
}

/** What a source knows of a cluster: its credentials, or why there are none. */
export interface Listing extends Omit<Cluster, 'connect'> {
  readonly credentials: Credentials | KubeError;
}

const revisions = new WeakMap<Cluster, string>();

/**
 * Clusters with the very same login share its tokens, so one plugin run serves them all. One that
 * is listed as before stays the same object, and so keeps its tokens, connections and watches.
 */
export function toClusters(
  listings: readonly Listing[],
  env: Environment,
  before: readonly Cluster[] = [],
): Cluster[] {
  const unchanged = new Map(before.map((cluster) => [revisions.get(cluster), cluster]));
  const authenticators = new Map<string, Authenticator>();

  function toCluster({ credentials, ...cluster }: Listing): Cluster {
    if (credentials instanceof KubeError) {
      return { ...cluster, connect: () => refusedConnection(credentials) };
    }
    const key = JSON.stringify(credentials.login);
    const authenticator =
      authenticators.get(key) ??
      createAuthenticator(credentials.login, { env, clock: systemClock });
    authenticators.set(key, authenticator);
    return { ...cluster, connect: (options) => connect(credentials, authenticator, options) };
  }

  return listings.map((listing) => {
    const failure = listing.credentials instanceof KubeError && listing.credentials.message;
    const revision = digest(JSON.stringify([listing, failure]));
    const cluster = unchanged.get(revision) ?? toCluster(listing);
    revisions.set(cluster, revision);
    return cluster;
  });
}

/** Hands back a `KubeError` in place of throwing it, so that it fails one cluster alone. */
export function orFailure<T>(attempt: () => T): T | KubeError {
  try {
    return attempt();
  } catch (error) {
    if (error instanceof KubeError) return error;
    throw error;
  }
}
