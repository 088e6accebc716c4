import { KubeError } from '../../errors.js';
import { bearer, type CredentialProvider, EXPIRY_MARGIN, tokenExpiry } from '../provider.js';

/**
 * A token that its source replaces as time goes on. It is kept behind functions, which JSON leaves
 * out, so that a cluster with a new token is still the same cluster and keeps its connection.
 */
export interface ListedToken {
  readonly kind: 'listedToken';
  /** Tells it from the logins of other clusters. */
  readonly id: string;
  /** Undefined once the source no longer lists this cluster. */
  latest(): string | undefined;
  /** Has the source read again, unless that was done a moment ago. */
  refresh(): Promise<unknown>;
}

export const listedToken: CredentialProvider<ListedToken> = {
  renewal: 'automatic',
  demands: () => [],
  async identity(login, { clock, afterRefusal }) {
    const end = tokenExpiry(login.latest()) ?? Infinity;
    if (afterRefusal || clock.now() >= end - EXPIRY_MARGIN) await login.refresh();
    const token = login.latest();
    if (token === undefined)
      throw new KubeError('BadCredentials', 'its source no longer lists a token for this server');
    return {
      authorization: bearer(token),
      expiresAt: tokenExpiry(token),
      isReplaced: () => login.latest() !== token,
    };
  },
};
