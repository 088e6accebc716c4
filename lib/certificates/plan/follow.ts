// Follow: the record's signer is whichever CA signed the leaf that is in the Secret. So a switch is
// one write to the Secret, and a run that dies right after it loses nothing.

import { holds, same } from '../../pki/bundle.js';
import { type Certificate, shortId } from '../../pki/certificate.js';
import { canonicalIp } from '../../pki/names.js';
import { digest } from '../../util/values.js';
import {
  type Authority,
  type EarlierAuthority,
  type RotationRecord,
  type Write,
  writtenBy,
} from '../record/record.js';
import { type Amender, type Amendment, secretObject, type Situation } from './situation.js';

export function inherited(certificate: Certificate): Authority {
  return { certificate, neededUntil: certificate.notAfter };
}

export function setAside(
  { certificate, key, neededUntil }: Authority,
  now: number,
): EarlierAuthority {
  return { certificate, key, neededUntil, replacedAt: now };
}

function withSigner(
  record: RotationRecord,
  { certificate, key, neededUntil }: Authority,
  now: number,
): RotationRecord {
  const others = record.earlier.filter((ca) => !same(ca.certificate, certificate));
  return {
    ...record,
    signer: { certificate, key, neededUntil },
    // With no signer, any of the others may have been the one in use until now.
    earlier: record.signer
      ? [setAside(record.signer, now), ...others]
      : others.map((ca) => setAside(ca, now)),
  };
}

function promoteStaged({ record, leaf, now }: Situation): Amendment | undefined {
  const { staged, signer } = record;
  if (!staged || !same(leaf.path?.anchor, staged.certificate)) return undefined;
  const spent = { ...record, staged: undefined, signer: signer && { ...signer, key: undefined } };
  return {
    record: withSigner(spent, staged, now),
    note: {
      reason: 'RecordUpdated',
      message: `CA ${shortId(staged.certificate)} is now the signer`,
    },
  };
}

/** Adopts the CA of a pair that someone else wrote. */
function followPair({ record, leaf, snapshot, spec, now }: Situation): Amendment | undefined {
  const { certificate, path } = leaf;
  if (!certificate || !path || same(path.anchor, record.signer?.certificate)) return undefined;
  const known = record.earlier.find((ca) => same(ca.certificate, path.anchor));
  const mayBeServed = !leaf.fails && leaf.loads;
  if (!mayBeServed && (record.signer || !known)) return undefined;

  const overwrite = {
    at: now,
    object: secretObject(spec),
    ...writtenBy(snapshot.secret?.writer),
    found: digest(`pair ${certificate.fingerprint}`),
    undone: true,
  };
  return {
    record: {
      ...withSigner(record, known ?? inherited(path.anchor), now),
      writes: record.signer ? [...record.writes, overwrite] : record.writes,
    },
    note: {
      reason: 'Adopted',
      message: `follow the pair in the Secret, signed by CA ${shortId(path.anchor)}`,
    },
  };
}

/** Where the Secret has the key of a CA that is in use, leaves can be renewed without a new CA. */
function takeCaKey({
  record,
  contents: { caKey },
  snapshot,
  spec,
  now,
}: Situation): Amendment | undefined {
  if (!caKey || record.signer?.key || spec.issuer) return undefined;
  const trustedEverywhere = ({ certificate }: Authority): boolean =>
    snapshot.sawEveryTarget &&
    snapshot.targets.every(({ bundle }) => holds(bundle.certificates, certificate));
  const candidates = record.signer ? [record.signer] : record.earlier.filter(trustedEverywhere);
  const ca = candidates.find(({ certificate }) => caKey.matches(certificate));
  if (!ca) return undefined;
  const signer = { ...ca, key: caKey };
  return {
    record: record.signer ? { ...record, signer } : withSigner(record, signer, now),
    note: { reason: 'Adopted', message: `keep the key of CA ${shortId(ca.certificate)}` },
  };
}

function rememberLeaf(situation: Situation): Amendment | undefined {
  const {
    record,
    leaf,
    contents: { layout },
  } = situation;
  const { signer } = record;
  if (!signer || !leaf.certificate || !leaf.works || same(leaf.certificate, record.leaf))
    return undefined;
  const neededUntil = Math.max(signer.neededUntil, leaf.certificate.notAfter);
  return {
    record: {
      ...record,
      signer: { ...signer, neededUntil },
      leaf: leaf.certificate,
      layout,
      duration: situation.spec.duration,
    },
    note: { reason: 'RecordUpdated', message: `note certificate ${shortId(leaf.certificate)}` },
  };
}

/** A renewal keeps the names that a leaf came with. Those that the configuration added go with it. */
function noteConfiguredNames({ spec, record, leaf }: Situation): Amendment | undefined {
  if (spec.names === 'observed') return undefined;
  const held = [leaf.certificate, record.leaf].flatMap((each) =>
    each ? [...each.names.dns, ...each.names.ip] : [],
  );
  const names = new Set([
    ...spec.dnsNames,
    ...spec.ipAddresses.map(canonicalIp),
    ...(record.configuredNames ?? []).filter((name) => held.includes(name)),
  ]);
  return { record: { ...record, configuredNames: names.size > 0 ? [...names] : undefined } };
}

export const follow: readonly Amender[] = [
  noteConfiguredNames,
  promoteStaged,
  followPair,
  takeCaKey,
  rememberLeaf,
];

/** The record, with `ca` needed until a leaf that is about to be written has expired. */
export function reserved(record: RotationRecord, ca: Certificate, until: number): RotationRecord {
  const extend = <A extends Authority>(authority: A | undefined): A | undefined =>
    authority && same(authority.certificate, ca)
      ? { ...authority, neededUntil: Math.max(authority.neededUntil, until) }
      : authority;
  return { ...record, signer: extend(record.signer), staged: extend(record.staged) };
}

export function leafWrite({ record, snapshot, leaf, spec, now }: Situation): Write {
  const found = digest(`leaf ${leaf.certificate?.fingerprint ?? ''}`);
  const undone = record.leaf !== undefined && !same(record.leaf, leaf.certificate);
  return {
    at: now,
    object: secretObject(spec),
    ...writtenBy(snapshot.secret?.writer),
    found,
    undone,
  };
}
