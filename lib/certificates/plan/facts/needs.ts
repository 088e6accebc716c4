// What has to be replaced, how soon, and what stands in the way.

import type { Finding, LeafFault, Obstacle, RenewalCause } from '../../../job/reasons.js';
import { type Certificate, isInDate } from '../../../pki/certificate.js';
import { expiryOf } from '../../../pki/chain.js';
import { keyTypeIn } from '../../../pki/key.js';
import { covers } from '../../../pki/names.js';
import { issuedAt, type KeyPair } from '../../../pki/spec.js';
import { whyNotWritable } from '../../../pki/writable.js';
import { doubtAbout } from '../../../servers/tls.js';
import { DAY, formatDuration, SECOND, timestamp } from '../../../util/time.js';
import type { Authority } from '../../record/record.js';
import type { CertificateSpec } from '../../spec.js';
import { secretObject, type Situation } from '../situation.js';
import { isConfined } from './confinement.js';
import { outlastsDuration, specMismatch } from './exact-leaf.js';
import { isFromIssuer } from './issuer.js';
import { clashWithCertController, dueAt, sharesWithCertController } from './renewal.js';
import { configuredUsages, lacksUsage, leafNames } from './templates.js';

export type Need = Finding<LeafFault | RenewalCause>;

export function isDue(
  situation: Situation,
  certificate: Certificate,
  role: 'leaf' | 'ca',
): boolean {
  return situation.now >= dueFrom(situation, certificate, role);
}

/** An issuer's CA is not ours to replace, so a leaf that outlives it ends with it. */
export function endOfLeaf({ spec, leaf }: Situation): number {
  return spec.issuer && leaf.path ? expiryOf(leaf.path) : (leaf.certificate?.notAfter ?? 0);
}

function dueFrom(situation: Situation, certificate: Certificate, role: 'leaf' | 'ca'): number {
  const { contents, record, spec } = situation;
  const shared = sharesWithCertController(contents.layout, spec);
  const end = role === 'leaf' ? endOfLeaf(situation) : certificate.notAfter;
  const due =
    dueAt(certificate, role === 'ca' ? spec.ca : spec, shared) - (certificate.notAfter - end);
  const deliveredAt =
    record.delivered?.fingerprint === certificate.fingerprint ? record.delivered.at : -Infinity;
  // An issuer may grant so much less than was asked that the leaf is due on arrival, or soon after.
  const isShortened =
    certificate.notAfter - issuedAt(certificate) < spec.duration && !endsWithIssuer(situation);
  const halfway = (deliveredAt + end) / 2;
  return isShortened || due <= deliveredAt ? Math.max(due, halfway) : due;
}

/** The leaf's CA may be in a target that could not be read. */
export function cannotTell({ leaf, snapshot }: Situation): boolean {
  return leaf.fault?.reason === 'Untrusted' && !snapshot.sawEveryTarget;
}

/** A new leaf would end no later than this one. */
export function endsWithIssuer(situation: Situation): boolean {
  return (situation.issuer?.ca?.notAfter ?? Infinity) <= endOfLeaf(situation);
}

/** What callers dial that the leaf lacks and the next one would have, such as a Service's short name. */
export function hostsToAdd(situation: Situation): string[] {
  const {
    callers,
    leaf: { certificate },
  } = situation;
  const lacking = callers
    .map(({ host }) => host)
    .filter((host) => certificate && !covers(certificate.names, host));
  return lacking.filter((host) => covers(leafNames(situation), host));
}

