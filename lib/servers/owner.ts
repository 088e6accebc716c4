// Who made a server's certificate, by the marks on its objects and the shape of its CA.

import type { Metadata } from '../kube/resources/metadata.js';
import { isInstaller, likelyController } from '../kube/resources/ownership.js';
import { type Bundle, union } from '../pki/bundle.js';
import { paths } from '../pki/chain.js';
import { isOurs } from '../pki/spec.js';
import { brief } from '../util/words.js';
import {
  type Marked,
  markedObjects,
  type Observation,
} from '../certificates/discovery/scan/observation.js';
import type { Owner, OwnerKind } from '../certificates/discovery/scan/result.js';

interface Clues extends Pick<Observation, 'server' | 'details' | 'secret'> {
  readonly objects: readonly Marked[];
  /** The CAs that vouch for the leaf. Where that is not known, all that the callers trust. */
  readonly cas: Bundle;
}

type Detector = (clues: Clues) => Owner | false | undefined;

export const KNATIVE = 'Knative';
export const CERTROTOR_MARK = /^trust\.certrotor\//;

const guess = (kind: OwnerKind, name: string, evidence: string): Owner => ({
  kind,
  name,
  inferred: true,
  evidence,
});

export function markIn({ labels, annotations }: Metadata, mark: RegExp): string | undefined {
  const entries = Object.entries({ ...labels, ...annotations });
  return entries.find(([key, value]) => mark.test(key) && value !== 'false')?.[0];
}

/** Only a mark on the Secret speaks of the certificate. Values are never quoted. */
function byMark(kind: OwnerKind, name: string, mark: RegExp, { states = false } = {}): Detector {
  return ({ objects, secret }) =>
    objects.flatMap(({ object, metadata }) => {
      const key = markIn(metadata, mark);
      if (key === undefined) return [];
      const inferred = !states || metadata !== secret?.metadata;
      return [{ kind, name, inferred, evidence: `${object} is marked ${brief(key)}` }];
    })[0];
}

function byOrganization(kind: OwnerKind, name: string, organization: string): Detector {
  return ({ cas }) =>
    cas.some(({ subject }) => subject.includes(organization)) &&
    guess(kind, name, `its CA's subject has ${organization}`);
}

const issuedByUs: Detector = ({ secret, cas }) => {
  const leaf = secret?.chain[0];
  if (!(leaf ? isOurs(leaf) : cas.some(isOurs))) return undefined;
  const evidence = `its ${leaf ? 'certificate' : 'CA'} has certrotor's mark in the serial number`;
  return { kind: 'certrotor', name: 'certrotor', inferred: !leaf, evidence };
};

/** Beside a controller certrotor mends the caBundles, and leaves the renewal to that. */
const adoptedByUs: Detector = (clues) => {
  const { secret, objects } = clues;
  if (objects.some(({ metadata }) => likelyController(metadata))) return undefined;
  if (!secret) return byMark('certrotor', 'certrotor', CERTROTOR_MARK)(clues);
  const evidence = `the Secret ${secret.id} has a record beside it`;
  return secret.hasRecord && guess('certrotor', 'certrotor', evidence);
};

/** Other tools name a CA in this way too, so it takes the Secret's layout or the serial as well. */
const certController: Detector = ({ cas, secret }) => {
  const own = cas.filter(({ subject, names }) => names.dns.some((name) => subject.includes(name)));
  const fits = secret
    ? own.length > 0 && secret.facts.caKey.at === 'usual'
    : own.some(({ serial }) => serial.every((byte) => byte === 0));
  const more = secret ? "its key in the Secret's ca.key" : 'the serial number 0';
  const evidence = `its CA has its own name as a DNS name, and ${more}`;
  return fits && guess('cert-controller', 'cert-controller', evidence);
};

const controlled: Detector = ({ objects }) =>
  objects.flatMap(({ object, metadata }) => {
    const name = likelyController(metadata);
    return name ? [guess('operator', brief(name), `${object} names it as manager or owner`)] : [];
  })[0];

/** Whoever installs a webhook also says where it is. One who sets only its caBundle came later. */
const injecting: Detector = ({ server, details }) =>
  server.callers.flatMap(({ object, field: { writer } }) => {
    if (!writer || writer.guessed || isInstaller(writer.name)) return [];
    const own = details
      .get(object)
      ?.metadata.managedFields?.filter((m) => m.manager === writer.name);
    if (!own || /"f:(service|url)"/.test(JSON.stringify(own))) return [];
    return [
      guess('operator', brief(writer.name), `that field manager sets the caBundle of ${object}`),
    ];
  })[0];

const keepsCa: Detector = ({ secret }) =>
  secret?.facts.caKey.at === 'secret' &&
  guess('operator', 'an operator', `its CA's key is kept in the Secret ${secret.facts.caKey.name}`);

const helm: Detector = ({ objects, secret }) => {
  const found = (secret ? objects.slice(0, 1) : objects).find(
    ({ metadata }) => metadata.labels?.['app.kubernetes.io/managed-by'] === 'Helm',
  );
  return found && guess('helm', 'Helm', `${found.object} belongs to a Helm release`);
};

/** The most telling first: a chart labels all that it installs, whoever then makes the certificate. */
const DETECTORS: readonly Detector[] = [
  issuedByUs,
  byMark('cert-manager', 'cert-manager', /^cert-manager\.io\/certificate-name$/, { states: true }),
  byMark('cert-manager', 'cert-manager', /^cert-manager\.io\/inject-ca-from(-secret)?$/),
  byMark('openshift', "OpenShift's service CA", /^service\.(alpha|beta)\.openshift\.io\//, {
    states: true,
  }),
  byMark('olm', 'OLM', /^olmcahash$/, { states: true }),
  byMark('olm', 'OLM', /^olm\.owner$/),
  adoptedByUs,
  byMark('cloud', 'GKE', /^components\.gke\.io\/component-name$/),
  byMark('cloud', 'EKS', /^eks\.amazonaws\.com\/component$/),
  byMark('cloud', 'AKS', /^kubernetes\.azure\.com\/managedby$/),
  certController,
  byOrganization('certgen', 'a kube-webhook-certgen Job', 'nil1'),
  byOrganization('operator', KNATIVE, 'knative.dev'),
  controlled,
  injecting,
  keepsCa,
  helm,
];

export function ownerOf(observation: Pick<Observation, 'server' | 'details' | 'secret'>): Owner {
  const { server, secret } = observation;
  const trust = union(...server.callers.map((caller) => caller.trust));
  const anchors = paths(secret?.chain ?? [], trust).map(({ anchor }) => anchor);
  const cas = anchors.length > 0 ? anchors : trust;
  const clues = { ...observation, objects: markedObjects(observation), cas };
  for (const detect of DETECTORS) {
    const owner = detect(clues);
    if (owner) return owner;
  }
  const evidence = `no known mark is on ${secret ? 'its Secret, ' : ''}its callers or its CA`;
  return { kind: 'unknown', name: 'unknown', inferred: false, evidence };
}
