// Whoever writes an inventory chooses its addresses. These say which may be sent our credential.

import { isIP } from 'node:net';
import { UsageError } from '../../util/errors.js';
import { globMatcher } from '../../util/glob.js';

const SERVER_GLOB = /^(?:https:\/\/)?(\[[\da-f:.*?]+\]|[\w.*?-]+)(?::(\d+|\*))?(\/\S*?)??\/?$/i;
const FOR_IPV4 = /^[*?.]*\d[\d*?.]*$/;

interface ServerGlob {
  readonly host: string;
  readonly port: string;
  readonly path: string;
}

/** Each part is matched by itself, so that no `*` of the host reaches into a path. */
export function parseServerGlob(text: string): ServerGlob {
  const [, host, port = '443', path = ''] = SERVER_GLOB.exec(text) ?? [];
  if (host) return { host: host.toLowerCase(), port, path };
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
    globMatcher([path])(server.pathname.replace(/\/$/, ''));
  return (
    server.protocol === 'https:' &&
    parsed.some(coversAddress) &&
    (!tlsName || parsed.some(({ host }) => coversHost(host, tlsName.toLowerCase())))
  );
}

/** Anyone can register a name that `10.0.*` would match. */
function coversHost(glob: string, host: string): boolean {
  return globMatcher([glob])(host) && (!FOR_IPV4.test(glob) || isIP(host) !== 0);
}
