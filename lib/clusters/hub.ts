import type { Environment } from '../kube/auth/credentials.js';
import { asFailure, type Cluster, type Listing, toCluster } from './cluster.js';
import type { FleetSettings } from './settings.js';
import { listContext, listCurrentContext } from './sources/current-context.js';

type HubSettings = Pick<FleetSettings, 'hub'>;

const latest = new WeakMap<HubSettings, Cluster>();

/**
 * The cluster that holds the others' Secrets. While its credentials are unchanged it is the same
 * object, and so keeps its token. Rejects with a `UsageError` if there is no hub to be found.
 */
export async function loadHub(config: HubSettings, env: Environment): Promise<Cluster> {
  return (await findHub(config, env)).cluster;
}

/** As `loadHub`, with the credentials. */
export async function findHub(
  config: HubSettings,
  env: Environment,
): Promise<{ cluster: Cluster; credentials: Listing['credentials'] }> {
  const listing = await listHub(config, env);
  const cluster = toCluster(listing, env, latest.get(config));
  latest.set(config, cluster);
  return { cluster, credentials: listing.credentials };
}

async function listHub({ hub }: HubSettings, env: Environment): Promise<Listing> {
  if (!hub) return listCurrentContext(env, 'set "hub" in the configuration');
  if (hub.type === 'kubeconfig') return listContext([hub.path], 'set "hub.context"', hub.context);
  const { name, region, roleArn } = hub;
  // The AWS SDK is slow to load.
  const { describeEksCluster } = await import('../kube/auth/providers/eks/describe.js');
  const credentials = await describeEksCluster({ name, region, roleArn }).catch(asFailure);
  return { name, labels: {}, source: `the EKS cluster ${name}`, credentials };
}
