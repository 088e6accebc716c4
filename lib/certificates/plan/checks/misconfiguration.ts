// Where the Secret is not what the configuration takes it for, nothing at all is written.

import type { Finding, Misconfiguration } from '../../../job/reasons.js';
import { serviceHost } from '../../../kube/api.js';
import { effective, same } from '../../../pki/bundle.js';
import { type Certificate, isExpired } from '../../../pki/certificate.js';
import { isSelfSigned, paths } from '../../../pki/chain.js';
import { keyTypeOf } from '../../../pki/key.js';
import { covers } from '../../../pki/names.js';
import { type Caller, namesOf } from '../../../servers/caller.js';
import { CA_KEY, KNOWN_KEY_NAMES, RECORD_SUFFIX } from '../../../servers/secret.js';
import { brief, listOf } from '../../../util/words.js';
import { markOn } from '../../record/mark.js';
import { isOwnWork } from '../../record/record.js';
import { type Behaviour, isIssuedTo, requiredNames, usualDnsNames } from '../../spec.js';
import { works } from '../facts/callers.js';
import { keyToKeep } from '../facts/exact-leaf.js';
import { type Pair, pairsIn } from '../facts/keys.js';
import { secretObject, type Situation } from '../situation.js';

const TLS_TYPES = ['Opaque', 'kubernetes.io/tls'];
const IN_CLUSTER = /\.svc(\.|$)/;

type Check = (situation: Situation) => Finding<Misconfiguration> | undefined;

/** The callers that the configuration speaks of. */
function configuredCallers({ callers, snapshot, spec }: Situation): Caller[] {
  const names = requiredNames(spec);
  return callers.filter(
    (caller) => snapshot.targets.includes(caller) || names.includes(caller.host),
  );
}

function coversAny({ names }: Certificate, hosts: readonly string[]): boolean {
  return hosts.some((host) => covers(names, host));
}

function wantedHosts({ spec, callers }: Situation): string[] {
  return [...requiredNames(spec), ...callers.map(({ host }) => host)];
}

/** A CA that signed itself for the Service's name may well be served, as kubebuilder's is. */
function isAuthority(situation: Situation, certificate: Certificate): boolean {
  if (!isSelfSigned(certificate)) return certificate.isCa;
  const hosts = wantedHosts(situation);
  const isNamed =
    coversAny(certificate, hosts) ||
    hosts.some((host) => certificate.subject.subarray(-host.length).toString() === host);
  return certificate.maySign && !isNamed;
}

function holdsCa({ spec }: Situation, entry: string): Finding<Misconfiguration> {
  return {
    reason: 'SecretHoldsCA',
    message: `${secretObject(spec)} holds a CA in ${entry}, and no serving certificate. Make the setting secret name the Secret that the server presents, or remove this certificate if the server issues its own`,
  };
}

const leafIsCa: Check = (situation) => {
  const { leaf, record, contents } = situation;
  const { certificate } = leaf;
  if (!certificate || !isAuthority(situation, certificate)) return undefined;
  const wasServed = same(certificate, record.leaf) && isSelfSigned(certificate);
  return wasServed ? undefined : holdsCa(situation, contents.layout.cert);
};

function wrongKeys({ spec }: Situation, what: string): Finding<Misconfiguration> {
  return {
    reason: 'WrongKeys',
    message: `${secretObject(spec)} ${what}. Make the setting keys name the entries that the server reads`,
  };
}

const rolesMixedUp: Check = (situation) => {
  const { snapshot, contents } = situation;
  const { cert, key, ca } = contents.layout;
  const roles = [cert, key, ca, CA_KEY];
  if (new Set(roles).size < roles.length)
    return wrongKeys(situation, `would have one entry in two roles, among ${roles.join(', ')}`);
  const usualCa = KNOWN_KEY_NAMES.find((known) => known.cert === cert)?.ca ?? ca;
  return !contents.caEntry && snapshot.secret?.data[usualCa] && !snapshot.record
    ? wrongKeys(situation, `has its CA in ${usualCa}, and no entry ${ca}`)
    : undefined;
};

const pairElsewhere: Check = (situation) => {
  const { snapshot, contents, leaf } = situation;
  const { cert, key, ca, caKey } = contents.layout;
  const swapped = KNOWN_KEY_NAMES.some((known) => known.cert === ca);
  if (leaf.loads && !swapped) return undefined;

  const others = pairsIn(snapshot.secret?.data ?? {}).filter(
    (pair) =>
      !(pair.cert === cert && pair.key === key) &&
      pair.key !== caKey &&
      // The CA entry may be a copy of a leaf that signed itself.
      !(pair.cert === ca && pair.key === key && !swapped),
  );
  const isServing = ({ certificate }: Pair): boolean =>
    !isAuthority(situation, certificate) && coversAny(certificate, wantedHosts(situation));
  const serving = others.find(isServing);
  if (serving)
    return wrongKeys(
      situation,
      `has the Service's certificate in ${serving.cert} and its key in ${serving.key}, not in ${cert} and ${key}`,
    );
  const authority = others.find(({ certificate }) => isAuthority(situation, certificate));
  return authority && !leaf.certificate ? holdsCa(situation, authority.cert) : undefined;
};

