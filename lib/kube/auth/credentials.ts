import type { TextOrFile } from './files.js';
import type { ClientCertificate } from './provider.js';
import type { Login } from './providers/index.js';

export type { Environment, Identity } from './provider.js';
export type { Login };

export interface Impersonation {
  readonly user: string;
  readonly uid?: string;
  readonly groups: readonly string[];
  readonly extra: Readonly<Record<string, readonly string[]>>;
}

/**
 * Where a cluster is and who we are there. It is plain data: no file has been read and no command
 * run, so whoever holds one can still decide whether to trust it.
 */
export interface Credentials {
  /** A URL, perhaps with a path prefix. */
  readonly server: string;
  /** Omitted: the system's roots. */
  readonly ca?: TextOrFile;
  readonly serverName?: string;
  readonly insecureSkipTlsVerify?: boolean;
  readonly proxyUrl?: string;
  readonly client?: ClientCertificate;
  readonly login: Login;
  readonly impersonate?: Impersonation;
}

/** The same identity, presented at the other's address and under its TLS settings. */
export function atAddressOf(
  { server, ca, serverName, insecureSkipTlsVerify, proxyUrl }: Credentials,
  identity: Pick<Credentials, 'client' | 'login' | 'impersonate'>,
): Credentials {
  return { ...identity, server, ca, serverName, insecureSkipTlsVerify, proxyUrl };
}
