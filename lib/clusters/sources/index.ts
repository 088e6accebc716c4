import type { Environment } from '../../kube/auth/credentials.js';
import { KubeError } from '../../kube/errors.js';
import { SECOND } from '../../util/time.js';
import type { Listing } from '../cluster.js';
import { type ClusterSource, DEFAULT_RENEW, type FleetSettings } from '../settings.js';
import { argocd } from './argocd.js';
import { clusterApi } from './cluster-api.js';
import { clusterProfiles } from './cluster-profiles.js';
import { findHub } from './current-context.js';
import { exec } from './exec.js';
import { kubeconfig } from './kubeconfig.js';
import { awsSecretsManager } from './secrets-manager.js';
import { secrets } from './secrets.js';
import type { SourceContext, SourceProvider } from './source.js';

const SOURCES: { readonly [S in ClusterSource as S['type']]: SourceProvider<S> } = {
  kubeconfig,
  secrets,
  argocd,
  clusterProfiles,
  clusterApi,
  awsSecretsManager,
  exec,
};

export function sourceProvider(type: ClusterSource['type']): SourceProvider<ClusterSource> {
  return SOURCES[type];
}

export type FleetConfig = Pick<FleetSettings, 'clusters' | 'hub'> &
  Partial<Pick<FleetSettings, 'requestTimeout'>>;

export type SourceReader = (
  source: ClusterSource,
  reportGap: SourceContext['reportGap'],
) => Promise<Listing[]>;

/** Reads sources, looking for the hub once at most. Each rejects with a `KubeError` or `UsageError`. */
export function sourceReader(config: FleetConfig, env: Environment): SourceReader {
  const { requestTimeout = 10 * SECOND, clusters: sources = [] } = config;
  let hub: ReturnType<typeof findHub> | undefined;

  const inHub: SourceContext['inHub'] = async (work) => {
    const { cluster, credentials } = await (hub ??= findHub(config, env));
    if (credentials instanceof KubeError) throw credentials;
    const api = cluster.connect({ requestTimeout });
    try {
      return await work(api, credentials);
    } finally {
      api.close();
    }
  };

  return async (source, reportGap) => {
    const context = { env, requestTimeout, sources, inHub, reportGap };
    const listings = await sourceProvider(source.type).list(source, context);
    const allow = 'allow' in source ? source.allow : undefined;
    return listings.map((listing) => {
      const renew = ('renew' in source && source.renew) || (listing.enrollment && DEFAULT_RENEW);
      return renew ? { ...listing, renewal: { renew, allow } } : listing;
    });
  };
}
