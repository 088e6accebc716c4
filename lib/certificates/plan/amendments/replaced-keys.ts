// The first key of someone else's that certrotor writes over stays in the record until it expires.

import type { Bundle } from '../../../pki/bundle.js';
import { isExpired, shortId } from '../../../pki/certificate.js';
import { PrivateKey } from '../../../pki/key.js';
import { holdsKey } from '../facts/pairs.js';
import { isOwnWork, type ReplacedPair, trust } from '../../record/record.js';
import { type Amendment, type Situation, surelyPast } from '../situation.js';
import type { Step } from '../step.js';

/** The record must always have room in its Secret. */
const MAX_KEPT = { certificates: 6, keyLength: 16 * 1024 };

function worthKeeping(
  { record, now }: Situation,
  chain: Bundle,
  key: PrivateKey | undefined,
): ReplacedPair | undefined {
  const [first] = chain;
  if (!key || !holdsKey(key.reveal()) || key.reveal().length > MAX_KEPT.keyLength) return undefined;
  if (first && (isOwnWork(record, first) || isExpired(first, now))) return undefined;
  return { chain: chain.slice(0, MAX_KEPT.certificates), key };
}

/** A key that was pasted into the certificate's entry is written over too. */
function keysOfPair({ snapshot, contents: { key, layout } }: Situation): PrivateKey | undefined {
  const pasted = snapshot.secret?.data[layout.cert] ?? '';
  if (!holdsKey(pasted) || new PrivateKey(pasted).id() === key?.id()) return key;
  return new PrivateKey(`${key?.reveal() ?? ''}\n${pasted}`);
}

/** The step that must come first, if this one is to replace a key that someone else made. */
export function keepBefore(situation: Situation, step: Step): Step | undefined {
  if (!('data' in step)) return undefined;
  const { record, contents, inSight } = situation;
  const { chain, caKey, layout } = contents;
  const replaced =
    record.replaced ??
    (step.kind === 'caEntry' ? undefined : worthKeeping(situation, chain, keysOfPair(situation)));

  const nextCaKey = layout.caKey && step.data[layout.caKey];
  const losesCaKey = nextCaKey && new PrivateKey(nextCaKey).id() !== caKey?.id();
  const ca = [...trust(record), ...inSight, ...chain].find(({ keyId }) => keyId === caKey?.id());
  const replacedCa =
    record.replacedCa ?? (losesCaKey ? worthKeeping(situation, ca ? [ca] : [], caKey) : undefined);

  if (replaced === record.replaced && replacedCa === record.replacedCa) return undefined;
  return {
    kind: 'record',
    reason: 'RecordUpdated',
    message: 'keep a copy of the key that is about to be replaced',
    record: { ...record, replaced, replacedCa },
  };
}

export function forgetReplaced(situation: Situation): Amendment | undefined {
  const { record } = situation;
  for (const field of ['replaced', 'replacedCa'] as const) {
    const certificate = record[field]?.chain[0];
    if (!certificate || !isExpired(certificate, surelyPast(situation))) continue;
    const message = `discard the key of certificate ${shortId(certificate)}, which has expired`;
    return {
      record: { ...record, [field]: undefined },
      note: { reason: 'RecordUpdated', message },
    };
  }
  return undefined;
}
