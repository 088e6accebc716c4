import http from 'node:http';
import type https from 'node:https';
import { isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import {
  checkServerIdentity,
  createSecureContext,
  type PeerCertificate,
  type SecureContext,
  TLSSocket,
} from 'node:tls';
import { hostOf } from '../../util/proxy/rules.js';
import { fixHpagent } from '../../util/proxy/agent.js';
import { SECOND } from '../../util/time.js';
import type { Credentials } from '../auth/credentials.js';
import { readContent, type TextOrFile } from '../auth/files.js';
import { KubeError, stoppedBy } from '../errors.js';

export const IDLE_TIMEOUT = 45 * SECOND;

/** The PEM that a connection is made with. */
export type TlsMaterial = Readonly<Record<'ca' | 'cert' | 'key', string | undefined>>;

// The package's index also loads every generated API class, and even this module takes longer to
// load than the rest of certrotor, so commands that reach no cluster are spared it.
const importKubeConfig = (): Promise<typeof import('@kubernetes/client-node/dist/config.js')> =>
  import('@kubernetes/client-node/dist/config.js');
let library: ReturnType<typeof importKubeConfig> | undefined;

/**
 * The agent that client-node picks for a cluster (direct, HTTP proxy or SOCKS), made to pool.
 * client-node is told of no login: it has no timeout for plugins and does not read `tokenFile`.
 */
export async function createAgent(
  credentials: Credentials,
  material: TlsMaterial,
  proxy: URL | undefined,
  timeout: number,
): Promise<http.Agent> {
  const { KubeConfig } = await (library ??= importKubeConfig());
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    {
      name: 'cluster',
      server: credentials.server,
      caData: base64(material.ca),
      tlsServerName: credentials.serverName,
      skipTLSVerify: credentials.insecureSkipTlsVerify ?? false,
      proxyUrl: proxy?.href,
    },
    {
      name: 'user',
      certData: base64(material.cert),
      keyData: base64(material.key),
    },
  );
  // Destroying a request does not reach a tunnel that is still being opened; this timeout does.
  const options: https.RequestOptions = proxy ? { timeout: 2 * timeout } : {};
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
  if (proxy && !isSocks(agent)) fixHpagent(agent, proxy);
  return Object.assign(agent, { keepAlive: true });
}

/** A TLS connection by the agent's way and with its settings, on which HTTP/2 may be spoken. */
export function dialTls(
  agent: http.Agent,
  host: string,
  port: number,
  signal: AbortSignal,
): Promise<TLSSocket> {
  const own = 'options' in agent && typeof agent.options === 'object' ? agent.options : {};
  const options = {
    host,
    port,
    ...own,
    // As for a request: SNI takes no address.
    servername: (own && 'servername' in own && own.servername) || (isIP(host) ? '' : host),
    ALPNProtocols: ['h2', 'http/1.1'],
    secureEndpoint: true,
  };
  return new Promise((resolve, reject) => {
    let pending: Duplex | undefined;
    signal.addEventListener('abort', () => {
      pending?.destroy();
      reject(stoppedBy(signal));
    });
    const take = (error: Error | null, socket?: Duplex | null): void => {
      if (error) reject(error);
      if (!(socket instanceof TLSSocket) || socket === pending) return;
      pending = socket.on('error', reject);
      if (signal.aborted) socket.destroy();
      socket.once('secureConnect', () => resolve(socket.setTimeout(0).setNoDelay()));
    };
    if (isSocks(agent))
      agent.connect({ destroy: () => undefined }, options).then((made) => take(null, made), reject);
    else take(null, agent.createConnection(options, take));
  });
}

/** The SOCKS agent has a method of its own to connect. Of the request, it only calls `destroy`. */
function isSocks(agent: http.Agent): agent is http.Agent & {
  connect(request: { destroy(): void }, options: object): Promise<Duplex>;
} {
  return 'connect' in agent;
}

export async function readMaterial(
  ca: TextOrFile | undefined,
  client: Credentials['client'],
): Promise<TlsMaterial> {
  return {
    ca: await readPem(ca, 'certificate authority'),
    cert: await readPem(client?.cert, 'client certificate'),
    key: await readPem(client?.key, 'client key'),
  };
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

async function readPem(pem: TextOrFile | undefined, what: string): Promise<string | undefined> {
  if (!pem) return undefined;
  const text = await readContent(pem, what);
  if (!text.includes('-----BEGIN '))
    throw new KubeError('BadCredentials', `the ${what} is not PEM`);
  return text;
}

function base64(text: string | undefined): string | undefined {
  return text && Buffer.from(text).toString('base64');
}
