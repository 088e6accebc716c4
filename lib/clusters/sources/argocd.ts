import type { KubeApi } from '../../kube/api.js';
import type { Credentials } from '../../kube/auth/credentials.js';
import { type Secret, SECRETS } from '../../kube/resources/secrets.js';
import { badEntry, enforce, entryOf, pairCredentials, allowedCredentials } from '../allow.js';
import { type Listing, orFailure } from '../cluster.js';
import { type Member, openProviders } from '../providers.js';
import type { Allow, ArgoCdSource } from '../settings.js';
import {
  type ArgoConfig,
  clusterOf,
  eksOf,
  parseArgoConfig,
  staticUserOf,
  userOf,
} from './argocd-config.js';
import { textAt } from './secrets.js';
import type { SourceProvider } from './source.js';

const CLUSTER_SECRETS = 'argocd.argoproj.io/secret-type=cluster';
const HUB_ADDRESS = /^(https:\/\/)?kubernetes\.default(\.svc(\.cluster\.local)?)?\.?(:443)?\/*$/i;

export const argocd: SourceProvider<ArgoCdSource> = {
  owner: 'Argo CD',
  name: ({ type, namespace }) => `${type}:${namespace}`,
  list: (source, { inHub }) => inHub((api, hub) => listClusters(source, api, hub)),
  whyEmpty({ namespace, selector }) {
    const matching = selector ? ` that matches ${selector}` : '';
    return `the hub's namespace ${namespace} has no Argo CD cluster Secret${matching}`;
  },
  hubRights: ({ namespace }) => [{ verbs: ['list'], resource: SECRETS, namespace }],
};

interface ClusterSecret {
  readonly server: string;
  readonly config: ArgoConfig;
  readonly where: string;
  /** Set if `server` means the hub. It does so only from inside it, and we may be anywhere. */
  readonly hub?: Credentials | undefined;
}

async function listClusters(
  source: ArgoCdSource,
  api: KubeApi,
  hub: Credentials,
): Promise<Listing[]> {
  const { namespace, selector, allow, providers } = source;
  const labelSelector = selector ? `${CLUSTER_SECRETS},${selector}` : CLUSTER_SECRETS;
  const secrets = await api.list(SECRETS, { namespace, labelSelector });
  const provide = providers && (await openProviders(providers));
  return secrets.map((secret) => {
    const { metadata } = secret;
    const name = textAt(secret, 'name').trim() || metadata.name;
    const labels = { ...metadata.labels, ...source.labels };
    const where = `the Argo CD Secret ${namespace}/${metadata.name}`;
    const credentials = orFailure(() => {
      const entry = readSecret(secret, where, hub);
      if (!provide) return ownCredentials(entry, allow);
      return entry.hub && allow.hub ? hub : provide({ name, labels, ...asMember(entry) });
    });
    const store = { kind: 'argocd', namespace, name: metadata.name, key: 'config' } as const;
    return { name, labels, source: where, credentials, ...(!provide && { store }) };
  });
}

function readSecret(secret: Secret, where: string, hub: Credentials): ClusterSecret {
  const server = textAt(secret, 'server').trim();
  if (!server) throw badEntry(where, 'has no "server"');
  const config = parseArgoConfig(textAt(secret, 'config'), where);
  return { server, config, where, hub: HUB_ADDRESS.test(server) ? hub : undefined };
}

function ownCredentials({ server, config, where, hub }: ClusterSecret, allow: Allow): Credentials {
  if (!hub) {
    const user = entryOf(userOf(config, where), where);
    return allowedCredentials(
      pairCredentials(clusterOf(server, config), user, where),
      where,
      allow,
    );
  }
  // For its own cluster, Argo CD reads nothing else of an entry either.
  const user = entryOf(staticUserOf(config), where);
  const address = { server: hub.server, 'insecure-skip-tls-verify': hub.insecureSkipTlsVerify };
  const { login } = pairCredentials(address, user, where);
  if (login.kind !== 'none') {
    const own = allowedCredentials(
      { server: hub.server, proxyUrl: hub.proxyUrl, login },
      where,
      allow,
    );
    return { ...hub, login: own.login, client: undefined, impersonate: undefined };
  }
  const what = "stands for the hub with no token or password, and would use certrotor's own";
  enforce([{ what, key: 'hub', isGranted: (granted) => granted.hub }], where, allow);
  return hub;
}

function asMember({ server, config, where, hub }: ClusterSecret): Omit<Member, 'name' | 'labels'> {
  const { cluster, role = '' } = eksOf(config) ?? {};
  const address = hub ? { server: hub.server } : clusterOf(server, config);
  return {
    where,
    hub,
    addresses: new Map([[undefined, address]]),
    variables: { eksCluster: cluster, awsAccount: /^arn:[\w-]+:iam::(\d+):/.exec(role)?.[1] },
  };
}
