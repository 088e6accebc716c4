// What a new CA and a new leaf look like: as much like their predecessors as the settings allow.

import { type Certificate, CLIENT_AUTH, KEY_USAGE, SERVER_AUTH } from '../../../pki/certificate.js';
import { isSmallId, nameFlaws, subjectFlaws } from '../../../pki/flaws.js';
import { type KeyType, keyTypeIn } from '../../../pki/key.js';
import { canonicalIp, covers, type Names, NO_NAMES } from '../../../pki/names.js';
import { BACKDATE, isOurs, type SubjectName, type Template } from '../../../pki/spec.js';
import { whyNotWritable } from '../../../pki/writable.js';
import { SECOND } from '../../../util/time.js';
import { type CertificateSpec, requiredNames, usualDnsNames } from '../../spec.js';
import { earlierOfBothClocks, type Situation } from '../situation.js';
import { confinedNames, constraintsFor } from './confinement.js';
import { keyToKeep } from './exact-leaf.js';

const DEFAULT_KEY_TYPE: KeyType = 'ecdsa-p256';
const EMPTY_NAME_LENGTH = 2;
const EARLY_SHARE = 0.01;

function distinct(values: readonly string[]): string[] {
  return [...new Set(values)];
}

function subjectOf(certificate: Certificate | undefined): Buffer | undefined {
  const { subject = Buffer.alloc(0) } = certificate ?? {};
  return subject.length > EMPTY_NAME_LENGTH && subjectFlaws(subject).length === 0
    ? subject
    : undefined;
}

/** A name that Go cannot read is of use to no caller, and must not stand in the way of a repair. */
function namesOf(certificate: Certificate | undefined): Names {
  const { names = NO_NAMES } = certificate ?? {};
  const readable = (type: keyof Names): string[] =>
    names[type].filter((name) => nameFlaws({ ...NO_NAMES, [type]: [name] }).length === 0);
  return { ...names, dns: readable('dns'), uri: readable('uri'), email: readable('email') };
}

/**
 * It is valid by our own clock too, in case that is the right one, unless the earlier start would
 * bring its renewal much forward. X.509 has whole seconds.
 */
function validity(
  situation: Situation,
  notAfter: number,
): Pick<Template, 'notBefore' | 'notAfter'> {
  const { now } = situation;
  const start = Math.max(earlierOfBothClocks(situation), now - (notAfter - now) * EARLY_SHARE);
  const whole = (time: number): number => Math.ceil(time / SECOND) * SECOND;
  return { notBefore: whole(Math.min(start, now) - BACKDATE), notAfter: whole(notAfter) };
}

/** A broken leaf that was put in the Secret is no model while we remember a good one. */
function previousLeaf({ leaf, record }: Situation): Certificate | undefined {
  return leaf.works ? leaf.certificate : (record.leaf ?? leaf.certificate);
}

/** An outside issuer signs what the configuration says, never what a member's Secret held. */
function model(situation: Situation): Certificate | undefined {
  return situation.spec.issuer ? undefined : previousLeaf(situation);
}

export function configuredUsages({ usages = [] }: CertificateSpec): string[] {
  return usages.includes('client auth') ? [SERVER_AUTH, CLIENT_AUTH] : [SERVER_AUTH];
}

/** A signer in the cluster decides the usages itself, and asking again would change nothing. */
export function lacksUsage(
  spec: CertificateSpec,
  { extendedKeyUsages: usages }: Certificate,
): boolean {
  if (!spec.usages || spec.issuer?.deferred || usages.length === 0) return false;
  return configuredUsages(spec).some((usage) => !usages.includes(usage));
}

/** A name that only the configuration had put there, once it is certain that nothing dials it. */
function mayDrop(
  { record, callers, snapshot }: Situation,
  type: 'dns' | 'ip',
  name: string,
): boolean {
  return (
    record.configuredNames?.includes(name) === true &&
    snapshot.blindSpots.length === 0 &&
    !callers.some(({ host }) => covers({ ...NO_NAMES, [type]: [name] }, host))
  );
}

