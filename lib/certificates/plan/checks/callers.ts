// The checks that go by the callers, whatever the configuration says of them, and those of an issuer.

import { certrotor, kubectl, toDo } from '../../../job/remedy.js';
import { effective } from '../../../pki/bundle.js';
import { shortId } from '../../../pki/certificate.js';
import { chainsTo } from '../../../pki/chain.js';
import { covers } from '../../../pki/names.js';
import { type Caller, namesOf, objectsOf } from '../../../servers/caller.js';
import { KINDS } from '../../../servers/kinds.js';
import { RECORD_SUFFIX } from '../../../servers/secret.js';
import { MINUTE, SECOND, timestamp } from '../../../util/time.js';
import { listOf } from '../../../util/words.js';
import { renewingOwner } from '../contend.js';
import { dialling, failingCallers } from '../facts/callers.js';
import { isAbsent, servicesAreGone } from '../facts/installation.js';
import { flawIn } from '../facts/issuer.js';
import { endOfLeaf, endsWithIssuer, isDue } from '../facts/needs.js';
import { leafNames } from '../facts/templates.js';
import { secretObject, type Situation } from '../situation.js';
import { misconfiguration } from './misconfiguration.js';
import {
  type Check,
  type Judgement,
  nameRemedy,
  remedy,
  sentence,
  trustRemedy,
} from './remedies.js';

export const misconfigured: Check = (situation) => {
  const found = misconfiguration(situation);
  return (
    found && {
      state: 'Broken',
      reason: found.reason,
      message: `${sentence(found.message)} Nothing is written until then.`,
    }
  );
};

export const notInstalled: Check = (situation) =>
  isAbsent(situation) ? uncalled(situation) : undefined;

function distrusting({ contents, leaf, now }: Situation, callers: readonly Caller[]): Caller[] {
  return callers.filter(
    ({ bundle, notCalled }) =>
      !notCalled && leaf.works && !chainsTo(contents.chain, effective(bundle), now),
  );
}

export const distrusted: Check = (situation) => {
  const objects = distrusting(situation, situation.snapshot.targets).map(({ object }) => object);
  if (objects.length === 0) return undefined;
  const message = `The caBundle of ${[...new Set(objects)].join(', ')} does not verify the certificate. ${remedy(situation, 'repair it')}`;
  return { state: 'Broken', reason: 'CABundleMismatch', message };
};

/** A host that the next leaf will cover is a reason to renew, and is not named here. */
export const hostNotCovered: Check = (situation) => {
  const { certificate } = situation.leaf;
  const failing = dialling(situation).filter(
    ({ host, notCalled }) =>
      !notCalled &&
      certificate &&
      !covers(certificate.names, host) &&
      !covers(leafNames(situation), host),
  );
  if (failing.length === 0) return undefined;
  const hosts = listOf(failing.map(({ host }) => host));
  const otherwise = situation.spec.advice
    ? ''
    : "; or, if another server answers there, have targets name only this one's webhooks";
  const message = `${namesOf(failing)} dials ${hosts}, which the certificate does not cover. ${nameRemedy(situation, failing)}${otherwise}.`;
  return { state: 'Broken', reason: 'HostNotCovered', message };
};

export const unlistedFailing: Check = (situation) => {
  const failing = distrusting(situation, situation.snapshot.unlisted);
  if (failing.length === 0) return undefined;
  const message = `The caBundle of ${namesOf(failing)} does not verify the certificate, and the configuration leaves it out. ${trustRemedy(situation, failing)}.`;
  return { state: 'Broken', reason: 'UnlistedTarget', message };
};

/** Whatever the checks before this one have excused, no verdict after it may hide a caller that fails. */
export const failingCaller: Check = (situation) => {
  const failing = failingCallers(situation);
  if (failing.length === 0) return undefined;
  const owner = situation.owner ?? renewingOwner(situation);
  const hosts = listOf(failing.map(({ host }) => host));
  const message = `The certificate is not valid for ${hosts}, which ${namesOf(failing)} dials. ${remedy({ ...situation, owner }, 'reissue it')}`;
  return { state: 'Broken', reason: 'NameMissing', message };
};

