// Whether anything will renew a certificate. A mark alone is not enough: its owner may have been
// uninstalled, or be past the time at which it would have acted.

import { DAY, HOUR, timestamp } from '../util/time.js';
import { PAUSED } from '../certificates/apply/observe.js';
import {
  isCertManager,
  markedObjects,
  type Observation,
} from '../certificates/discovery/scan/observation.js';
import { CERTROTOR_MARK, KNATIVE, markIn } from './owner.js';
import type { Expiry, Owner, OwnerKind, Renewal } from '../certificates/discovery/scan/result.js';

export interface RenewalQuestion {
  readonly observation: Observation;
  readonly owner: Owner;
  readonly expiry: Expiry;
  readonly now: number;
  /** The owners of which the cluster shows no installation. */
  readonly absent: ReadonlySet<OwnerKind>;
}

const infer = (status: Renewal['status'], evidence: string): Renewal => ({
  status,
  inferred: true,
  evidence,
});
const unknown = (evidence: string): Renewal => ({ status: 'unknown', inferred: false, evidence });

/** By an owner that usually acts with `lead` left. Most leave a third of the lifetime. */
function byHabit(
  { owner, expiry, now }: RenewalQuestion,
  lead = (expiry.notAfter - expiry.notBefore) / 3,
): Renewal {
  const at = expiry.notAfter - lead;
  const isLate = now > at + Math.min(DAY, lead / 10);
  const evidence = isLate
    ? `${owner.name} would usually have renewed it by ${timestamp(at)}`
    : `${owner.name} usually renews by ${timestamp(at)}`;
  return { ...infer(isLate ? 'overdue' : 'automatic', evidence), at };
}

function byCertManager(question: RenewalQuestion): Renewal {
  const { observation, owner, expiry, now } = question;
  const { certificate, secret, server } = observation;
  if (isCertManager(server)) return byHabit(question);
  if (!certificate) return unknown('cert-manager copies its CA, but no Certificate is named');
  const name = `the Certificate ${certificate.id}`;
  if (certificate.kind === 'absent')
    return { status: 'none', inferred: false, evidence: `${name} does not exist` };

  if (certificate.kind === 'found' && certificate.notAfter === expiry.notAfter) {
    const { renewalTime: at, isFailing } = certificate;
    if (isFailing)
      return { status: 'overdue', inferred: false, evidence: `${name} reports a failure`, at };
    if (at === undefined) return byHabit(question);
    const isLate = now > at + Math.min(HOUR, (expiry.notAfter - at) / 10);
    const evidence = `${name} ${isLate ? 'was' : 'is'} to be renewed at ${timestamp(at)}`;
    return { status: isLate ? 'overdue' : 'automatic', inferred: false, evidence, at };
  }
  // A self-signed certificate is its own caBundle, and renewed as a leaf is.
  const isIssuer = server.callers.some(({ trust }) =>
    trust.some(({ fingerprint, isCa }) => isCa && fingerprint === expiry.fingerprint),
  );
  if (expiry.role === 'ca' && (secret ?? isIssuer))
    return unknown(`cert-manager renews ${name}, but is not known to renew its CA`);
  return certificate.kind === 'found' || (secret && owner.inferred)
    ? unknown(`nothing shows that it comes from ${name}`)
    : byHabit(question);
}

function byCertrotor(question: RenewalQuestion): Renewal {
  const { observation } = question;
  const { secret } = observation;
  if (secret?.metadata.annotations?.[PAUSED] === 'true')
    return infer('none', `the Secret ${secret.id} is paused`);
  const isKept =
    secret?.hasRecord ??
    markedObjects(observation).some(({ metadata }) => markIn(metadata, CERTROTOR_MARK));
  return isKept ? byHabit(question) : unknown('nothing shows that certrotor still manages it');
}

const RULES: Readonly<Record<OwnerKind, (question: RenewalQuestion) => Renewal>> = {
  certrotor: byCertrotor,
  'cert-manager': byCertManager,
  'cert-controller': (question) => byHabit(question, 90 * DAY),
  certgen: () =>
    infer('none', 'the Job runs at install and upgrade, and keeps a Secret that exists'),
  openshift: byHabit,
  olm: (question) => byHabit(question, DAY),
  cloud: byHabit,
  operator: (question) =>
    question.owner.name === KNATIVE
      ? byHabit(question, DAY)
      : unknown('some operators renew their certificates, and others only make the first'),
  helm: ({ observation }) =>
    observation.secret
      ? infer('none', 'Helm acts only at install and upgrade')
      : unknown('Helm renews nothing, but what it installed may'),
  unknown: () => unknown('nothing is known to renew it'),
};

export function renewalOf(question: RenewalQuestion): Renewal {
  const { observation, owner, expiry, absent } = question;
  if (absent.has(owner.kind)) return infer('none', `${owner.name} was not found in the cluster`);
  const stored = observation.secret?.chain[0];
  if (stored && expiry.role === 'leaf' && expiry.fingerprint !== stored.fingerprint)
    return unknown('what is served is not what the Secret holds, so a renewal may not reach it');
  return RULES[owner.kind](question);
}