export function needForLeaf(situation: Situation): Need | undefined {
  const { leaf, record, spec } = situation;
  if (cannotTell(situation)) return undefined;
  if (leaf.fault || !leaf.certificate) return leaf.fault;
  const [host] = hostsToAdd(situation);
  if (host) return { reason: 'NameMissing', message: `the certificate does not cover ${host}` };
  if (record.requested?.scope === 'leaf') {
    return { reason: 'RotationRequested', message: 'a new certificate was requested' };
  }
  const changed = specMismatch(situation);
  if (changed)
    return {
      reason: 'SpecChanged',
      message: `the certificate differs from its request in its ${changed}`,
    };
  if (spec.issuer && !situation.issuer?.problem && !isFromIssuer(situation)) {
    return {
      reason: 'IssuerChanged',
      message: 'the certificate is not one that was ordered from the present issuer',
    };
  }
  // It is replaced as one that works, which is right whichever way this API server goes.
  const doubt =
    spec.mode === 'manage' && leaf.path && doubtAbout(situation.contents.chain, leaf.path);
  if (doubt) return { reason: 'ChainUncertain', message: `the certificate ${doubt}` };
  if (lacksUsage(spec, leaf.certificate)) {
    return {
      reason: 'UsageMissing',
      message: 'the certificate does not allow client authentication',
    };
  }
  if (isDue(situation, leaf.certificate, 'leaf') && !endsWithIssuer(situation)) {
    return {
      reason: 'RenewalDue',
      message: `the certificate expires at ${timestamp(endOfLeaf(situation))}`,
    };
  }
  if (outlastsDuration(situation)) {
    const message = `the certificate lasts longer than duration, which is ${formatDuration(spec.duration)}`;
    return { reason: 'DurationChanged', message };
  }
  if (spec.algorithm && spec.algorithm !== keyTypeIn(leaf.certificate)) {
    return { reason: 'AlgorithmChanged', message: `the key is not ${spec.algorithm}` };
  }
  return undefined;
}

/** The CA with its key, if it can sign the leaf that we would ask for. */
export function signingPair(
  situation: Situation,
  authority: Authority | undefined,
): KeyPair | undefined {
  if (!authority?.key) return undefined;
  const { certificate, key } = authority;
  if (whyNotWritable({ leaf: { names: leafNames(situation) }, cas: [certificate] }))
    return undefined;
  if (!isInDate(certificate, situation.now)) return undefined;
  const usages = certificate.extendedKeyUsages;
  const wanted = [
    ...configuredUsages(situation.spec),
    ...(situation.leaf.certificate?.extendedKeyUsages ?? []),
  ];
  return usages.length === 0 || wanted.every((usage) => usages.includes(usage))
    ? { certificate, key }
    : undefined;
}

/** The present CA, if a new leaf from it would meet the need. No leaf outlives its CA. */
export function renewer(situation: Situation, need: Need): KeyPair | undefined {
  const pair = signingPair(situation, situation.record.signer);
  const gainsTime = (pair?.certificate.notAfter ?? 0) > (situation.leaf.certificate?.notAfter ?? 0);
  return need.reason !== 'RenewalDue' || gainsTime ? pair : undefined;
}

export function isAsConfigured({ spec }: Situation, ca: Certificate): boolean {
  return !spec.ca.nameConstraints || isConfined(ca, spec);
}

export function needForCa(situation: Situation): Need | undefined {
  const { record, leaf, spec } = situation;
  if (spec.issuer) return undefined;
  if (record.requested?.scope === 'ca') {
    return { reason: 'RotationRequested', message: 'a new CA was requested' };
  }
  const forLeaf = needForLeaf(situation);
  if (forLeaf && !renewer(situation, forLeaf)) return forLeaf;
  if (leaf.works && record.signer && !isAsConfigured(situation, record.signer.certificate)) {
    return {
      reason: 'ConstraintsChanged',
      message: 'the CA is not confined to the names of this certificate',
    };
  }
  const cas = leaf.works ? (leaf.path?.certificates.slice(1) ?? []) : [];
  const due = cas.find((ca) => isDue(situation, ca, 'ca'));
  return due && { reason: 'CARenewalDue', message: `the CA expires at ${timestamp(due.notAfter)}` };
}

