import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { decodeText } from '../../util/text.js';
import type { Credentials, Impersonation } from './credentials.js';
import type { TextOrFile } from './files.js';
import { type Entry, entryName, type Kubeconfig } from './kubeconfig.js';
import type { ExecPlugin } from './providers/exec.js';
import { type Login, loginOfPlugin } from './providers/index.js';

/** Tools that write kubeconfigs spell "not set" as null or as an empty string. */
const text = z
  .string()
  .nullish()
  .transform((value) => value || undefined);

const contextSchema = z.object({ cluster: entryName, user: entryName.nullish() });

const clusterSchema = z.object({
  server: z.string().min(1),
  'certificate-authority': text,
  'certificate-authority-data': text,
  'tls-server-name': text,
  'insecure-skip-tls-verify': z.boolean().nullish(),
  'proxy-url': text,
  extensions: z.array(z.object({ name: z.string(), extension: z.unknown().optional() })).nullish(),
});

const execSchema = z.object({
  apiVersion: z.enum(['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1']),
  command: z.string().min(1),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
  provideClusterInfo: z.boolean().nullish(),
  interactiveMode: text,
});

const userSchema = z.object({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  exec: execSchema.nullish(),
  'auth-provider': z.object({ name: z.string() }).nullish(),
  as: text,
  'as-uid': text,
  'as-groups': z.array(z.string()).nullish(),
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
});

type ClusterFields = z.infer<typeof clusterSchema>;
type UserFields = z.infer<typeof userSchema>;

/** Throws `BadCredentials` with a file and line. Nothing that is missing is filled in. */
export function contextCredentials(config: Kubeconfig, context: Entry): Credentials {
  const names = context.read(contextSchema);
  const cluster = config.clusters.get(names.cluster);
  if (!cluster) throw context.problem(['cluster'], `there is no cluster named "${names.cluster}"`);
  const fields = cluster.read(clusterSchema);
  const endpoint = endpointOf(cluster, fields);
  if (!names.user) return { ...endpoint, login: { kind: 'none' } };

  const user = config.users.get(names.user);
  if (!user) throw context.problem(['user'], `there is no user named "${names.user}"`);
  const account = user.read(userSchema);
  const login = loginOf(user, account, fields);
  if (login.kind !== 'none' && endpoint.server.startsWith('http:')) {
    throw cluster.problem(['server'], 'a credential is never sent over http://; use https://');
  }
  const cert = pem(user, account['client-certificate-data'], account['client-certificate']);
  const key = pem(user, account['client-key-data'], account['client-key']);
  if (!cert !== !key) throw user.problem([], 'client-certificate and client-key go together');
  const client = cert && key ? { cert, key } : undefined;
  return { ...endpoint, login, client, impersonate: impersonationOf(user, account) };
}

function endpointOf(cluster: Entry, fields: ClusterFields): Omit<Credentials, 'login'> {
  const address = fields.server.includes('://') ? fields.server : `https://${fields.server}`;
  const server = urlOf(address, ['https:', 'http:']);
  if (!server) throw cluster.problem(['server'], 'server is not an https:// URL');

  const proxy = fields['proxy-url'];
  const proxyUrl = proxy && urlOf(proxy, ['http:', 'https:', 'socks5:', 'socks5h:'])?.href;
  if (proxy && !proxyUrl) {
    throw cluster.problem(['proxy-url'], 'proxy-url is not an http, https or socks5 URL');
  }

  const ca = pem(cluster, fields['certificate-authority-data'], fields['certificate-authority']);
  const insecure = fields['insecure-skip-tls-verify'] ?? false;
  if (insecure && ca) {
    throw cluster.problem(
      ['insecure-skip-tls-verify'],
      'insecure-skip-tls-verify contradicts certificate-authority; remove one of them',
    );
  }
  if (server.protocol === 'http:' && !insecure) {
    throw cluster.problem(
      ['server'],
      'http:// would expose private keys; use https://, or set insecure-skip-tls-verify: true',
    );
  }
  return {
    server: server.origin + server.pathname.replace(/(?<!\/)\/+$/, ''),
    ca,
    serverName: fields['tls-server-name'],
    insecureSkipTlsVerify: insecure,
    // To kubectl, socks5 means that the proxy resolves the name, which elsewhere is socks5h.
    proxyUrl: proxyUrl?.replace(/^socks5:/, 'socks5h:'),
  };
}

function loginOf(user: Entry, fields: UserFields, cluster: ClusterFields): Login {
  const { token, tokenFile, username, password = '', exec, 'auth-provider': provider } = fields;
  if (provider) {
    throw user.problem(
      ['auth-provider'],
      `the legacy auth-provider "${provider.name}" is not supported; use an exec plugin`,
    );
  }
  if (tokenFile) return { kind: 'tokenFile', file: beside(user, tokenFile) };
  if (token) return { kind: 'token', token };
  if (username) return { kind: 'basic', username, password };
  if (!exec) return { kind: 'none' };
  return loginOfPlugin(pluginOf(user, exec, cluster), cluster.server);
}

function pluginOf(
  user: Entry,
  exec: z.infer<typeof execSchema>,
  cluster: ClusterFields,
): ExecPlugin {
  if (exec.interactiveMode === 'Always') {
    throw user.problem(['exec', 'interactiveMode'], 'certrotor gives a plugin no terminal');
  }
  const { extensions, ...connection } = cluster;
  const config = extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec');
  return {
    kind: 'exec',
    apiVersion: exec.apiVersion,
    // A bare name is looked up on PATH.
    command: /[/\\]/.test(exec.command) ? beside(user, exec.command) : exec.command,
    args: exec.args ?? [],
    env: Object.fromEntries(exec.env?.map(({ name, value }) => [name, value]) ?? []),
    clusterInfo: exec.provideClusterInfo ? { ...connection, config: config?.extension } : undefined,
  };
}

function impersonationOf(user: Entry, fields: UserFields): Impersonation | undefined {
  const uid = fields['as-uid'];
  const groups = fields['as-groups'] ?? [];
  const extra = fields['as-user-extra'] ?? {};
  if (fields.as) return { user: fields.as, uid, groups, extra };
  // Ignoring these would mean acting with more rights than were meant.
  if (uid !== undefined || groups.length > 0 || Object.keys(extra).length > 0) {
    throw user.problem([], 'as-uid, as-groups and as-user-extra need "as"');
  }
  return undefined;
}

function pem(
  entry: Entry,
  data: string | undefined,
  file: string | undefined,
): TextOrFile | undefined {
  if (data) return { text: decodeText(Buffer.from(data, 'base64')) };
  return file ? { file: beside(entry, file) } : undefined;
}

function beside(entry: Entry, path: string): string {
  return resolve(dirname(entry.file), path);
}

function urlOf(address: string, protocols: readonly string[]): URL | undefined {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  return url && protocols.includes(url.protocol) ? url : undefined;
}
