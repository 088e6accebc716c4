import http from 'node:http';
import type https from 'node:https';
import {
  checkServerIdentity,
  createSecureContext,
  type PeerCertificate,
  type SecureContext,
} from 'node:tls';
import { SECOND } from '../../util/time.js';
import type { Credentials } from '../auth/credentials.js';
import { readContent, type TextOrFile } from '../auth/files.js';
import { KubeError } from '../errors.js';

export const MAX_CONNECTIONS = 8;
const IDLE_TIMEOUT = 45 * SECOND;

// The package's index also loads every generated API class, and even this module takes longer to
// load than the rest of certrotor, so commands that reach no cluster are spared it.
const importKubeConfig = (): Promise<typeof import('@kubernetes/client-node/dist/config.js')> =>
  import('@kubernetes/client-node/dist/config.js');
let library: ReturnType<typeof importKubeConfig> | undefined;

/**
 * The agent that client-node picks for a cluster (direct, HTTP proxy or SOCKS), made to pool.
 * client-node is told of no login: it has no timeout for plugins and does not read `tokenFile`.
 */
export async function createAgent(credentials: Credentials, timeout: number): Promise<http.Agent> {
  const { KubeConfig } = await (library ??= importKubeConfig());
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    {
      name: 'cluster',
      server: credentials.server,
      caData: await base64(credentials.ca, 'certificate authority'),
      tlsServerName: credentials.serverName,
      skipTLSVerify: credentials.insecureSkipTlsVerify ?? false,
      proxyUrl: credentials.proxyUrl,
    },
    {
      name: 'user',
      certData: await base64(credentials.client?.cert, 'client certificate'),
      keyData: await base64(credentials.client?.key, 'client key'),
    },
  );
  // Destroying a request does not reach a tunnel that is still being opened; this timeout does.
  const options: https.RequestOptions = credentials.proxyUrl ? { timeout: 2 * timeout } : {};
  await config.applyToHTTPSOptions(options);

  const { agent } = options;
  if (!(agent instanceof http.Agent && 'options' in agent && agent.options)) {
    throw new TypeError('@kubernetes/client-node made no agent');
  }
  const name = credentials.serverName ?? hostOf(new URL(credentials.server));
  // Given PEM, Node parses it for each connection and joins it into a pool key for each request.
  Object.assign(agent.options, {
    secureContext: secureContext(options),
    // Closes a socket that has been idle for this long.
    timeout: options.timeout ?? IDLE_TIMEOUT,
    ca: undefined,
    cert: undefined,
    key: undefined,
    // Stated, so that NODE_TLS_REJECT_UNAUTHORIZED cannot switch it off for a whole fleet.
    rejectUnauthorized: options.rejectUnauthorized ?? true,
    // The SOCKS agent loses a host that is an IP address, and Node would check for `localhost`.
    checkServerIdentity: (_: string, peer: PeerCertificate) => checkServerIdentity(name, peer),
  });
  return Object.assign(agent, { keepAlive: true, maxSockets: MAX_CONNECTIONS });
}

/** Without the brackets of an IPv6 address. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

function secureContext({ ca, cert, key }: https.RequestOptions): SecureContext {
  try {
    // Go, and so kubectl, accepts an intermediate as the trust anchor.
    return createSecureContext({ ca, cert, key, allowPartialTrustChain: true });
  } catch {
    throw new KubeError(
      'BadCredentials',
      'the client certificate and key are damaged, encrypted, or not a pair',
    );
  }
}

async function base64(pem: TextOrFile | undefined, what: string): Promise<string | undefined> {
  if (!pem) return undefined;
  const text = await readContent(pem, what);
  if (!text.includes('-----BEGIN '))
    throw new KubeError('BadCredentials', `the ${what} is not PEM`);
  return Buffer.from(text).toString('base64');
}
