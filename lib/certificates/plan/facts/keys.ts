// No key is destroyed. A Secret may hold more than the entries that the configuration names, and the
// names may be wrong, so what a write would leave is read back by content. The first key of someone
// else's that is written over stays in the record until it expires.

import type { Finding } from '../../../job/reasons.js';
import { type Bundle, bundlePem, same } from '../../../pki/bundle.js';
import { type Certificate, isExpired, readCertificates } from '../../../pki/certificate.js';
import { PrivateKey } from '../../../pki/key.js';
import { isOwnWork, type ReplacedPair, trust } from '../../record/record.js';
import { secretObject, type Situation } from '../situation.js';
import type { PairEntries, SecretData, SecretStep, Step } from '../step.js';

/** Of one key, that are looked at. It keeps a Secret of many copies from costing much. */
const MAX_COPIES = 4;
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
  const keysById = new Map<string | undefined, string[]>();
  for (const [name, id] of idsIn(data).keys)
    keysById.set(id, [...(keysById.get(id) ?? []), name].slice(0, MAX_COPIES));
  return Object.entries(data).flatMap(([cert, text]) => {
    const [certificate] = readCertificates(text);
    return certificate
      ? (keysById.get(certificate.keyId) ?? []).map((key) => ({ cert, key, certificate }))
      : [];
  });
}

/** The entries that get a new pair: those that are named, and any copy that a server may read instead. */
export function entriesOfPair({ snapshot, contents: { layout }, leaf }: Situation): PairEntries {
  const data = leaf.loads ? (snapshot.secret?.data ?? {}) : {};
  const { certs, keys } = idsIn(data);
  // A leaf that signed itself is its own CA, so a copy of it may be meant as trust.
  const others = Object.keys(data).filter(
    (name) => name !== layout.ca && !/(^|[^a-z])ca([^a-z]|cert|$)/i.test(name),
  );
  const copies = (ids: typeof certs): string[] =>
    others.filter((name) => ids.get(name) === leaf.certificate?.keyId);
  return {
    certs: [...new Set([layout.cert, ...copies(certs)])],
    keys: [...new Set([layout.key, ...copies(keys)])],
  };
}

/** An entry that had both gets both. */
export function pairData({ certs, keys }: PairEntries, chain: Bundle, key: PrivateKey): SecretData {
  const textOf = (name: string): string =>
    (certs.includes(name) ? bundlePem(chain) : '') + (keys.includes(name) ? key.reveal() : '');
  return Object.fromEntries([...certs, ...keys].map((name) => [name, textOf(name)]));
}

/** Whether the write would leave a certificate without its key, or write over a key unawares. */
export function damageToPairs(
  { snapshot, leaf, spec }: Situation,
  step: SecretStep,
): Finding<'WrongKeys'> | undefined {
  const { layout } = step;
  const before = snapshot.secret?.data ?? {};
  const { certs, keys } = idsIn({ ...before, ...step.data });
  const entries = step.kind === 'caEntry' ? { certs: [], keys: [] } : step.entries;
  if (step.kind === 'issue') {
    for (const name of entries.certs) certs.set(name, NEW_KEY);
    for (const name of entries.keys) keys.set(name, NEW_KEY);
  }
  const damage = (what: string): Finding<'WrongKeys'> => ({
    reason: 'WrongKeys',
    message: `the write to ${secretObject(spec)} would ${what}. Make the setting keys name the entries that the server reads`,
  });

  // What these hold is copied to the record first.
  const roles = [...entries.keys, layout.caKey, ...(step.kind === 'caEntry' ? [] : [layout.cert])];
  const overwritten = [...Object.keys(step.data), ...entries.certs].find(
    (name) => holdsKey(before[name]) && !roles.includes(name),
  );
  if (overwritten) return damage(`destroy the key in ${overwritten}`);

  // The CA entry is a list that is ours to order, whatever key its first member has.
  const isCaEntry = ({ cert, certificate }: Pair): boolean =>
    cert === layout.ca && (certificate.maySign || same(certificate, leaf.certificate));
  const [certIds, keyIds] = [new Set(certs.values()), new Set(keys.values())];
  const isWhole = ({ cert, key }: Pair): boolean =>
    certs.get(cert) !== undefined &&
    keys.get(key) !== undefined &&
    keyIds.has(certs.get(cert)) &&
    certIds.has(keys.get(key));
  const broken = pairsIn(before).find((pair) => !isCaEntry(pair) && !isWhole(pair));
  return broken && damage(`part the certificate in ${broken.cert} from its key in ${broken.key}`);
}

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
