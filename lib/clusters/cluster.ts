import { type Authenticator, createAuthenticator } from '../kube/auth/authenticator.js';
import type { Credentials, Environment } from '../kube/auth/credentials.js';
import { type CredentialSummary, summariseCredential } from '../kube/auth/expiry.js';
import { connect, type Connection, refusedConnection } from '../kube/client.js';
import { KubeError } from '../kube/errors.js';
import type { ConnectOptions } from '../kube/transport/session.js';
import type { Labels } from '../util/selector.js';
import { systemClock } from '../util/time.js';
import { digest } from '../util/values.js';
import type { Enrollment } from './enrollment.js';
import type { Allow, Renew } from './settings.js';

/** Where a credential is kept, for whoever renews it. */
export type CredentialLocation =
  | { readonly kind: 'file'; readonly path: string; readonly context: string }
  | {
      /** A Secret in the hub, by the type of source that found it. */
      readonly kind: 'secrets' | 'argocd' | 'clusterApi';
      readonly namespace: string;
      readonly name: string;
      readonly key: string;
    }
  | { readonly kind: 'awsSecretsManager'; readonly arn: string; readonly region?: string };

export interface Cluster {
  readonly name: string;
  readonly labels: Labels;
  /** Where it was found, for messages. */
  readonly source: string;
  readonly store?: CredentialLocation;
  /** Set when `enroll` made its credential. */
  readonly enrollment?: Enrollment | undefined;
  /** Set when its source has `renew`, or it was enrolled. `allow` is there for every source but your own files. */
  readonly renewal?: { readonly renew: Renew; readonly allow?: Allow };
  /** The index of its source in the configuration. */
  readonly origin?: number;
  /**
   * Set when this stands for a source or file that could not be read, and not for one cluster.
   * Any cluster may be in there, so no selector or glob leaves it out.
   */
  readonly unreadable?: KubeError;
  /** Never throws: with unusable credentials, each request fails. The caller closes it. */
  connect(options: ConnectOptions): Connection;
  /** Obtains the credential as a request would, which may run its plugin. */
  credential?(signal: AbortSignal): Promise<CredentialSummary>;
  /** As they were listed. A function, so that a cluster that is logged shows none of it. */
  credentials?(): Credentials;
}

/** What a source knows of a cluster: its credentials, or why there are none. */
export interface Listing extends Omit<Cluster, 'connect' | 'credential' | 'credentials'> {
  readonly credentials: Credentials | KubeError;
}

/** Something that is left out of the fleet or its work, though nothing has failed. */
export interface Gap {
  /** Tells it from the others, and stays the same from one reading to the next. */
  readonly name: string;
  readonly reason: 'NothingMatches' | 'NoLongerCovered' | 'Forbidden' | 'NotFound';
  readonly message: string;
}

/** The listing for a source or file whose clusters are unknown. */
export function unreadable(place: string, labels: Labels, cause: KubeError): Listing {
  return { name: place, source: place, labels, unreadable: cause, credentials: cause };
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
  return listings.map((listing) => {
    const revision = revisionOf(listing);
    return unchanged.get(revision) ?? create(listing, revision, env, authenticators);
  });
}

/** As `toClusters`, for one. */
export function toCluster(listing: Listing, env: Environment, before?: Cluster): Cluster {
  const revision = revisionOf(listing);
  if (before && revisions.get(before) === revision) return before;
  return create(listing, revision, env, new Map());
}

function revisionOf(listing: Listing): string {
  const failure = listing.credentials instanceof KubeError && listing.credentials.message;
  return digest(JSON.stringify([listing, failure]));
}

function create(
  { credentials, ...described }: Listing,
  revision: string,
  env: Environment,
  authenticators: Map<string, Authenticator>,
): Cluster {
  const cluster = { ...described, ...connector(credentials, env, authenticators) };
  revisions.set(cluster, revision);
  return cluster;
}

function connector(
  credentials: Listing['credentials'],
  env: Environment,
  authenticators: Map<string, Authenticator>,
): Pick<Cluster, 'connect' | 'credential' | 'credentials'> {
  if (credentials instanceof KubeError) return { connect: () => refusedConnection(credentials) };
  const key = JSON.stringify(credentials.login);
  const authenticator =
    authenticators.get(key) ?? createAuthenticator(credentials.login, { env, clock: systemClock });
  authenticators.set(key, authenticator);
  return {
    connect: (options) => connect(credentials, authenticator, options),
    credentials: () => credentials,
    credential: async (signal) =>
      summariseCredential(credentials, await authenticator.identity(signal)),
  };
}

/** Hands back a `KubeError` in place of throwing it, so that it fails one cluster alone. */
export function orFailure<T>(attempt: () => T): T | KubeError {
  try {
    return attempt();
  } catch (error) {
    return asFailure(error);
  }
}

/** As `orFailure`, for `catch`. */
export function asFailure(error: unknown): KubeError {
  if (error instanceof KubeError) return error;
  // The stack has overflowed.
  if (error instanceof RangeError)
    return new KubeError('BadCredentials', 'the entry is too long or too deeply nested');
  throw error;
}
