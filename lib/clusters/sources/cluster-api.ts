import type { KubeApi } from '../../kube/api.js';
import { KubeError } from '../../kube/errors.js';
import { metadataOnly } from '../../kube/resources/metadata.js';
import { SECRETS } from '../../kube/resources/secrets.js';
import type { Labels } from '../../util/selector.js';
import type { Listing } from '../cluster.js';
import type { ClusterApiSource } from '../settings.js';
import { kubeconfigSecret } from './secrets.js';
import type { SourceProvider } from './source.js';
import { fetchChanged, type Versioned } from './versioned.js';

const CLUSTER_NAME = 'cluster.x-k8s.io/cluster-name';
const CLUSTERS = {
  kind: 'Cluster',
  apiVersion: 'cluster.x-k8s.io/v1beta2',
  plural: 'clusters',
  schema: metadataOnly,
};
const VERSIONS = [CLUSTERS, { ...CLUSTERS, apiVersion: 'cluster.x-k8s.io/v1beta1' }];

export const clusterApi: SourceProvider<ClusterApiSource> = {
  owner: 'Cluster API',
  name: ({ type, namespace }) => `${type}:${namespace}`,
  list: (source, { inHub }) => inHub((hub) => listClusters(source, hub)),
  whyEmpty: ({ namespace }) =>
    `the hub's namespace ${namespace} has no Cluster API kubeconfig Secret`,
  hubRights: ({ namespace }) => [
    { verbs: ['get', 'list'], resource: SECRETS, namespace },
    { verbs: ['list'], resource: CLUSTERS, namespace },
  ],
};

/** The Secrets beside each kubeconfig have the same label and hold CA keys, so only names are listed. */
async function listClusters(source: ClusterApiSource, hub: KubeApi): Promise<Listing[]> {
  const { namespace } = source;
  const [secrets, labels] = await Promise.all([
    hub.list(
      { ...SECRETS, schema: metadataOnly },
      { namespace, labelSelector: CLUSTER_NAME, metadataOnly: true },
    ),
    clusterLabels(hub, namespace),
  ]);
  const entries = secrets.flatMap(({ metadata }): Versioned[] => {
    const name = metadata.labels?.[CLUSTER_NAME];
    if (!name || metadata.name !== `${name}-kubeconfig`) return [];
    const fetch = async (): Promise<Listing | undefined> => {
      const secret = await hub.get(SECRETS, { namespace, name: metadata.name });
      return secret && { ...kubeconfigSecret(secret, 'value', source), name };
    };
    return [{ version: `${name}@${metadata.resourceVersion}`, fetch }];
  });
  return (await fetchChanged(source, entries)).map((listing) => ({
    ...listing,
    labels: { ...listing.labels, ...labels.get(listing.name), ...source.labels },
  }));
}

/** A passing failure is thrown: without their labels, clusters would drop out of selectors unseen. */
async function clusterLabels(hub: KubeApi, namespace: string): Promise<Map<string, Labels>> {
  for (const resource of VERSIONS) {
    try {
      const clusters = await hub.list(resource, { namespace, metadataOnly: true });
      return new Map(clusters.map(({ metadata }) => [metadata.name, metadata.labels ?? {}]));
    } catch (error) {
      if (!(error instanceof KubeError && ['NotFound', 'Forbidden'].includes(error.code)))
        throw error;
    }
  }
  return new Map();
}
