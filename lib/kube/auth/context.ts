import { dirname, resolve } from 'node:path';
import { parseProxy } from '../../util/proxy/rules.js';
import { decodeText } from '../../util/text.js';
import type { Credentials, Impersonation } from './credentials.js';
import {
  type ClusterFields,
  clusterSchema,
  contextSchema,
  type ExecFields,
  type UserFields,
  userSchema,
} from './fields.js';
import type { TextOrFile } from './files.js';
import type { Entry, Kubeconfig } from './kubeconfig.js';
import type { ExecPlugin } from './providers/exec.js';
import { type Login, loginOfPlugin } from './providers/index.js';

/** Each context keeps its own copy of an address, which escaping can make nine times as long. */
export const MAX_ADDRESS_LENGTH = 2048;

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
  const cert = pem(user, account['client-certificate-data'], account['client-certificate']);
  const key = pem(user, account['client-key-data'], account['client-key']);
  const client = cert && key ? { cert, key } : undefined;
  // As in client-go, a plugin is run only for a user that has no other credential.
  const plugin = client ? undefined : account.exec;
  const login =
    loginOf(user, names.user, account) ??
    (plugin
      ? loginOfPlugin(pluginOf(user, plugin, fields, endpoint.ca), fields.server)
      : { kind: 'none' });
  if (login.kind !== 'none' && endpoint.server.startsWith('http:')) {
    throw cluster.problem(['server'], 'a credential is never sent over http://; use https://');
  }
  // kubectl ignores a stray key. With no other login, we would be anonymous by mistake.
  if (!client && (cert || (key && login.kind === 'none'))) {
    throw user.problem([], 'client-certificate and client-key go together');
  }
  return { ...endpoint, login, client, impersonate: impersonationOf(user, account) };
}

function endpointOf(cluster: Entry, fields: ClusterFields): Omit<Credentials, 'login'> {
  for (const key of ['server', 'proxy-url'] as const) {
    if ((fields[key]?.length ?? 0) > MAX_ADDRESS_LENGTH)
      throw cluster.problem([key], `${key} is longer than ${MAX_ADDRESS_LENGTH} characters`);
  }
  const address = fields.server.includes('://') ? fields.server : `https://${fields.server}`;
  const server = urlOf(address);
  if (!server) throw cluster.problem(['server'], 'server is not an https:// URL');

  const proxy = fields['proxy-url'];
  const proxyUrl = proxy && parseProxy(proxy)?.href;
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
    proxyUrl,
  };
}

function loginOf(user: Entry, name: string, fields: UserFields): Login | undefined {
  const { token, tokenFile, username, password = '', 'auth-provider': provider } = fields;
  if (provider && provider.name !== 'oidc') {
    throw user.problem(
      ['auth-provider'],
      `the legacy auth-provider "${provider.name}" is not supported; use an exec plugin`,
    );
  }
  if (tokenFile) return { kind: 'tokenFile', file: beside(user, tokenFile), fallback: token };
  if (token) return { kind: 'token', token };
  if (username) return { kind: 'basic', username, password };
  if (!provider) return undefined;

  const { 'id-token': idToken, 'refresh-token': refreshToken } = provider.config ?? {};
  if (refreshToken) return { kind: 'oidc', idToken, file: user.file, user: name };
  if (idToken) return { kind: 'token', token: idToken };
  throw user.problem(['auth-provider'], 'the oidc auth-provider has no id-token or refresh-token');
}

function pluginOf(
  user: Entry,
  exec: ExecFields,
  cluster: ClusterFields,
  ca: TextOrFile | undefined,
): ExecPlugin {
  if (exec.interactiveMode === 'Always') {
    throw user.problem(['exec', 'interactiveMode'], 'certrotor gives a plugin no terminal');
  }
  const plugin: ExecPlugin = {
    kind: 'exec',
    apiVersion: exec.apiVersion,
    // A bare name is looked up on PATH.
    command: /[/\\]/.test(exec.command) ? beside(user, exec.command) : exec.command,
    args: exec.args ?? [],
    env: Object.fromEntries(exec.env?.map(({ name, value }) => [name, value]) ?? []),
    installHint: exec.installHint,
  };
  if (!exec.provideClusterInfo) return plugin;
  const { extensions, ...connection } = cluster;
  const config = extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec');
  return {
    ...plugin,
    clusterInfo: { ...connection, 'certificate-authority': undefined, config: config?.extension },
    caFile: ca && 'file' in ca ? ca.file : undefined,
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

function urlOf(address: string): URL | undefined {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  return url && ['https:', 'http:'].includes(url.protocol) ? url : undefined;
}
