import { type Authenticator, createAuthenticator } from '../kube/authenticator.js';
import { connect, type Connection, refusedConnection } from '../kube/client.js';
import type { Credentials, Environment } from '../kube/credentials.js';
import { KubeError } from '../kube/errors.js';
import type { ConnectOptions } from '../kube/session.js';
import { systemClock } from '../util/clock.js';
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

/** Clusters with the very same login share its tokens, so one plugin run serves them all. */
export function toClusters(listings: readonly Listing[], env: Environment): Cluster[] {
  const authenticators = new Map<string, Authenticator>();
  return listings.map(({ credentials, ...cluster }) => {
    if (credentials instanceof KubeError) {
      return { ...cluster, connect: () => refusedConnection(credentials) };
    }
    const key = JSON.stringify(credentials.login);
    const authenticator =
      authenticators.get(key) ??
      createAuthenticator(credentials.login, { env, clock: systemClock });
    authenticators.set(key, authenticator);
    return { ...cluster, connect: (options) => connect(credentials, authenticator, options) };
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
