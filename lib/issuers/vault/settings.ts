import type { SecretRef } from '../../util/secret.js';

export type VaultAuth =
  | { readonly method: 'token'; readonly secret: SecretRef }
  | {
      readonly method: 'kubernetes' | 'appRole';
      readonly mount: string;
      /** The role's name, or for AppRole its ID. */
      readonly role: string;
      /** The service account's token, or the secret ID. */
      readonly secret: SecretRef;
    };

export interface VaultServer {
  /** With no slash at its end. */
  readonly address: string;
  readonly namespace?: string | undefined;
  /** The CAs of its TLS certificate. Omitted: the system's. */
  readonly caFile?: string | undefined;
}

export interface VaultSettings {
  readonly server: VaultServer;
  readonly auth: VaultAuth;
  readonly mount: string;
  readonly role: string;
  /** The role's `issuer_ref`, where that is not the mount's default. */
  readonly issuerRef?: string | undefined;
}

/** Whoever could change a reply on its way could put a root of their own into every caBundle. */
export function isProtected({ protocol, hostname }: URL): boolean {
  const isLoopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
  return protocol === 'https:' || (protocol === 'http:' && isLoopback);
}
