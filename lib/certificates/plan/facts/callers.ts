// A caller works when the leaf in the Secret covers the host that it dials, and chains to its
// caBundle. What may be written, and what counts as healthy, both rest on that and not on the
// configuration, which may be wrong.

import { serviceHost } from '../../../kube/api.js';
import { type Bundle, effective, same } from '../../../pki/bundle.js';
import { isExpired, isInDate } from '../../../pki/certificate.js';
import { allowsServerAuth, chainsTo, paths } from '../../../pki/chain.js';
import { covers } from '../../../pki/names.js';
import { listOf } from '../../../util/words.js';
import { trust } from '../../record/record.js';
import type { Situation } from '../situation.js';
import type { Caller } from '../snapshot.js';

/**
 * A pod that cannot load the Secret's pair goes on serving the last good one. Undefined when that is
 * not known, or was served with intermediates that are not.
 */
export function servedChain({ contents, leaf, record }: Situation): Bundle | undefined {
  if (leaf.loads || !record.leaf) return leaf.certificate && contents.chain;
  const chain = [record.leaf, ...trust(record)];
  return paths(chain, trust(record)).length > 0 || !record.signer ? chain : undefined;
}

/** Whether a client that dials `host`, and trusts `roots`, accepts this chain now. */
export function accepts(situation: Situation, chain: Bundle, host: string, roots: Bundle): boolean {
  const { record, now } = situation;
  const [leaf] = chain;
  const allowed = roots.filter(({ keyId }) => !record.retiredKeys.includes(keyId));
  return (
    leaf !== undefined &&
    isInDate(leaf, now) &&
    (!isPresentedAt(situation, host) || (allowsServerAuth(leaf) && covers(leaf.names, host))) &&
    chainsTo(chain, allowed, now)
  );
}

/** Where nothing tells what the pods serve, a caller that trusts any CA may be working. */
export function works(situation: Situation, caller: Caller): boolean {
  const { record, now } = situation;
  const chain = servedChain(situation);
  const roots = effective(caller.bundle);
  if (chain) return accepts(situation, chain, caller.host, roots);
  return (
    hasService(situation, caller) &&
    roots.some((ca) => !isExpired(ca, now) && !same(ca, record.staged?.certificate))
  );
}

/** A CA's callers mostly reach what it has signed. One that has their host may be served itself. */
function isPresentedAt({ spec: { request }, leaf, record }: Situation, host: string): boolean {
  const known = [request, leaf.certificate, record.leaf];
  return !request?.isCa || known.some((each) => each && covers(each.names, host));
}

/** Those whose host has to be among the certificate's names. */
export function dialling(situation: Situation): readonly Caller[] {
  return situation.callers.filter(({ host }) => isPresentedAt(situation, host));
}

/** False only when its Service is known not to exist. */
export function hasService({ snapshot }: Situation, { service, host }: Caller): boolean {
  return !service || !snapshot.missingServices?.some((missing) => serviceHost(missing) === host);
}

export function namesOf(callers: readonly Caller[]): string {
  return listOf(
    callers.map(({ object, webhook }) => (webhook ? `${object} (${webhook})` : object)),
  );
}
