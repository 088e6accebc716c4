import { type Agent, STATUS_CODES } from 'node:http';
import { isIPv6 } from 'node:net';
import { systemCode } from '../errors.js';
import { hostOf, ProxyError } from './rules.js';

/**
 * Mends an agent of hpagent's, which leaves the brackets off an IPv6 server, keeps them on an IPv6
 * proxy, and fails with errors that would be taken for the server's.
 */
export function mendTunnel(agent: Agent, proxy: URL): Agent {
  const open = agent.createConnection.bind(agent);
  const createConnection: Agent['createConnection'] = (options, done) => {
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
