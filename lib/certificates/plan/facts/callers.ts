// A caller works when the leaf in the Secret covers the host that it dials, and chains to its
// caBundle. What may be written, and what counts as healthy, both rest on that and not on the
// configuration, which may be wrong.

import { serviceHost } from '../../../kube/api.js';
import { type Bundle, effective, same } from '../../../pki/bundle.js';
import { isExpired } from '../../../pki/certificate.js';
import { paths } from '../../../pki/chain.js';
import { covers } from '../../../pki/names.js';
import type { Caller } from '../../../servers/caller.js';
import { flawInHandshake, isAcceptedBy } from '../../../servers/tls.js';
import { trust } from '../../record/record.js';
import type { Situation } from '../situation.js';

/**
 * A pod that cannot load the Secret's pair goes on serving the last good one. Undefined when that is
 * not known, or was served with intermediates that are not.
 */
export function servedChain({ contents, leaf, record }: Situation): Bundle | undefined {
  if (leaf.loads || !record.leaf) return leaf.certificate && contents.chain;
  const chain = [record.leaf, ...trust(record).filter((ca) => !flawInHandshake([ca]))];
  return paths(chain, trust(record)).length > 0 || !record.signer ? chain : undefined;
}

/** Whether a client that dials `host`, and trusts `roots`, may accept this chain now. */
export function accepts(situation: Situation, chain: Bundle, host: string, roots: Bundle): boolean {
  const { record, now } = situation;
  const certificates = roots.filter(({ keyId }) => !record.retiredKeys.includes(keyId));
  const client = {
    host: isPresentedAt(situation, host) ? host : undefined,
    bundle: { text: 'as given', certificates, wellFormed: true },
  };
  return isAcceptedBy(chain, client, now);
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
function isPresentedAt({ spec, leaf, record }: Situation, host: string): boolean {
  const known = [spec.exactLeaf, leaf.certificate, record.leaf];
  return spec.purpose !== 'ca' || known.some((each) => each && covers(each.names, host));
}

/** Those whose host has to be among the certificate's names. */
export function dialling(situation: Situation): readonly Caller[] {
  return situation.callers.filter(({ host }) => isPresentedAt(situation, host));
}

/** False only when its Service is known not to exist. */
export function hasService({ snapshot }: Situation, { service, host }: Caller): boolean {
  return !service || !snapshot.missingServices?.some((missing) => serviceHost(missing) === host);
}

/** One that makes no call is still guarded, but is no fault. */
export function failingCallers(situation: Situation, callers = situation.callers): Caller[] {
  return callers.filter((caller) => !caller.notCalled && !works(situation, caller));
}
