import { isDeepStrictEqual } from 'node:util';
import type { KubeApi } from '../../kube/api.js';
import { KubeError } from '../../kube/errors.js';
import { type Metadata, metadataOnly } from '../../kube/resources/metadata.js';
import { SECRETS } from '../../kube/resources/secrets.js';
import type { Labels } from '../../util/selector.js';
import { listOf } from '../../util/words.js';
import type { Gap, Listing } from '../cluster.js';
import type { ClusterApiSource } from '../settings.js';
import { kubeconfigSecret } from './secrets.js';
import {
  fetchChanged,
  GRANT_HUB,
  listServed,
  type SourceContext,
  type SourceProvider,
  type Versioned,
} from './source.js';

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
  list: (source, context) => context.inHub((hub) => listClusters(source, hub, context)),
  whyEmpty: ({ namespace }) =>
    `the hub's namespace ${namespace} has no Cluster API kubeconfig Secret`,
  hubRights: ({ namespace }) => [
    { verbs: ['get', 'list'], resource: SECRETS, namespace },
    { verbs: ['list'], resource: CLUSTERS, namespace },
  ],
};

/** The Secrets beside each kubeconfig have the same label and hold CA keys, so only names are listed. */
async function listClusters(
  source: ClusterApiSource,
  hub: KubeApi,
  { reportGap }: SourceContext,
): Promise<Listing[]> {
  const { namespace } = source;
  const [secrets, labels] = await Promise.all([
    hub.list(
      { ...SECRETS, schema: metadataOnly },
      { namespace, labelSelector: CLUSTER_NAME, metadataOnly: true },
    ),
    clusterLabels(hub, namespace, reportGap),
  ]);
  const kubeconfigs = new Map(
    secrets.flatMap(({ metadata }) => {
      const name = metadata.labels?.[CLUSTER_NAME];
      return name && metadata.name === `${name}-kubeconfig` ? [[name, metadata] as const] : [];
    }),
  );
  const lacking = [...labels.keys()].filter((name) => !kubeconfigs.has(name));
  if (lacking.length > 0) {
    reportGap({
      name: 'kubeconfigs',
      reason: 'NothingMatches',
      message: `These Clusters in the hub's namespace ${namespace} are left out: ${listOf(lacking)}. Each needs a Secret NAME-kubeconfig with the label ${CLUSTER_NAME}=NAME, which Cluster API writes once the control plane is up.`,
    });
  }
  const entries = [...kubeconfigs].flatMap(([name, metadata]): Versioned[] => {
    if (!labels.has(name) && isUserKubeconfig(name, kubeconfigs)) return [];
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

/** The AWS provider writes a second kubeconfig for people, and labels it as a cluster `NAME-user`. */
function isUserKubeconfig(name: string, kubeconfigs: ReadonlyMap<string, Metadata>): boolean {
  const [own, first] = [name, name.replace(/-user$/, '')].map((each) => kubeconfigs.get(each));
  if (!first || first === own) return false;
  return isDeepStrictEqual(own?.ownerReferences, first.ownerReferences);
}

/** A passing failure is thrown, so that a running service keeps the labels that it last read. */
async function clusterLabels(
  hub: KubeApi,
  namespace: string,
  reportGap: SourceContext['reportGap'],
): Promise<Map<string, Labels>> {
  const reportUnread = (reason: Gap['reason'], cause: string): void =>
    reportGap({
      name: 'labels',
      reason,
      message: `The labels of the Clusters in the hub's namespace ${namespace} are unknown, so a selector on them may choose the wrong clusters. ${cause}`,
    });
  const clusters = await listServed(hub, VERSIONS, { namespace, metadataOnly: true }).catch(
    (error: unknown) => {
      if (!(error instanceof KubeError && error.code === 'Forbidden')) throw error;
      reportUnread('Forbidden', `certrotor may not list clusters.cluster.x-k8s.io. ${GRANT_HUB}.`);
      return [];
    },
  );
  if (!clusters) reportUnread('NotFound', 'The hub has no CRD for Cluster v1beta1 or v1beta2.');
  return new Map(clusters?.map(({ metadata }) => [metadata.name, metadata.labels ?? {}]));
}