const wrongService: Check = (situation) => {
  const { callers, leaf, record, spec } = situation;
  const certificate = leaf.certificate ?? record.leaf;
  if (!certificate) return undefined;
  const configured = configuredCallers(situation);
  const covered = callers.filter(({ host }) => covers(certificate.names, host));
  const byService = covered.filter(({ service }) => service);
  const served = byService.length > 0 ? byService : covered;
  if (served.length === 0 || served.some((caller) => configured.includes(caller))) return undefined;
  // A server that is reached by URL alone still needs a Service in the configuration.
  if (byService.length === 0 && coversAny(certificate, spec.services.map(serviceHost)))
    return undefined;

  const users = served.map(({ service, host }) =>
    service ? `${service.namespace}/${service.name}` : host,
  );
  const named = spec.services.map(({ namespace, name }) => `${namespace}/${name}`);
  return {
    reason: 'WrongService',
    message: `The configuration names the Service ${listOf(named)}, but ${secretObject(spec)} serves ${listOf(users)}, for ${namesOf(served)}. Correct the setting service or secret, or list both Services if they share this Secret`,
  };
};

/**
 * A leaf for other names is replaced only if we made it, or the Service's callers trust its CA. One
 * that names no Service has its clients elsewhere, whoever trusts its CA.
 */
const wrongSecret: Check = (situation) => {
  const { snapshot, leaf, contents, record, spec, now } = situation;
  const { certificate } = leaf;
  if (!certificate || isExpired(certificate, now) || coversAny(certificate, wantedHosts(situation)))
    return undefined;
  const names = [...certificate.names.dns, ...certificate.names.ip];
  const isMeant =
    names.length === 0 ||
    (isOwnWork(record, certificate) && snapshot.record !== undefined) ||
    (record.leaf !== undefined && coversAny(record.leaf, wantedHosts(situation))) ||
    (names.some((name) => IN_CLUSTER.test(name)) &&
      configuredCallers(situation).some(
        ({ bundle }) => paths(contents.chain, effective(bundle)).length > 0,
      ));
  if (isMeant) return undefined;
  return {
    reason: 'WrongSecret',
    message: `${secretObject(spec)} holds a certificate for ${listOf(names)}, and nothing links it to ${listOf(requiredNames(spec))}. Correct the setting secret or service; or, if that certificate is of no use, remove it from the Secret`,
  };
};

/**
 * A server whose callers trust a CA has a certificate. If this Secret shows no trace of one, it may be
 * misspelt rather than lost. Only an install hook may be about to move the server to it.
 */
const missingSecret: Check = (situation) => {
  const { snapshot, contents, callers, spec } = situation;
  const { secret, record, servedFrom, mounted } = snapshot;
  if (spec.createSecret === 'always' || record || contents.chain.length > 0) return undefined;
  const trusting = callers.filter((caller) => works(situation, caller));
  const wrong = (evidence: string): Finding<Misconfiguration> => ({
    reason: 'WrongSecret',
    message: `${secretObject(spec)} ${secret ? 'has no certificate' : 'does not exist'}, while ${evidence}. Correct the setting secret; or, if the server is to read this one, set awaitInstall: false`,
  });

  const { secrets = [], awaited = [] } = mounted ?? {};
  const isUnmounted = mounted !== undefined && !secrets.includes(spec.secret.name);
  if (isUnmounted && awaited.length > 0)
    return wrong(`the Service's pods wait for the Secret ${listOf(awaited)}`);
  if (trusting.length === 0) return undefined;
  if (isUnmounted && !servedFrom && !secret) {
    const others =
      secrets.length > 0 ? `mount ${listOf(secrets)} and not this one` : 'do not mount it';
    return wrong(`${namesOf(trusting)} trusts a CA, and the Service's pods ${others}`);
  }

  const { cert, key, ca } = contents.layout;
  const entries = Object.keys(secret?.data ?? {});
  const isUnrelated =
    entries.length > 0 && ![cert, key, ca].some((entry) => entries.includes(entry));
  // Without evidence against it, a listed Secret is a lost one, and its webhook needs the repair.
  const wasNeverThere =
    !secret && spec.names !== 'configured' && !callers.some((caller) => markOn(spec, caller));
  if (!servedFrom && !isUnrelated && !wasNeverThere) return undefined;
  const evidence = servedFrom
    ? `accepts the certificate in the Secret ${spec.secret.namespace}/${servedFrom}`
    : 'trusts a CA, so the server has its certificate from elsewhere';
  return wrong(`${namesOf(trusting)} ${evidence}`);
};

