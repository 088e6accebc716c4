import type { Clock } from '../../../../util/time.js';
import { bearer, tokenExpiry, EXPIRY_MARGIN, type Identity } from '../../provider.js';

/** An `auth-provider: oidc` with a refresh token. Without one, its id-token is a plain token. */
export interface OidcLogin {
  readonly kind: 'oidc';
  readonly idToken?: string;
  /** Where the rest is read when it is needed, since kubectl may have refreshed it meanwhile. */
  readonly file: string;
  readonly user: string;
}

export function unexpired(idToken: string | undefined, clock: Clock): Identity | undefined {
  const expiresAt = tokenExpiry(idToken) ?? 0;
  if (!idToken || clock.now() >= expiresAt - EXPIRY_MARGIN) return undefined;
  return { authorization: bearer(idToken), expiresAt };
}
