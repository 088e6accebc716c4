import type { Environment } from '../../kube/auth/credentials.js';
import { KubeError } from '../../kube/errors.js';
import { shownPath } from '../../kube/redact.js';
import { SECOND } from '../../util/time.js';
import type { Listing } from '../cluster.js';
import { findHub } from '../hub.js';
import type { ClusterSource, FleetSettings, HubSource } from '../settings.js';
import { listArgoCdSource } from './argocd.js';
import { listClusterApiSource } from './cluster-api.js';
import { listKubeconfigSource } from './kubeconfig.js';
import { listSecretsSource } from './secrets.js';

export type FleetConfig = Pick<FleetSettings, 'clusters' | 'hub'> &
  Partial<Pick<FleetSettings, 'requestTimeout'>>;

/** Reads sources, looking for the hub once at most. Each rejects with a `KubeError` or `UsageError`. */
export function sourceReader(
  config: FleetConfig,
  env: Environment,
): (source: ClusterSource) => Promise<Listing[]> {
  const { requestTimeout = 10 * SECOND } = config;
  let hub: ReturnType<typeof findHub> | undefined;

  async function inHub(source: HubSource): Promise<Listing[]> {
    const { cluster, credentials } = await (hub ??= findHub(config, env));
    if (credentials instanceof KubeError) throw credentials;
    const api = cluster.connect({ requestTimeout });
    try {
      if (source.type === 'secrets') return await listSecretsSource(source, api);
      if (source.type === 'argocd') return await listArgoCdSource(source, api, credentials);
      return await listClusterApiSource(source, api);
    } finally {
      api.close();
    }
  }

  async function list(source: ClusterSource): Promise<Listing[]> {
    if (source.type === 'kubeconfig') return listKubeconfigSource(source);
    if (source.type !== 'awsSecretsManager') return inHub(source);
    const { listSecretsManagerSource } = await import('./secrets-manager.js');
    return listSecretsManagerSource(source, requestTimeout);
  }

  return async (source) => {
    const listings = await list(source);
    if (!('renew' in source && source.renew)) return listings;
    const renewal = { renew: source.renew, allow: 'allow' in source ? source.allow : undefined };
    return listings.map((listing) => ({ ...listing, renewal }));
  };
}

/** What stands in a report's cluster column for a source that failed. */
export function sourceName(source: ClusterSource): string {
  if (source.type === 'kubeconfig') return shownPath(source.path);
  return `${source.type}:${source.type === 'awsSecretsManager' ? source.prefix : source.namespace}`;
}

/** A mistyped namespace or prefix gives an empty list, not an error. */
export function whyEmpty(source: ClusterSource): string {
  switch (source.type) {
    case 'kubeconfig': {
      const { path, contexts } = source;
      const matching = contexts.length > 0 ? ` that matches ${contexts.join(' or ')}` : '';
      return `${path} has no kubeconfig context${matching}`;
    }
    case 'secrets':
      return `no Secret in the hub's namespace ${source.namespace} matches ${source.selector}`;
    case 'argocd': {
      const matching = source.selector ? ` that matches ${source.selector}` : '';
      return `the hub's namespace ${source.namespace} has no Argo CD cluster Secret${matching}`;
    }
    case 'clusterApi':
      return `the hub's namespace ${source.namespace} has no Cluster API kubeconfig Secret`;
    case 'awsSecretsManager':
      return `no secret in Secrets Manager has a name that starts with ${source.prefix}`;
  }
}
