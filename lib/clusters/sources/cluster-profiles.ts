import { z } from 'zod';
import type { KubeApi } from '../../kube/api.js';
import { KubeError } from '../../kube/errors.js';
import { metadata } from '../../kube/resources/metadata.js';
import { readFields } from '../allow.js';
import { type Listing, orFailure } from '../cluster.js';
import { openProviders } from '../providers.js';
import type { ClusterProfilesSource } from '../settings.js';
import { listServed, type SourceProvider } from './source.js';

const PROFILES = {
  kind: 'ClusterProfile',
  apiVersion: 'multicluster.x-k8s.io/v1alpha1',
  plural: 'clusterprofiles',
  // The status is checked later, so that a bad one fails alone.
  schema: z.object({ metadata, status: z.unknown().optional() }),
};
/** The older first, since it alone has `credentialProviders`. */
const VERSIONS = [PROFILES, { ...PROFILES, apiVersion: 'multicluster.x-k8s.io/v1alpha2' }];

const offers = z.array(z.object({ name: z.string(), cluster: z.unknown().optional() })).nullish();
const profileSchema = z.object({
  status: z.object({ accessProviders: offers, credentialProviders: offers }).nullish(),
});

export const clusterProfiles: SourceProvider<ClusterProfilesSource> = {
  name: ({ type, namespace }) => `${type}:${namespace}`,
  list: (source, { inHub }) => inHub((hub) => listClusters(source, hub)),
  whyEmpty({ namespace, selector }) {
    const matching = selector ? ` that matches ${selector}` : '';
    return `the hub's namespace ${namespace} has no ClusterProfile${matching}`;
  },
  hubRights: ({ namespace }) => [{ verbs: ['list'], resource: PROFILES, namespace }],
};

async function listClusters(source: ClusterProfilesSource, hub: KubeApi): Promise<Listing[]> {
  const { namespace, selector: labelSelector } = source;
  const profiles = await listServed(hub, VERSIONS, { namespace, labelSelector });
  if (!profiles)
    throw new KubeError('NotFound', 'the hub has no CRD for ClusterProfile v1alpha1 or v1alpha2');
  const provide = await openProviders(source.providers);
  return profiles.map((profile) => {
    const { name } = profile.metadata;
    const labels = { ...profile.metadata.labels, ...source.labels };
    const where = `the ClusterProfile ${namespace}/${name}`;
    const credentials = orFailure(() => {
      const { status } = readFields(profileSchema, profile, where);
      // Of two with one name, the later wins.
      const offered = [...(status?.credentialProviders ?? []), ...(status?.accessProviders ?? [])];
      const addresses = new Map(offered.map(({ name, cluster = {} }) => [name, cluster]));
      return provide({ name, labels, where, addresses });
    });
    return { name, labels, source: where, credentials };
  });
}
