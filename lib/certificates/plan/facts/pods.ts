// What the pods were seen to serve. The Secret and the record tell what they should.
import type { Bundle } from '../../../pki/bundle.js';
import { type Certificate, isExpired } from '../../../pki/certificate.js';
import { chainsTo } from '../../../pki/chain.js';
import type { Situation } from '../situation.js';

function isFrom(chain: Bundle, ca: Certificate, now: number): boolean {
  return chain[0] !== undefined && !isExpired(chain[0], now) && chainsTo(chain, [ca], now);
}

export function isSeenServed({ pods, now }: Situation, ca: Certificate): boolean {
  return pods?.served.some((chain) => chain && isFrom(chain, ca, now)) ?? false;
}

/** True unless every pod has been asked, and none has a leaf from it. */
export function mayBeServed({ pods, now }: Situation, ca: Certificate): boolean {
  return pods?.served.some((chain) => !chain || isFrom(chain, ca, now)) ?? true;
}
