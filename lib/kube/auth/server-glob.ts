// Whoever writes a stored entry or an inventory chooses its address. These globs say which addresses
// may be sent a credential of ours. No wildcard crosses a dot or a slash.

import { isIP } from 'node:net';
import { UsageError } from '../../util/errors.js';
import { globMatcher } from '../../util/glob.js';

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
export function isAmbiguous({ hostname, pathname }: URL): boolean {
  return /[%*;]/.test(hostname + pathname);
}

export function plainHost(host: string): string {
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
