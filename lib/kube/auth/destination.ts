// A Google or Azure token names no cluster: whoever receives one can use it at all the others.

import type { Demand } from './demand.js';
import { coversServer, isAmbiguous, plainHost } from './server-glob.js';

/** All that decides who receives a request. */
export interface Destination {
  readonly server: string;
  readonly serverName?: string;
  readonly proxyUrl?: string;
  readonly insecureSkipTlsVerify?: boolean;
}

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
  const item = url.host + url.pathname.replace(/\/$/, '');
  return {
    what: `sends ${token} to ${item}`,
    key,
    item,
    isGranted: (allow) => coversServer(allow[key], url),
  };
}

/** With any of these, a server that is allowed need not be the one that reads the token. */
function detourOf(url: URL, destination: Destination): string | undefined {
  const { proxyUrl, serverName = url.hostname, insecureSkipTlsVerify } = destination;
  if (url.protocol !== 'https:' || insecureSkipTlsVerify) return 'without the TLS check';
  // The entry also names the CA, so its proxy could answer as the server.
  if (proxyUrl) return 'through its own proxy-url';
  // The clouds' front ends serve many tenants at one address, and choose by this name.
  if (plainHost(serverName) !== plainHost(url.hostname)) return 'to another tls-server-name';
  if (isAmbiguous(url)) return 'to an address with %, * or ; in it';
  return undefined;
}
