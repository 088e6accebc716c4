// Whoever writes a stored entry or an inventory chooses its address. These globs say which addresses
// may be sent a credential of ours. No wildcard crosses a dot or a slash.

import { isIP } from 'node:net';
import { UsageError } from '../../util/errors.js';
import { globMatcher } from '../../util/glob.js';
import type { Demand } from './demand.js';

const SERVER_GLOB = /^(?:https:\/\/)?(\[[\da-f:.*?]+\]|[\w.*?-]+)(?::([\d*?]+))?(\/\S*?)??\/?$/i;
const WILDCARD_IN_DOMAIN = /[*?][^.]*(\.[^.]*)?$/;

interface ServerGlob {
  readonly host: string;
  readonly port: string;
  readonly path: string;
}

export function parseServerGlob(text: string): ServerGlob {
  const [, host, port = '443', path = ''] = SERVER_GLOB.exec(text) ?? [];
  if (host) return { host: plainHost(host), port, path };
  throw new UsageError(
    'must be HOST[:PORT][/PATH] of an https server, such as *.k8s.example.com:6443',
  );
}

/** A TLS name has to match too: a shared load balancer picks the backend by it. */
export function coversServer(globs: readonly string[], server: URL, tlsName?: string): boolean {
  const parsed = globs.map(parseServerGlob);
  const coversAddress = ({ host, port, path }: ServerGlob): boolean =>
    coversHost(host, server.hostname) &&
    globMatcher([port])(server.port || '443') &&
    globMatcher([path], { separators: /\// })(server.pathname.replace(/\/$/, ''));
  return (
    server.protocol === 'https:' &&
    !isAmbiguous(server) &&
    parsed.some(coversAddress) &&
    (!tlsName || parsed.some(({ host }) => coversHost(host, tlsName)))
  );
}

/** An escape may be a slash to the server, and a star would be a glob in a line that we suggest. */
function isAmbiguous({ hostname, pathname }: URL): boolean {
  return /[%*;]/.test(hostname + pathname);
}

function plainHost(host: string): string {
  return host.toLowerCase().replace(/\.$/, '');
}

/** Anyone can register a domain that `10.*.*.*` or `api.example.*` would match. */
function coversHost(glob: string, host: string): boolean {
  const isAddress = isIP(host) !== 0 || host.startsWith('[');
  return (
    (isAddress || !WILDCARD_IN_DOMAIN.test(glob)) &&
    globMatcher([glob], { separators: /\./ })(plainHost(host))
  );
}

// A Google or Azure token names no cluster: whoever receives one can use it at all the others.

/** All that decides who receives a request. */
export interface Destination {
  readonly server: string;
  readonly serverName?: string;
  readonly proxyUrl?: string;
  readonly insecureSkipTlsVerify?: boolean;
}

/** What it takes to send a token of this process's own identity there. `safe` stands for an empty list. */
export function tokenDemand(
  cloud: string,
  key: 'gkeServers' | 'aksServers' | 'servers',
  destination: Destination,
  safe: readonly string[] = [],
): Demand {
  const url = new URL(destination.server);
  const token = `a token of certrotor's own ${cloud} identity`;
  const unsafeSetting = unsafeSettingOf(url, destination);
  if (unsafeSetting)
    return { what: `would send ${token} ${unsafeSetting}`, isGranted: () => false };
  const item = url.host + url.pathname.replace(/\/$/, '');
  return {
    what: `sends ${token} to ${item}`,
    key,
    item,
    byDefault: safe,
    isGranted: (allow) => coversServer(allow[key].length > 0 ? allow[key] : safe, url),
  };
}

/** Only AWS answers at these, and shows a token to no cluster's owner. */
const EKS_SERVERS = [
  '*.*.*.eks.amazonaws.com',
  '*.*.*.eks.amazonaws.com.cn',
  '*.eks-cluster.*.api.aws',
];

export function awsTokenDemand(destination: Destination): Demand {
  return tokenDemand('AWS', 'servers', destination, EKS_SERVERS);
}

/** As `tokenDemand`, once a source has `allow.servers`. */
export function optionalServerDemand(identity: string, destination: Destination): Demand {
  const demand = tokenDemand(identity, 'servers', destination);
  return { ...demand, isGranted: (allow) => allow.servers.length === 0 || demand.isGranted(allow) };
}

/** With any of these, a server that is allowed need not be the one that reads the token. */
function unsafeSettingOf(url: URL, destination: Destination): string | undefined {
  const { proxyUrl, serverName = url.hostname, insecureSkipTlsVerify } = destination;
  if (url.protocol !== 'https:' || insecureSkipTlsVerify) return 'without the TLS check';
  // The entry also names the CA, so its proxy could answer as the server.
  if (proxyUrl) return 'through its own proxy-url';
  // The clouds' front ends serve many tenants at one address, and choose by this name.
  if (plainHost(serverName) !== plainHost(url.hostname)) return 'to another tls-server-name';
  if (isAmbiguous(url)) return 'to an address with %, * or ; in it';
  return undefined;
}
