import { parseArgs } from 'node:util';
import { z, type ZodType } from 'zod';
import type { KubeApi } from '../../kube/api.js';
import { contextCredentials } from '../../kube/auth/context.js';
import type { Credentials } from '../../kube/auth/credentials.js';
import type { Entry } from '../../kube/auth/kubeconfig.js';
import { eksRegionOf } from '../../kube/auth/providers/eks/login.js';
import { sanitised } from '../../kube/redact.js';
import { type Secret, SECRETS } from '../../kube/resources/secrets.js';
import { badEntry, enforce, NO_FILE, vetted } from '../allow.js';
import { type Listing, orFailure } from '../cluster.js';
import type { Allow, ArgoCdSource } from '../settings.js';
import { textAt } from './secrets.js';
import type { SourceProvider } from './source.js';

const CLUSTER_SECRETS = 'argocd.argoproj.io/secret-type=cluster';
const HUB_ADDRESS = /^https:\/\/kubernetes\.default(\.svc(\.cluster\.local)?)?\.?$/;

const text = z.string().nullish();
const configSchema = z.object({
  bearerToken: text,
  username: text,
  password: text,
  proxyUrl: text,
  tlsClientConfig: z
    .object({
      insecure: z.boolean().nullish(),
      serverName: text,
      caData: text,
      certData: text,
      keyData: text,
    })
    .nullish(),
  awsAuthConfig: z
    .object({ clusterName: z.string().min(1), roleARN: text, profile: text })
    .nullish(),
  execProviderConfig: z
    .object({
      apiVersion: text,
      command: z.string().min(1),
      args: z.array(z.string()).nullish(),
      env: z.record(z.string(), z.string()).nullish(),
    })
    .nullish(),
});
type ArgoConfig = z.infer<typeof configSchema>;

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

async function listClusters(
  source: ArgoCdSource,
  api: KubeApi,
  hub: Credentials,
): Promise<Listing[]> {
  const { namespace, selector, allow } = source;
  const labelSelector = selector ? `${CLUSTER_SECRETS},${selector}` : CLUSTER_SECRETS;
  return (await api.list(SECRETS, { namespace, labelSelector })).map((secret) => {
    const { name, labels } = secret.metadata;
    const where = `the Argo CD Secret ${namespace}/${name}`;
    return {
      name: sanitised(textAt(secret, 'name')) || name,
      labels: { ...labels, ...source.labels },
      source: where,
      store: { kind: 'argocd', namespace, name, key: 'config' },
      credentials: orFailure(() => credentialsOf(secret, where, allow, hub)),
    };
  });
}

function credentialsOf(secret: Secret, where: string, allow: Allow, hub: Credentials): Credentials {
  const server = textAt(secret, 'server').trim();
  if (!server) throw badEntry(where, 'has no "server"');
  const config = parseConfig(textAt(secret, 'config'), where);
  const aws = awsAuthOf(config);
  if (aws?.profile) throw badEntry(where, 'names an AWS profile; give it a roleARN instead');

  let own = asKubeconfig(server, aws ? { ...config, execProviderConfig: null } : config, where);
  const isHub = HUB_ADDRESS.test(own.server);
  if (aws) {
    if (own.server.startsWith('http:')) throw badEntry(where, 'would send a token over http://');
    const region = eksRegionOf(isHub ? hub.server : own.server);
    const roleArn = aws.roleARN || undefined;
    own = { ...own, login: { kind: 'eks', cluster: aws.clusterName, region, roleArn } };
  }
  if (!isHub) return vetted(own, where, allow);

  // That address means the hub only from inside it, and we may be anywhere.
  const { login, client } = own;
  if (login.kind !== 'none' || client) {
    vetted({ server: own.server, login, client }, where, allow);
    return { ...hub, login, client, impersonate: undefined };
  }
  const what = "stands for the hub with no credential, and would use certrotor's own";
  enforce([{ what, key: 'hub', isGranted: (granted) => granted.hub }], where, allow);
  return hub;
}

function parseConfig(json: string, where: string): ArgoConfig {
  let value: unknown;
  try {
    value = JSON.parse(json.trim() || '{}');
  } catch {
    // The parser's message would quote the text.
    throw badEntry(where, 'has a "config" that is not JSON');
  }
  return read(configSchema, value, where);
}

/** `argocd-k8s-auth aws` is what Argo CD itself runs for `awsAuthConfig`. */
function awsAuthOf({ awsAuthConfig, execProviderConfig }: ArgoConfig): ArgoConfig['awsAuthConfig'] {
  if (awsAuthConfig || execProviderConfig?.command !== 'argocd-k8s-auth') return awsAuthConfig;
  const { args, env } = execProviderConfig;
  const flag = { type: 'string' } as const;
  const { values, positionals } = parseArgs({
    args: args ?? [],
    options: { 'cluster-name': flag, 'role-arn': flag },
    strict: false,
  });
  const { 'cluster-name': clusterName, 'role-arn': roleARN, ...others } = values;
  // Any other flag or variable may choose another identity, so that entry stays a command.
  const variables = Object.keys(env ?? {}).filter((name) => !/^AWS_(DEFAULT_)?REGION$/.test(name));
  if (positionals.join() !== 'aws' || Object.keys(others).length + variables.length > 0) return;
  return configSchema.safeParse({ awsAuthConfig: { clusterName, roleARN } }).data?.awsAuthConfig;
}

/** Through the kubeconfig reader, so that both formats obey one set of rules. */
function asKubeconfig(server: string, config: ArgoConfig, where: string): Credentials {
  const { tlsClientConfig: tls, execProviderConfig: exec } = config;
  const entry = (value: object): Entry => ({
    file: NO_FILE,
    read: (schema) => read(schema, value, where),
    problem: (_path, cause) => badEntry(`${where}:`, cause),
  });
  const cluster = entry({
    server,
    'certificate-authority-data': tls?.caData,
    'tls-server-name': tls?.serverName,
    'insecure-skip-tls-verify': tls?.insecure,
    'proxy-url': config.proxyUrl,
  });
  const env = Object.entries(exec?.env ?? {}).map(([name, value]) => ({ name, value }));
  const user = entry({
    'client-certificate-data': tls?.certData,
    'client-key-data': tls?.keyData,
    ...(exec
      ? { exec: { ...exec, env } }
      : { token: config.bearerToken, username: config.username, password: config.password }),
  });
  return contextCredentials(
    { clusters: new Map([['it', cluster]]), users: new Map([['it', user]]), contexts: new Map() },
    entry({ cluster: 'it', user: 'it' }),
  );
}

function read<T>(schema: ZodType<T>, value: unknown, where: string): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const { path = [], message = 'invalid' } = parsed.error.issues[0] ?? {};
  throw badEntry(`${where}:`, `${z.core.toDotPath(['config', ...path])}: ${message}`);
}