/** The hub's CA is read once for the whole fleet, but each cluster judges it by its own clock. */
function issuerOutOfDate({ issuer, now }: Situation): string | undefined {
  const lineage = issuer?.ca ? [issuer.ca.certificate, ...issuer.ca.above] : [];
  const ca = lineage.find((each) => !isInDate(each, now));
  return (
    ca &&
    `the issuer's CA is valid from ${timestamp(ca.notBefore)} to ${timestamp(ca.notAfter)}, and the cluster's time is ${timestamp(now)}`
  );
}

export function obstacle(situation: Situation): Finding<Obstacle> | undefined {
  const { contents, spec, snapshot } = situation;
  if (spec.mode === 'monitor') return undefined;
  const clash = sharesWithCertController(contents.layout, spec) && clashWithCertController(spec);
  if (clash) {
    return {
      reason: 'IncompatibleSettings',
      message: `This Secret has cert-controller's layout, and its rotator would undo a renewal: ${clash}. Change that, or switch the rotator off and set takeOver: true.`,
    };
  }
  const problem = situation.issuer?.problem ?? issuerOutOfDate(situation);
  if (problem) {
    return {
      reason: situation.issuer?.hasMisissued ? 'BadCertificateIssued' : 'IssuerUnavailable',
      message: `Nothing can be issued: ${problem.replace(/\.$/, '')}. Trust is still repaired.`,
    };
  }
  const need = snapshot.secret?.immutable && (needForLeaf(situation) ?? needForCa(situation));
  if (!need) return undefined;
  return {
    reason: 'SecretImmutable',
    message: `${secretObject(spec)} is immutable, and ${need.message}. Create it again without "immutable: true"; certrotor deletes no Secret.`,
  };
}

const LAST_DAYS = 2 * DAY;
const LAST_SHARE = 0.1;
const DELAYS_NEEDED = 3;
const LEAST_PAUSE = 10 * SECOND;

/** How long before its end a leaf of that lifetime waits for no rollout. */
export function urgentBefore(lifetime: number, { propagationDelay }: CertificateSpec): number {
  return Math.max(Math.min(LAST_DAYS, lifetime * LAST_SHARE), DELAYS_NEEDED * propagationDelay);
}

export function urgentAt({ leaf, record, spec }: Situation): number {
  const { certificate, path } = leaf;
  if (!leaf.works || !certificate || !path || record.requested) return -Infinity;
  return expiryOf(path) - urgentBefore(certificate.notAfter - issuedAt(certificate), spec);
}

/** When the leaf or a CA comes due. One that is due already is looked at ever more often as its end nears. */
export function nextNeed(situation: Situation): number | undefined {
  const { leaf, now } = situation;
  if (!leaf.path) return undefined;
  const times = leaf.path.certificates.map((each, depth) =>
    dueFrom(situation, each, depth === 0 ? 'leaf' : 'ca'),
  );
  const halfway = now + Math.max((expiryOf(leaf.path) - now) / 2, LEAST_PAUSE);
  const isOverdue = times.some((time) => time <= now);
  return Math.min(
    ...[...times, ...(isOverdue ? [urgentAt(situation), halfway] : [])].filter(
      (time) => time > now,
    ),
  );
}

export function isUrgent(situation: Situation): boolean {
  return situation.now > urgentAt(situation);
}

/** The need that this run leaves for later. */
export function deferred(situation: Situation): Need | undefined {
  return situation.deferring ? deferrableNeed(situation) : undefined;
}

/** A rotation that has been started is always finished. */
export function deferrableNeed(situation: Situation): Need | undefined {
  if (
    (situation.record.staged ?? situation.record.order) ||
    situation.spec.mode === 'monitor' ||
    isUrgent(situation) ||
    hostsToAdd(situation).length > 0 ||
    // Whoever changed the request is waiting for it, as Helm does.
    specMismatch(situation) !== undefined
  )
    return undefined;
  return needForCa(situation) ?? needForLeaf(situation);
}
