// What the rest of certrotor asks of EKS. The AWS SDK is loaded by the first call that needs it.

import { type Clock, systemClock } from '../../../../util/time.js';
import type { Credentials, EksLogin, Identity } from '../../credentials.js';

export interface EksCluster {
  readonly name: string;
  readonly region?: string;
  readonly roleArn?: string;
}

const EKS_HOST =
  /\.([a-z]+(?:-[a-z]+)+-\d+)\.(?:eks\.amazonaws\.com(?:\.cn)?|api\.aws|api\.amazonwebservices\.com\.cn)$/;

/** The region in the address of an EKS API server. Undefined for any other address. */
export function eksRegionOf(server: string): string | undefined {
  return URL.canParse(server) ? EKS_HOST.exec(new URL(server).hostname)?.[1] : undefined;
}

/** Asks EKS for a cluster's address and CA, as the role if there is one. Rejects with a `KubeError`. */
export async function describeEksCluster(cluster: EksCluster): Promise<Credentials> {
  return (await import('./describe.js')).describe(cluster, systemClock);
}

/** `afterRefusal`: the last token got a 401, so the role's session may have been revoked. */
export async function eksIdentity(
  login: EksLogin,
  clock: Clock,
  afterRefusal: boolean,
): Promise<Identity> {
  return (await import('./token.js')).signIn(login, clock, afterRefusal);
}
