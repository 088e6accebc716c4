import http, { STATUS_CODES } from 'node:http';
import https from 'node:https';
import { isIPv6 } from 'node:net';
import { Agent, type AgentConnectOpts } from 'agent-base';
import { systemCode } from '../errors.js';
import { SECOND } from '../time.js';
import { hostOf, ProxyError, proxyFor } from './rules.js';

/** Giving a request up does not reach a tunnel that is still being opened; this does. */
const TUNNEL_TIMEOUT = 8 * SECOND;

/** For all but clusters: each request goes through the proxy that the environment names for it. */
export class EnvironmentAgent extends Agent {
  constructor(private readonly env: NodeJS.ProcessEnv = process.env) {
    super();
  }

  override async connect(_: http.ClientRequest, options: AgentConnectOpts): Promise<http.Agent> {
    const { secureEndpoint: isSecure, host = '', port } = options;
    const server = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
    const proxy = proxyFor(new URL(`${isSecure ? 'https' : 'http'}://${server}`), this.env);
    if (!proxy) return (isSecure ? https : http).globalAgent;
    if (proxy.protocol === 'socks5h:')
      return new (await import('socks-proxy-agent')).SocksProxyAgent(proxy);
    if (!isSecure) return new (await import('http-proxy-agent')).HttpProxyAgent(proxy);
    const { HttpsProxyAgent } = await import('hpagent');
    return fixHpagent(new HttpsProxyAgent({ proxy, timeout: TUNNEL_TIMEOUT }), proxy);
  }
}

/** The `requestHandler` of an AWS client. Its SDK reads no proxy variable itself. */
export function awsAgents(): { httpAgent: Agent; httpsAgent: Agent } {
  return { httpAgent: new EnvironmentAgent(), httpsAgent: new EnvironmentAgent() };
}

/**
 * Mends an agent of hpagent's, which leaves the brackets off an IPv6 server, keeps them on an IPv6
 * proxy, and fails with errors that would be taken for the server's.
 */
export function fixHpagent(agent: http.Agent, proxy: URL): http.Agent {
  const open = agent.createConnection.bind(agent);
  const createConnection: http.Agent['createConnection'] = (options, done) => {
    const host = isIPv6(options.host ?? '') ? `[${options.host ?? ''}]` : options.host;
    return open({ ...options, host }, (error, socket) => {
      done?.(error && proxyFailure(proxy, `${host ?? ''}:${options.port ?? ''}`, error), socket);
    });
  };
  const { protocol, port, username, password } = proxy;
  const address = { protocol, hostname: hostOf(proxy), port, username, password };
  return Object.assign(agent, { createConnection, proxy: address });
}

function proxyFailure(proxy: URL, server: string, error: Error): ProxyError {
  const status = /^Bad response: (\d+)$/.exec(error.message)?.[1];
  const cause = status
    ? `refused a tunnel to ${server}: HTTP ${status} ${STATUS_CODES[status] ?? ''}`.trim()
    : `gave no tunnel to ${server} (${systemCode(error) ?? error.message})`;
  return new ProxyError(`the proxy ${proxy.host} ${cause}`, { cause: error });
}
