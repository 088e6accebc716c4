// The same rotation under an outside issuer. The pair is ordered first and kept in the record, since
// only then is it known which CA it chains to.

import { same } from '../../pki/bundle.js';
import { shortId } from '../../pki/certificate.js';
import { timestamp } from '../../util/time.js';
import { markOf } from '../record/mark.js';
import { flawIn, intermediatesOf, orderedAnchor, termsOf } from './facts/issuer.js';
import { entriesOfPair, pairData } from './facts/keys.js';
import { isUrgent, needForLeaf, obstacle } from './facts/needs.js';
import { leafTemplate } from './facts/templates.js';
import { leafWrite, reserved } from './follow.js';
import type { Amendment, Situation } from './situation.js';
import { maySwitch } from './staging.js';
import type { Step } from './step.js';
import { caData } from './trust.js';

export function abandonOrder(situation: Situation): Amendment | undefined {
  const { record, spec, issuer } = situation;
  const { order } = record;
  if (!order || issuer?.problem) return undefined;
  const stillGood =
    spec.issuer &&
    order.terms === termsOf(situation) &&
    !(order.chain && flawIn(situation, order, order.chain));
  if (stillGood && needForLeaf(situation)) return undefined;
  return {
    record: { ...record, order: undefined },
    note: { reason: 'RecordUpdated', message: 'give up the ordered certificate' },
  };
}

export function placeOrder(situation: Situation): Step | undefined {
  const { record, issuer, now } = situation;
  const need = record.order ? undefined : needForLeaf(situation);
  if (!need) return undefined;
  return {
    kind: 'order',
    reason: 'CertificateOrdered',
    message: `order a certificate: ${need.message}`,
    record,
    order: { terms: termsOf(situation), placedAt: now },
    template: leafTemplate(situation, issuer?.ca?.certificate),
    flawIn: (key, chain, elapsed) => flawIn({ ...situation, now: now + elapsed }, { key }, chain),
  };
}

/** The request is named after the key, which is stored first, so no run can make a second one. */
export function requestSignature(situation: Situation): Step | undefined {
  const {
    record: { order },
    spec,
    snapshot,
  } = situation;
  if (!order || order.chain || snapshot.request || !spec.issuer?.deferred) return undefined;
  return {
    kind: 'request',
    reason: 'SignatureRequested',
    message: `ask ${spec.issuer.name} for a certificate`,
    key: order.key,
    template: leafTemplate(situation, undefined),
  };
}

export function stageAnchor(situation: Situation): Step | undefined {
  const { record } = situation;
  const certificate = orderedAnchor(situation);
  if (!certificate || record.staged || same(certificate, record.signer?.certificate))
    return undefined;
  const known = record.earlier.find((ca) => same(ca.certificate, certificate));
  return {
    kind: 'record',
    reason: 'CAStaged',
    message: `stage the issuer's CA ${shortId(certificate)}`,
    record: {
      ...record,
      staged: { certificate, neededUntil: known?.neededUntil ?? 0, stagedAt: situation.now },
      earlier: record.earlier.filter((ca) => ca !== known),
    },
  };
}

export function deliver(situation: Situation): Step | undefined {
  const {
    record,
    contents: { layout },
  } = situation;
  const { order, staged, signer } = record;
  const [anchor, leaf] = [orderedAnchor(situation), order?.chain?.[0]];
  if (!order?.chain || !anchor || !leaf) return undefined;
  const switching = !same(anchor, signer?.certificate);
  if (switching && !(staged && maySwitch(situation, staged))) return undefined;
  const chain = [leaf, ...intermediatesOf(situation, order.chain)] as const;
  const entries = entriesOfPair(situation);
  return {
    kind: 'deliver',
    reason: switching ? 'CASwitched' : 'LeafIssued',
    message: `write certificate ${shortId(leaf)} from the issuer, valid until ${timestamp(leaf.notAfter)}`,
    record: reserved(record, anchor, leaf.notAfter),
    entries,
    chain,
    layout,
    mark: markOf(situation.record),
    data: {
      ...caData(situation, { certificate: anchor }),
      ...pairData(entries, chain, order.key),
    },
    write: leafWrite(situation),
  };
}

/** A pair that is in hand needs no issuer. Its CA was the issuer's when the record took it. */
export function deliverInOutage(situation: Situation): Step | undefined {
  const { record, leaf, now } = situation;
  const present = leaf.works ? leaf.certificate?.notAfter : undefined;
  const gainsTime = (record.order?.chain?.[0]?.notAfter ?? 0) > (present ?? now);
  if (!obstacle(situation) || !gainsTime || !isUrgent(situation)) return undefined;
  const roots = [record.staged, record.signer].flatMap((ca) => ca?.certificate ?? []);
  return deliver({ ...situation, issuer: { roots } });
}

export function closeOrder({ record, leaf, now }: Situation): Amendment | undefined {
  const ordered = record.order?.chain?.[0];
  if (!ordered || !leaf.works || !same(ordered, leaf.certificate)) return undefined;
  return {
    record: {
      ...record,
      order: undefined,
      delivered: { fingerprint: ordered.fingerprint, at: now },
    },
    note: { reason: 'RecordUpdated', message: 'the ordered certificate is in place' },
  };
}

export function collectOrder(situation: Situation): Amendment | undefined {
  const { record, snapshot } = situation;
  const { order } = record;
  const chain = snapshot.request?.chain;
  if (!order || order.chain || !chain?.[0] || flawIn(situation, order, chain)) return undefined;
  return {
    record: { ...record, order: { ...order, chain } },
    note: {
      reason: 'RecordUpdated',
      message: `collect certificate ${shortId(chain[0])} from the signer`,
    },
  };
}
