import { memoize } from '../../../../util/memo.js';
import { MINUTE, SECOND } from '../../../../util/time.js';
import { EXPIRY_MARGIN, type Identity, type IdentityRequest } from '../../provider.js';

const MAX_IDENTITIES = 1024;
/** A cluster that has not granted us access refuses every token. That must not cost one each time. */
const MIN_TOKEN_AGE = MINUTE;
const FAILURE_LIFETIME = 10 * SECOND;

interface Slot {
  token?: Promise<Identity>;
  /** Omitted while it is being asked for. */
  outcome?: { readonly at: number; readonly goodUntil: number };
}

const slotOf = memoize(MAX_IDENTITIES, (): Slot => ({}));

/** All the clusters of one identity share a request to its token service, and its token or failure. */
export function sharedToken(
  identity: object,
  { clock, afterRefusal }: IdentityRequest,
  obtain: () => Promise<Identity>,
): Promise<Identity> {
  const slot = slotOf(JSON.stringify(identity));
  const { token, outcome } = slot;
  const expired = outcome && clock.now() >= outcome.goodUntil;
  const suspect = outcome && afterRefusal && clock.now() - outcome.at > MIN_TOKEN_AGE;
  if (token && !expired && !suspect) return token;

  const settle = (goodUntil: number): void => {
    slot.outcome = { at: clock.now(), goodUntil };
  };
  slot.outcome = undefined;
  slot.token = obtain();
  slot.token.then(
    ({ expiresAt = Infinity }) => settle(expiresAt - EXPIRY_MARGIN),
    () => settle(clock.now() + FAILURE_LIFETIME),
  );
  return slot.token;
}
