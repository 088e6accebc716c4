import { createCache, memoize } from '../../../../util/memo.js';
import { MINUTE, SECOND } from '../../../../util/time.js';
import { EXPIRY_MARGIN, type Identity, type IdentityRequest } from '../../provider.js';

const MAX_IDENTITIES = 1024;
/** A cluster that has not granted us access refuses every token. That must not cost one each time. */
const MIN_TOKEN_AGE = MINUTE;
const FAILURE_LIFETIME = 10 * SECOND;

const cacheOf = memoize(MAX_IDENTITIES, () =>
  createCache<Identity>({
    expiresAt: ({ expiresAt = Infinity }) => expiresAt - EXPIRY_MARGIN,
    failureLifetime: FAILURE_LIFETIME,
  }),
);

/** All the clusters of one identity share a request to its token service, and its token or failure. */
export function sharedToken(
  identity: object,
  { clock, afterRefusal }: IdentityRequest,
  obtain: () => Promise<Identity>,
): Promise<Identity> {
  return cacheOf(JSON.stringify(identity))(obtain, clock, afterRefusal ? MIN_TOKEN_AGE : Infinity);
}