/** `retire` has done its work only if no caller is left with a CA that it banned. */
export const retiredStillTrusted: Check = (situation) => {
  const { snapshot, record, intent } = situation;
  if (intent?.kind !== 'retire') return undefined;
  const retiredIn = ({ bundle }: Caller): string[] =>
    bundle.certificates.filter(({ keyId }) => record.retiredKeys.includes(keyId)).map(shortId);
  const callers = snapshot.unlisted.filter((caller) => retiredIn(caller).length > 0);
  if (callers.length === 0) return undefined;
  const message = `${namesOf(callers)} still trusts the retired CA ${listOf(callers.flatMap(retiredIn))}. ${trustRemedy(situation, callers)}.`;
  return { state: 'Broken', reason: 'UnlistedTarget', message };
};

/** The verdict on a certificate that nothing calls, or whose Service is gone. */
export function uncalled(situation: Situation): Judgement {
  const { callers, snapshot, record, spec } = situation;
  const services = listOf(spec.services.map(({ namespace, name }) => `${namespace}/${name}`));
  const failing = callers.filter(
    ({ source, notCalled }) => !notCalled && !KINDS[source.kind].outlivesProduct,
  );
  if (failing.length > 0) {
    const message = `${namesOf(failing)} calls the Service ${services}, which does not exist. Install the product, or remove what is left of ${objectsOf(failing)}.`;
    return { state: 'Broken', reason: 'ServiceMissing', message };
  }
  const hint =
    snapshot.nearby.length > 0
      ? ` Other Services are called there: ${listOf(snapshot.nearby)}.`
      : '';
  if (!isAbsent(situation) && !servicesAreGone(situation)) {
    const message = `The certificate is kept valid, but no webhook, CRD, APIService or Provider calls ${services}.${hint}`;
    return { state: 'Skipped', reason: 'NoTargets', message };
  }
  const cause = servicesAreGone(situation)
    ? `The Service ${services} does not exist`
    : `Nothing calls the Service ${services}`;
  const wayBack =
    !snapshot.secret && record.leaf
      ? ` ${secretObject(spec)} is not made again before the product is back, unless you delete ${secretObject(spec)}${RECORD_SUFFIX}.`
      : '';
  return { state: 'Skipped', reason: 'NotInstalled', message: `${cause}.${hint}${wayBack}` };
}

const POLL = { least: SECOND, most: 5 * MINUTE };

export const awaitingSigner: Check = (situation) => {
  const {
    record: { order },
    snapshot: { request },
    leaf,
    now,
  } = situation;
  if (!order || order.chain || !request) return undefined;
  const name = `CertificateSigningRequest ${request.name}`;
  const again = toDo('ask again', certrotor('rotate', situation.spec.name));
  if (request.refusal) {
    const { type, cause } = request.refusal;
    const message = `${name} ${type === 'Denied' ? 'was denied' : 'failed'} (${cause}). ${again}`;
    return {
      state: 'Broken',
      reason: type === 'Denied' ? 'RequestDenied' : 'RequestFailed',
      message,
    };
  }
  const flaw = request.chain && flawIn(situation, order, request.chain);
  if (flaw)
    return {
      state: 'Broken',
      reason: 'BadCertificateIssued',
      message: `The certificate from ${name} is not used: ${flaw}. ${again}`,
    };

  const waits = request.approved
    ? 'is approved, and waits for its signer.'
    : `waits for approval. ${toDo('give it', kubectl('certificate', 'approve', request.name))}`;
  const failing = leaf.certificate && !leaf.works ? leaf.fault : undefined;
  return {
    state: failing ? 'Broken' : 'Rotating',
    reason: 'AwaitingSignature',
    message: `${failing ? `${sentence(failing.message)} ` : ''}${name} ${waits}`,
    // The longer it has taken, the less often we look.
    resumeAt: now + Math.min(Math.max(now - order.placedAt, POLL.least), POLL.most),
  };
};

export const issuerExpiring: Check = (situation) => {
  const { certificate } = situation.leaf;
  if (situation.issuer?.isRenewed) return undefined;
  if (!certificate || !endsWithIssuer(situation) || !isDue(situation, certificate, 'leaf'))
    return undefined;
  const message = `The issuer's CA expires at ${timestamp(endOfLeaf(situation))}, and no certificate can outlast it. Renew that CA.`;
  return { state: 'Due', reason: 'IssuerExpiring', message };
};
