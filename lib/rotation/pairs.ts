// A Secret may hold more than the entries that the configuration names, and the names may be wrong.
// So what a write would leave is read back by content, and a key that it replaces is kept.

import { type Bundle, same } from '../pki/bundle.js';
import { type Certificate, isExpired, readCertificates, shortId } from '../pki/certificate.js';
import { PrivateKey } from '../pki/key.js';
import type { Amendment } from './amendments.js';
import type { Finding } from './reasons.js';
import { isOwnWork, type ReplacedPair, trust } from './record.js';
import { secretObject, type Situation } from './situation.js';
import type { SecretData, SecretStep, Step } from './step.js';

/** The record must always have room in its Secret. */
const MAX_KEPT = { certificates: 6, keyLength: 16 * 1024 };
/** Stands for the key of a leaf that is yet to be made. */
const NEW_KEY = 'new';

/** Two entries of a Secret that a server could load together. */
export interface Pair {
  readonly cert: string;
  readonly key: string;
  readonly certificate: Certificate;
}

const holdsKey = (text = ''): boolean => text.includes('PRIVATE KEY-----');

/** For each entry, the id of the key in it, or of the key that its first certificate is for. */
function idsIn(data: SecretData): Record<'certs' | 'keys', Map<string, string | undefined>> {
  const entries = Object.entries(data);
  return {
    certs: new Map(entries.map(([name, text]) => [name, readCertificates(text)[0]?.keyId])),
    keys: new Map(
      entries.map(([name, text]) => [name, holdsKey(text) ? new PrivateKey(text).id() : undefined]),
    ),
  };
}

export function pairsIn(data: SecretData): Pair[] {
  const keys = [...idsIn(data).keys];
  return Object.entries(data).flatMap(([cert, text]) => {
    const [certificate] = readCertificates(text);
    return certificate
      ? keys
          .filter(([, id]) => id === certificate.keyId)
          .map(([key]) => ({ cert, key, certificate }))
      : [];
  });
}

/** Whether the write would leave a certificate without its key, or write over a key unawares. */
export function damageToPairs(
  { snapshot, leaf, policy }: Situation,
  step: SecretStep,
): Finding<'WrongKeys'> | undefined {
  const { layout } = step;
  const before = snapshot.secret?.data ?? {};
  const { certs, keys } = idsIn({ ...before, ...step.data });
  if (step.kind === 'issue') {
    certs.set(layout.cert, NEW_KEY);
    keys.set(layout.key, NEW_KEY);
  }
  const damage = (what: string): Finding<'WrongKeys'> => ({
    reason: 'WrongKeys',
    message: `the write to ${secretObject(policy)} would ${what}. Set keys to the entries that the server reads`,
  });

  const roles = [layout.key, layout.caKey];
  const overwritten = Object.keys(step.data).find(
    (name) => holdsKey(before[name]) && !roles.includes(name),
  );
  if (overwritten) return damage(`destroy the key in ${overwritten}`);

  // The CA entry is a list that is ours to order, whatever key its first member has.
  const isCaEntry = ({ cert, certificate }: Pair): boolean =>
    cert === layout.ca && (certificate.maySign || same(certificate, leaf.certificate));
  const among = (ids: Map<string, string | undefined>, id: string | undefined): boolean =>
    id !== undefined && [...ids.values()].includes(id);
  const broken = pairsIn(before).find(
    (pair) =>
      !isCaEntry(pair) && !(among(keys, certs.get(pair.cert)) && among(certs, keys.get(pair.key))),
  );
  return broken && damage(`part the certificate in ${broken.cert} from its key in ${broken.key}`);
}

function worthKeeping(
  { record, now }: Situation,
  chain: Bundle,
  key: PrivateKey | undefined,
): ReplacedPair | undefined {
  const [first] = chain;
  if (!key?.id() || key.reveal().length > MAX_KEPT.keyLength) return undefined;
  if (first && (isOwnWork(record, first) || isExpired(first, now))) return undefined;
  return { chain: chain.slice(0, MAX_KEPT.certificates), key };
}

/** The step that must come first, if this one is to replace a key that someone else made. */
export function keepBefore(situation: Situation, step: Step): Step | undefined {
  if (!('data' in step)) return undefined;
  const { record, contents, inSight } = situation;
  const { chain, key, caKey, layout } = contents;
  const replaced =
    record.replaced ?? (step.kind === 'caEntry' ? undefined : worthKeeping(situation, chain, key));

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

export function forgetReplaced({ record, now }: Situation): Amendment | undefined {
  for (const field of ['replaced', 'replacedCa'] as const) {
    const certificate = record[field]?.chain[0];
    if (!certificate || !isExpired(certificate, now)) continue;
    const message = `discard the key of certificate ${shortId(certificate)}, which has expired`;
    return {
      record: { ...record, [field]: undefined },
      note: { reason: 'RecordUpdated', message },
    };
  }
  return undefined;
}