export function leafNames(situation: Situation): Names {
  const { spec } = situation;
  if (spec.exactLeaf) return spec.exactLeaf.names;
  // A cluster chooses what is found, and must not get `example.com` signed for its Service `com/example`.
  if (spec.ca.nameConstraints || (spec.names === 'observed' && spec.issuer))
    return confinedNames(spec);
  if (spec.issuer?.hasShortNames === false) return confinedNames(spec);
  const kept = namesOf(model(situation));
  const staying = (type: 'dns' | 'ip'): string[] =>
    kept[type].filter((name) => !mayDrop(situation, type, name));
  const names = {
    ...kept,
    dns: distinct([...usualDnsNames(spec), ...staying('dns')]),
    ip: distinct([...spec.ipAddresses.map(canonicalIp), ...staying('ip')]),
  };
  // An organisation's CA is often confined to its own domains, which the short forms are not in.
  const { ca } = situation.issuer ?? {};
  return ca && whyNotWritable({ leaf: { names }, cas: [ca.certificate, ...ca.above] })
    ? confinedNames(spec)
    : names;
}

/** `ca` is undefined when a signer in the cluster is to issue it. */
export function leafTemplate(situation: Situation, ca: Certificate | undefined): Template {
  const { spec, contents, issuer, now } = situation;
  const previous = model(situation);
  const keyType =
    spec.algorithm ??
    keyTypeIn(previousLeaf(situation)) ??
    keyTypeIn(spec.issuer ? undefined : ca) ??
    DEFAULT_KEY_TYPE;
  const kept = subjectOf(previous);
  // OpenSSL takes a leaf with its CA's subject for self-signed.
  const subject: SubjectName =
    kept && !ca?.subject.equals(kept)
      ? kept
      : (spec.issuer?.subject ?? {
          organization: 'certrotor',
          commonName: requiredNames(spec)[0] ?? spec.name,
        });
  const usages = previous?.extendedKeyUsages;
  // A cluster that says it is later than it is must not get a longer leaf from the organisation's CA.
  const start = issuer?.ca ? earlierOfBothClocks(situation) : now;

  return {
    subject,
    names: leafNames(situation),
    keyType,
    keyEncoding: contents.layout.keyEncoding,
    keyUsage:
      ((previous?.keyUsage ?? 0) & ~KEY_USAGE.certSign) |
      KEY_USAGE.digitalSignature |
      (keyType.startsWith('rsa') ? KEY_USAGE.keyEncipherment : 0),
    // A leaf that lists no usages is good for all of them.
    extendedKeyUsages:
      usages?.length === 0
        ? []
        : distinct([...configuredUsages(spec), ...(usages ?? []).filter(isSmallId)]),
    ...(spec.exactLeaf && {
      ...spec.exactLeaf,
      key: keyToKeep(situation)?.encodedAs(spec.exactLeaf.keyEncoding),
    }),
    ...validity(
      situation,
      Math.min(start + spec.duration, issuer?.ca?.notAfter ?? ca?.notAfter ?? Infinity),
    ),
  };
}

export function caTemplate(situation: Situation): Template {
  const { spec, contents, record, now } = situation;
  const { layout } = contents;
  const constraints = spec.ca.nameConstraints ? constraintsFor(spec) : undefined;
  const previous = [record.signer?.certificate, ...(contents.caEntry?.certificates ?? [])].find(
    // An outside issuer's name is not ours to take.
    (ca) => ca?.maySign && (!record.delivered || isOurs(ca)),
  );
  const keyType =
    spec.algorithm ?? keyTypeIn(previous) ?? keyTypeIn(previousLeaf(situation)) ?? DEFAULT_KEY_TYPE;

  return {
    subject: subjectOf(previous) ?? { commonName: `${spec.name} CA` },
    names: constraints
      ? { ...NO_NAMES, dns: constraints.permitted.dns.slice(0, 1) }
      : namesOf(previous),
    nameConstraints: constraints,
    keyType,
    keyEncoding: layout.certController
      ? 'traditional'
      : (contents.caKey?.encoding ?? layout.keyEncoding),
    keyUsage: (previous?.keyUsage ?? 0) | KEY_USAGE.digitalSignature | KEY_USAGE.certSign,
    extendedKeyUsages: [],
    ...validity(situation, now + spec.ca.duration),
  };
}
