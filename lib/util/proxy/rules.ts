// Which proxy the environment names for an address. The rules are Go's, so that what reaches a
// cluster with kubectl reaches it with certrotor. The packages on npm know no CIDR ranges, and send
// loopback addresses to the proxy.

import { BlockList, isIP } from 'node:net';
import { domainToASCII } from 'node:url';

/** The way to a server failed at the proxy. The message holds none of the proxy's credentials. */
export class ProxyError extends Error {
  override readonly name = 'ProxyError';
}

const LOOPBACK = ['127.0.0.0/8', '::1/128'];
const PROTOCOLS = ['http:', 'https:', 'socks5:', 'socks5h:'];
const STRAY_PERCENT = /%(?![\da-f]{2})/i;
const WITH_PORT = /^(?:\[(?<address>.+)\]|(?<name>[^:]+)):(?<port>\d*)$/;

/** Throws a `ProxyError` if the variable that applies holds no proxy's address. */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv = process.env): URL | undefined {
  const upper = url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const variable = env[upper] ? upper : upper.toLowerCase();
  const address = env[variable];
  if (!address || isExempt(url, env.NO_PROXY || env.no_proxy || '')) return undefined;
  const proxy = parseProxy(address.includes('://') ? address : `http://${address}`);
  // Its value is not shown, since it may hold a password.
  if (!proxy) throw new ProxyError(`${variable} is not an http, https or socks5 URL`);
  return proxy;
}

export function parseProxy(address: string): URL | undefined {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url?.hostname || !PROTOCOLS.includes(url.protocol)) return undefined;
  if (STRAY_PERCENT.test(address)) return undefined;
  // To Go, socks5 means that the proxy resolves the name, which elsewhere is socks5h.
  return new URL(url.href.replace(/^socks5:/, 'socks5h:'));
}

/** Without the brackets of an IPv6 address. */
export function hostOf(url: URL): string {
  return url.hostname.replace(/^\[|\]$/g, '');
}

export function portOf(url: URL): number {
  return Number(url.port || (url.protocol === 'http:' ? 80 : 443));
}

function isExempt(url: URL, noProxy: string): boolean {
  const host = hostOf(url);
  if (host === 'localhost') return true;
  return [...LOOPBACK, ...noProxy.toLowerCase().split(',')].some((entry) => {
    const { address, name, port } = WITH_PORT.exec(entry.trim())?.groups ?? {};
    if (port && Number(port) !== portOf(url)) return false;
    const pattern = address ?? name ?? entry.trim();
    return entry.trim() === '*' || (isIP(host) ? inRange(host, pattern) : inDomain(host, pattern));
  });
}

function inRange(host: string, pattern: string): boolean {
  const [, network = '', length] = /^([^/]+)(?:\/(\d+))?$/.exec(pattern) ?? [];
  const widest = isIP(network) === 4 ? 32 : 128;
  // Node takes every IPv4 address to lie within an IPv6 range such as ::/0.
  if (isIP(network) === 0 || (isIP(network) === 6 && isIP(host) === 4)) return false;
  if (Number(length) > widest) return false;
  const range = new BlockList();
  range.addSubnet(network, Number(length ?? widest), familyOf(network));
  return range.check(host, familyOf(host));
}

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 4 ? 'ipv4' : 'ipv6');

/** `example.com` covers itself and all below it; `.example.com` and `*.example.com` only the latter. */
function inDomain(host: string, pattern: string): boolean {
  const below = pattern.replace(/^\*?\./, '');
  const domain = /[/:]/.test(below) ? '' : domainToASCII(below);
  return domain !== '' && (host.endsWith(`.${domain}`) || (below === pattern && host === domain));
}
