// A Google or Azure token names no cluster: whoever receives one can use it at all the others.

import { isIP } from 'node:net';
import { globMatcher } from '../../util/glob.js';
import type { Demand } from './demand.js';

/** All that decides who receives a request. */
export interface Destination {
  readonly server: string;
  readonly serverName?: string;
  readonly proxyUrl?: string;
  readonly insecureSkipTlsVerify?: boolean;
}

const SERVER_GLOB = /^(?<host>\[[^\]]+\]|[^:/]+)(?::(?<port>[\d*?]+))?(?<path>\/.*)?$/;

/** What it takes to send a token of this process's own identity in a cloud there. */
export function tokenDemand(
  cloud: string,
  key: 'gkeServers' | 'aksServers',
  destination: Destination,
): Demand {
  const url = new URL(destination.server);
  const token = `a token of certrotor's own ${cloud} identity`;
  const detour = detourOf(url, destination);
  if (detour) return { what: `would send ${token} ${detour}`, isGranted: () => false };
  const item = url.host + pathOf(url.pathname);
  return {
    what: `sends ${token} to ${item}`,
    key,
    item,
    isGranted: (allow) => allow[key].some((glob) => isServer(glob, url)),
  };
}

/** With any of these, a server that is allowed need not be the one that reads the token. */
function detourOf(url: URL, destination: Destination): string | undefined {
  const { proxyUrl, serverName = url.hostname, insecureSkipTlsVerify } = destination;
  if (url.protocol !== 'https:' || insecureSkipTlsVerify) return 'without the TLS check';
  // The entry also names the CA, so its proxy could answer as the server.
  if (proxyUrl) return 'through its own proxy-url';
  // The clouds' front ends serve many tenants at one address, and choose by this name.
  if (plain(serverName) !== plain(url.hostname)) return 'to another tls-server-name';
  // An escape may be a slash to the server, and a star would be a glob in the line that we suggest.
  if (/[%*;]/.test(url.hostname + url.pathname)) return 'to an address with %, * or ; in it';
  return undefined;
}

/** A glob is `HOST[:PORT][/PATH]`. No wildcard crosses a dot or a slash. */
function isServer(glob: string, url: URL): boolean {
  const { host = '', port = '443', path = '' } = SERVER_GLOB.exec(glob)?.groups ?? {};
  // Anyone can register a domain that `10.*.*.*` or `api.example.*` would match.
  const isOpenDomain = !isIP(url.hostname) && /[*?][^.]*(\.[^.]*)?$/.test(plain(host));
  return (
    !isOpenDomain &&
    matchesByParts(plain(host), plain(url.hostname), '.') &&
    matchesByParts(pathOf(path), pathOf(url.pathname), '/') &&
    globMatcher([port])(url.port || '443')
  );
}

function matchesByParts(glob: string, text: string, separator: string): boolean {
  const globs = glob.split(separator);
  const parts = text.split(separator);
  return (
    globs.length === parts.length &&
    globs.every((each, index) => globMatcher([each])(parts[index] ?? ''))
  );
}

const plain = (host: string): string => host.toLowerCase().replace(/\.$/, '');
const pathOf = (path: string): string => path.replace(/\/$/, '');
