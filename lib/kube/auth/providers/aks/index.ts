import type { Allow } from '../../demand.js';
import { tokenDemand } from '../../server-glob.js';
import { type CredentialProvider, sharedToken } from '../../provider.js';
import {
  accountOf,
  type AksLogin,
  aksLoginOf,
  hasOwnSecret,
  type Setting,
  VARIABLES,
} from './login.js';

export const aks: CredentialProvider<AksLogin> = {
  renewal: 'automatic',
  demands: (_, destination) => [tokenDemand('Azure', 'aksServers', destination)],
  confined: (login, allow) => ({ ...login, fixed: fixedSettings(login, allow) }),
  identity(login, request) {
    const account = accountOf(login, request.env);
    return sharedToken(account, request, async () => (await import('./token.js')).signIn(account));
  },
  fromPlugin: aksLoginOf,
};

/** The authority is sent the token file or our secret, so an entry may choose neither it nor the file. */
function fixedSettings({ settings }: AksLogin, { env }: Allow): Setting[] {
  const identity = (['client-id', 'tenant-id'] as const).filter(
    (setting) => !hasOwnSecret(settings) && !env.includes(VARIABLES[setting][0]),
  );
  return ['authority-host', 'federated-token-file', ...identity];
}
