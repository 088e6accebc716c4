import { KubeError } from '../../../errors.js';
import { type CredentialProvider, sharedToken, type TokenLogin } from '../../provider.js';
import { type OidcLogin, unexpired } from './login.js';

export const oidc: CredentialProvider<OidcLogin> = {
  renewal: 'automatic',
  // Since all that it could demand is taken from a stored entry.
  demands: () => [],
  confined: idTokenAlone,
  identity(login, request) {
    const listed = request.afterRefusal ? undefined : unexpired(login.idToken, request.clock);
    if (listed) return listed;
    return sharedToken(login, request, async () =>
      (await import('./refresh.js')).currentToken(login, request.clock),
    );
  },
};

/** A stored entry would choose the issuer that we call, and the new tokens could not be kept. */
function idTokenAlone({ idToken }: OidcLogin): TokenLogin {
  if (idToken) return { kind: 'token', token: idToken };
  throw new KubeError('BadCredentials', 'it has no id-token, and a stored one is never refreshed');
}