/** As after an upgrade that renames the Secret. */
const leftBehind: Check = ({ pods, spec }) =>
  pods?.otherSecrets && {
    reason: 'WrongSecret',
    message: `the server has a certificate from elsewhere: its pods take the Secret ${listOf(pods.otherSecrets)}, and not ${secretObject(spec)}. Correct the setting secret`,
  };

const notTheirs: Check = ({ snapshot, contents, leaf, record, spec }) => {
  const { type = 'Opaque', data = {} } = snapshot.secret ?? {};
  const { cert, key, ca } = contents.layout;
  const own = snapshot.record ? [cert, key, ca, CA_KEY] : [];
  const certificate = leaf.certificate ?? record.leaf;
  const usual = usualDnsNames(spec);
  const isForOthersToo = (each: Certificate): boolean =>
    !isOwnWork(record, each) &&
    !same(each, snapshot.record?.leaf) &&
    [...each.names.dns, ...each.names.ip].some((name) => !usual.includes(name.toLowerCase()));
  const isTheirs =
    !(certificate && isForOthersToo(certificate)) &&
    TLS_TYPES.includes(type) &&
    (!certificate || spec.services.every((service) => isIssuedTo(certificate, service))) &&
    (leaf.certificate !== undefined ||
      Object.entries(data).every(([entry, text]) => text === '' || own.includes(entry)));
  if (isTheirs) return undefined;
  return {
    reason: 'WrongSecret',
    message: `The Service asks for ${secretObject(spec)}, which holds something else. Name another Secret in its annotation; or, if that one is of no use, delete it and any ${spec.secret.name}${RECORD_SUFFIX}`,
  };
};

/** A Certificate takes the Secret that it names, as under cert-manager, unless that has another use. */
const notForTls: Check = (situation) => {
  const { snapshot, contents, leaf, spec } = situation;
  if (spec.mode === 'monitor') return undefined;
  const { type = 'Opaque', data = {} } = snapshot.secret ?? {};
  const refuse = (reason: Misconfiguration, what: string): Finding<Misconfiguration> => ({
    reason,
    message: `${secretObject(spec)} ${what}. Give the Certificate another secretName, or delete the Secret and any ${spec.secret.name}${RECORD_SUFFIX}`,
  });
  if (!TLS_TYPES.includes(type)) return refuse('WrongSecret', `is of the type ${brief(type)}`);
  const holdsAuthority = leaf.certificate
    ? spec.purpose !== 'ca' && isAuthority(situation, leaf.certificate)
    : Boolean(data[CA_KEY]) && !snapshot.record;
  if (holdsAuthority) return refuse('SecretHoldsCA', "holds a CA that is not the Certificate's");
  const { cert, key, ca } = contents.layout;
  const others = Object.keys(data).filter((entry) => ![cert, key, ca, CA_KEY].includes(entry));
  // A pair under other names is what the chart had before it moved to a Certificate, and stays.
  const hadPair = (): boolean =>
    pairsIn(data).some((pair) => !isAuthority(situation, pair.certificate));
  return !leaf.certificate && others.length > 0 && !hadPair()
    ? refuse('WrongSecret', 'has no certificate, and holds something else')
    : undefined;
};

const keyOfAnotherType: Check = (situation) => {
  const key = keyToKeep(situation);
  const { spec } = situation;
  if (!key || keyTypeOf(key.toKeyObject()) === spec.exactLeaf?.keyType) return undefined;
  return {
    reason: 'WrongKeys',
    message: `${secretObject(spec)} holds another type of key than the Certificate asks for, and its rotationPolicy is Never. Change one of the two`,
  };
};

const OF_A_SERVER = [
  pairElsewhere,
  leafIsCa,
  rolesMixedUp,
  wrongService,
  wrongSecret,
  missingSecret,
  leftBehind,
];

const CHECKS: Readonly<Record<Behaviour['takes'], readonly Check[]>> = {
  serving: OF_A_SERVER,
  own: [notTheirs, ...OF_A_SERVER],
  any: [notForTls, keyOfAnotherType],
};

export function misconfiguration(situation: Situation): Finding<Misconfiguration> | undefined {
  let found: Finding<Misconfiguration> | undefined;
  for (const check of CHECKS[situation.spec.takes]) found ??= check(situation);
  return found;
}
