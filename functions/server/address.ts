import { BlockList, isIP } from 'node:net';
import { UsageError } from '../../lib/util/errors.js';

const DEFAULT_PORT = 8080;

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

export function portOf(flag: string | undefined, env: NodeJS.ProcessEnv): number {
  const text = flag ?? (env.PORT || undefined);
  if (text === undefined) return DEFAULT_PORT;
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65535) return Number(text);
  const place = flag === undefined ? 'PORT' : '--port';
  throw new UsageError(`${place} must be a whole number from 0 to 65535, not "${text}"`);
}

/** No name is looked up, so the address that is judged here is the one that is bound. */
export function hostOf(flag: string, authenticates: boolean): string {
  const host = flag === 'localhost' ? '127.0.0.1' : flag.replace(/^\[(.*)\]$/, '$1');
  const family = isIP(host);
  if (family === 0)
    throw new UsageError(`--host must be an IP address or localhost, not "${flag}"`);
  if (authenticates || loopback.check(host, family === 6 ? 'ipv6' : 'ipv4')) return host;
  throw new UsageError(
    `--host ${flag} would let anyone who can reach it send events; configure events.auth, or set events.auth.insecureAllowAnonymous: true`,
  );
}
