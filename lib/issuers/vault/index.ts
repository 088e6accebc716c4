// A role of Vault's PKI secrets engine.

import type { Issuer } from '../../certificates/issuer.js';
import { remoteIssuer } from '../remote.js';
import type { VaultSettings } from './settings.js';

export function vaultIssuer(settings: VaultSettings): Issuer {
  const { server, auth } = settings;
  return {
    ...remoteIssuer('issuer.vault', settings, async (run) =>
      (await import('./signing.js')).openVault(settings, run),
    ),
    // A role that allows `hook` and `hook.shop` allows names that are not the cluster's.
    hasShortNames: false,
    files: server.caFile ? [server.caFile] : [],
    secrets: [auth.secret],
  };
}
