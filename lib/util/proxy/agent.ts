import http from 'node:http';
import https from 'node:https';
import { isIPv6 } from 'node:net';
import { Agent, type AgentConnectOpts } from 'agent-base';
import { SECOND } from '../time.js';
import { proxyFor } from './rules.js';
import { mendTunnel } from './tunnel.js';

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
    return mendTunnel(new HttpsProxyAgent({ proxy, timeout: TUNNEL_TIMEOUT }), proxy);
  }
}

/** The `requestHandler` of an AWS client. Its SDK reads no proxy variable itself. */
export function awsAgents(): { httpAgent: Agent; httpsAgent: Agent } {
  return { httpAgent: new EnvironmentAgent(), httpsAgent: new EnvironmentAgent() };
}
