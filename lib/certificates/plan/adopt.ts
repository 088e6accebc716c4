// Adopt: pods may still serve a leaf of any CA that was there before we came, so each is inherited.

import { serviceHost } from '../../kube/api.js';
import { same, union, without } from '../../pki/bundle.js';
import { type Certificate, isExpired, shortId } from '../../pki/certificate.js';
import { covers } from '../../pki/names.js';
import { isOurs } from '../../pki/spec.js';
import { digest } from '../../util/values.js';
import { type Authority, type EarlierAuthority, trust } from '../record/record.js';
import { isCalled } from './facts/installation.js';
import { bundlesInSight, trustStoreIn } from './facts/unknown-cas.js';
import { inherited, setAside } from './follow.js';
import type { Amender, Amendment, Situation } from './situation.js';

/** Of the Services and targets that are no longer configured. */
const REMEMBERED = 100;
const MOST_INHERITED_AT_ONCE = 10;

/** A Service or target that is new to the configuration is adopted as the first ones were. */
function adoptNewcomers({ record, spec }: Situation): Amendment | undefined {
  const hosts = spec.services.map(serviceHost);
  const targets = spec.targets.map(({ kind, name, webhook = '' }) => `${kind}/${name}/${webhook}`);
  const configured = [...hosts, ...(targets.length > 0 ? targets : ['*'])].map((each) =>
    digest(each).slice(0, 12),
  );
  const { adopted, leaf } = record;
  if (adopted && configured.every((each) => adopted.includes(each))) return undefined;
  // A record without that list tells only which Services its last leaf was for.
  const isNew = adopted !== undefined || hosts.some((host) => leaf && !covers(leaf.names, host));
  return {
    record: {
      ...record,
      adopted: [...new Set([...configured, ...(adopted ?? []).slice(0, REMEMBERED)])],
      inheriting: record.inheriting || isNew,
    },
  };
}

/** A record from a backup knows nothing of the CAs and leaves made since, so we start as newcomers. */
function readoptAfterRestore({ record, snapshot }: Situation): Amendment | undefined {
  const { restore } = snapshot;
  if (restore === undefined || restore === record.restore) return undefined;
  const doubted = <A extends Authority>(ca: A): A => ({
    ...ca,
    neededUntil: ca.certificate.notAfter,
  });
  const { signer, staged, earlier } = record;
  return {
    record: {
      ...record,
      signer: signer && doubted(signer),
      staged: staged && doubted(staged),
      earlier: earlier.map(doubted),
      unknownCas: [],
      // The run that notices may have fewer targets configured than the next.
      adopted: [],
      inheriting: true,
      restore,
    },
    note: { reason: 'Adopted', message: 'the record was restored: keep its CAs until they expire' },
  };
}

function inherit(situation: Situation): Amendment | undefined {
  const { record, snapshot, leaf, now } = situation;
  if (!record.inheriting) return undefined;
  const dropped = record.unknownCas.map(({ fingerprint }) => fingerprint);
  const candidates = bundlesInSight(situation).map((bundle) =>
    without(bundle, trustStoreIn(situation, bundle)),
  );
  const found = without(union(...candidates), trust(record)).filter(
    (ca) =>
      !isExpired(ca, now) &&
      !record.retiredKeys.includes(ca.keyId) &&
      !dropped.includes(ca.fingerprint) &&
      // A caBundle may hold the leaf itself, which is no CA if it has one.
      !(same(ca, leaf.certificate) && leaf.path && !same(ca, leaf.path.anchor)),
  );
  if (found.length === 0 && !snapshot.sawEveryTarget) return undefined;
  return {
    record: {
      ...record,
      earlier: [...record.earlier, ...found.map((ca) => setAside(inherited(ca), now))],
      inheriting: !snapshot.sawEveryTarget,
    },
    note:
      found.length > 0
        ? { reason: 'Adopted', message: `inherit CA ${found.map(shortId).join(', ')}` }
        : snapshot.record && { reason: 'RecordUpdated', message: 'every target has now been seen' },
  };
}

/** A stored record may have inherited a whole trust store. Its members stay only where they are. */
function disinheritTrustStore(situation: Situation): Amendment | undefined {
  const { record } = situation;
  if (record.earlier.length <= MOST_INHERITED_AT_ONCE) return undefined;
  const foreign = record.earlier.filter(({ certificate, key }) => !key && !isOurs(certificate));
  const inSmallBundles = bundlesInSight(situation)
    .filter(({ length }) => length <= MOST_INHERITED_AT_ONCE)
    .flat();
  const isOfStore = (ca: EarlierAuthority): boolean =>
    foreign.includes(ca) &&
    foreign.filter(({ replacedAt }) => replacedAt === ca.replacedAt).length >
      MOST_INHERITED_AT_ONCE &&
    !inSmallBundles.some((each) => same(each, ca.certificate));
  return { record: { ...record, earlier: record.earlier.filter((ca) => !isOfStore(ca)) } };
}

function noteCreatedBeforeInstall(situation: Situation): Amendment | undefined {
  const { record, snapshot, leaf, spec } = situation;
  const called = isCalled(situation);
  if (!leaf.certificate && !called && (!snapshot.record || spec.createSecret === 'always'))
    return { record: { ...record, createdBeforeInstall: true } };
  if (!record.createdBeforeInstall || !called) return undefined;
  return {
    record: { ...record, createdBeforeInstall: undefined },
    note: { reason: 'RecordUpdated', message: 'the product is now installed' },
  };
}

/** A restored record may still have a CA that the marks say was retired since. */
function forgetRetired({ record }: Situation): Amendment | undefined {
  const isRetired = ({ keyId }: Certificate): boolean => record.retiredKeys.includes(keyId);
  const back = trust(record).filter(isRetired);
  if (back.length === 0) return undefined;
  const unless = <A extends Authority>(ca: A | undefined): A | undefined =>
    ca && !isRetired(ca.certificate) ? ca : undefined;
  return {
    record: {
      ...record,
      signer: unless(record.signer),
      staged: unless(record.staged),
      earlier: record.earlier.filter(unless),
    },
    note: {
      reason: 'CARetired',
      message: `keep out CA ${back.map(shortId).join(', ')}, which was retired`,
    },
  };
}

export const adopt: readonly Amender[] = [
  noteCreatedBeforeInstall,
  forgetRetired,
  disinheritTrustStore,
  readoptAfterRestore,
  adoptNewcomers,
  inherit,
];
