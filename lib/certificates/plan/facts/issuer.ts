// Whether what an outside issuer gave can be used, and whether the leaf is from that issuer.

import { type Bundle, holds, same, union } from '../../../pki/bundle.js';
import { type Certificate, isExpired, SERVER_AUTH, shortId } from '../../../pki/certificate.js';
import {
  allowsServerAuth,
  expiryOf,
  isCurrent,
  isSelfSigned,
  isSignedBy,
  lineageOf,
  MAX_INTERMEDIATES,
  type Path,
  paths,
} from '../../../pki/chain.js';
import { covers } from '../../../pki/names.js';
import { whyNotWritable } from '../../../pki/writable.js';
import { MINUTE, roughly, timestamp } from '../../../util/time.js';
import { digest } from '../../../util/values.js';
import type { Order } from '../../record/record.js';
import { requiredNames } from '../../spec.js';
import type { Situation } from '../situation.js';
import { dialling } from './callers.js';
import { lacksUsage, leafNames } from './templates.js';

/** The default schedule. */
const NEXT_SWEEP = 5 * MINUTE;
const DELAYS_NEEDED = 3;

/** What an order was for. One that was placed under other settings is given up. */
export function termsOf(situation: Situation): string {
  const { spec, issuer, record } = situation;
  return digest(
    JSON.stringify([
      issuer?.id,
      leafNames(situation),
      spec.usages,
      spec.algorithm,
      spec.duration,
      record.requestIds.at(-1),
      ...(spec.exactLeaf ? [spec.exactLeaf] : []),
    ]),
  );
}

function pathToIssuer({ issuer, record, now }: Situation, chain: Bundle): Path | undefined {
  const sound = paths(
    chain,
    issuer?.signsItself ? chain.slice(0, 1).filter(isSelfSigned) : (issuer?.roots ?? []),
  ).filter(
    (path) =>
      isCurrent(path, now) &&
      !path.certificates.some(({ keyId }) => record.retiredKeys.includes(keyId)),
  );
  return sound.find(({ anchor }) => same(anchor, record.signer?.certificate)) ?? sound[0];
}

/** It would take the place of a leaf that lasts longer, and may end before it can be renewed. */
function isTooBrief({ leaf, spec, now }: Situation, { notAfter }: Certificate): boolean {
  const needed = Math.min(NEXT_SWEEP + DELAYS_NEEDED * spec.propagationDelay, spec.duration / 2);
  const present = leaf.works && leaf.path ? expiryOf(leaf.path) : 0;
  return notAfter < Math.min(present, now + needed);
}

/** Why what the issuer gave cannot be used. A leaf that would be replaced at once is no use either. */
export function flawIn(
  situation: Situation,
  { key }: Pick<Order, 'key'>,
  chain: Bundle,
): string | undefined {
  const { spec, issuer, callers, now } = situation;
  const [leaf] = chain;
  if (!leaf) return 'it is not a PEM certificate';
  if (!key.matches(leaf)) return 'it is for another key';
  if (now < leaf.notBefore || isExpired(leaf, now))
    return `it is valid from ${timestamp(leaf.notBefore)} to ${timestamp(leaf.notAfter)}`;
  if (isTooBrief(situation, leaf))
    return `it has only ${roughly(leaf.notAfter - now)} left, less than the present one`;
  if (leaf.maySign && spec.purpose !== 'ca') return 'it is a CA';
  if (!allowsServerAuth(leaf) && !spec.exactLeaf) return 'it does not allow server authentication';
  if (lacksUsage(spec, leaf)) return 'it does not allow client authentication';
  if (issuer?.ca && !isSignedBy(leaf, issuer.ca.certificate))
    return `it is not signed by the issuer's present CA ${shortId(issuer.ca.certificate)}`;
  const asked = leafNames(situation);
  const dialled = callers.map(({ host }) => host).filter((host) => covers(asked, host));
  const missing = [...new Set([...requiredNames(spec), ...dialled])].filter(
    (name) => !covers(leaf.names, name),
  );
  if (missing.length > 0) return `it does not cover ${missing.join(', ')}`;
  const path = pathToIssuer(situation, chain);
  const cas = path?.certificates.slice(1) ?? claimedCas(situation, leaf, chain);
  const isForServers =
    spec.purpose === 'server' ||
    leaf.extendedKeyUsages.includes(SERVER_AUTH) ||
    (allowsServerAuth(leaf) && dialling(situation).length > 0);
  return (
    whyNotWritable({ leaf, cas, isForServers }) ??
    (path ? undefined : "it does not chain to the issuer's CA, or that CA is retired")
  );
}

/** Where its signatures lead, whether Go would follow them or not. */
function claimedCas({ issuer, now }: Situation, leaf: Certificate, chain: Bundle): Bundle {
  const roots = issuer?.roots ?? [];
  const lineage = lineageOf(leaf, union(roots, chain.slice(1, MAX_INTERMEDIATES + 1)), now);
  return lineage.slice(1, lineage.findIndex((each) => holds(roots, each)) + 1);
}

/** The CA that the ordered pair needs in the targets, once the pair is there. */
export function orderedAnchor(situation: Situation): Certificate | undefined {
  const chain = situation.record.order?.chain;
  return chain && pathToIssuer(situation, chain)?.anchor;
}

/** Whether the leaf in the Secret is one that we ordered, and from the issuer as it now is. */
export function isFromIssuer(situation: Situation): boolean {
  const { leaf, record, contents, issuer, spec } = situation;
  // One that is just as its request says is as good as ours, whoever had it signed.
  const isOrdered =
    spec.exactLeaf ?? leaf.certificate?.fingerprint === record.delivered?.fingerprint;
  if (!leaf.certificate || !isOrdered) return false;
  return (
    pathToIssuer(situation, contents.chain) !== undefined &&
    (!issuer?.ca || isSignedBy(leaf.certificate, issuer.ca.certificate))
  );
}

/** Those that lead from its leaf to its anchor. */
export function intermediatesOf(situation: Situation, chain: Bundle): Bundle {
  return pathToIssuer(situation, chain)?.certificates.slice(1, -1) ?? chain.slice(1);
}
