// Who made a server's certificate, by the marks on its objects and the shape of its CA. What writes
// and what reports go by the same marks.
import { type Metadata, otherWriter, type Writer } from '../kube/resources/metadata.js';
import type { Bundle } from '../pki/bundle.js';
import { paths } from '../pki/chain.js';
import { isOurs } from '../pki/spec.js';
import { brief } from '../util/words.js';
import { type Caller, targetName, trustOf } from './caller.js';
import { INSTALLERS } from './gitops/applier.js';
import type { CaKeyPlace } from './locate-secret.js';

/** A statement, and what it rests on. */
export interface Grounded {
  /** False only where the cluster says so in as many words. */
  readonly inferred: boolean;
  readonly evidence: string;
}

export type OwnerKind =
  | 'certrotor'
  | 'cert-manager'
  | 'cert-controller'
  | 'certgen'
  | 'openshift'
  | 'olm'
  | 'cloud'
  | 'operator'
  | 'helm'
  | 'unknown';

export interface Owner extends Grounded {
  readonly kind: OwnerKind;
  readonly name: string;
}

type Marks = Pick<Metadata, 'labels' | 'annotations' | 'ownerReferences' | 'managedFields'>;

interface MarkRow extends Pick<Owner, 'kind' | 'name'> {
  readonly mark: RegExp;
  /** Its owner passes over any other value. Omitted: any but `false`. */
  readonly value?: RegExp;
  /** On a Secret, it says who made the certificate. */
  readonly isProof?: true;
  /** It is put on all that its owner installs, so a record of certrotor's counts for more. */
  readonly isBroad?: true;
}

/** The controllers that label or annotate what they own, and would undo another's write. */
// prettier-ignore
const MARKS: readonly MarkRow[] = [
  { kind: 'cert-manager', name: 'cert-manager', mark: /^cert-manager\.io\/certificate-name$/, isProof: true },
  { kind: 'cert-manager', name: 'cert-manager', mark: /^cert-manager\.io\/inject-ca-from(-secret)?$/, value: /.\/./ },
  { kind: 'openshift', name: "OpenShift's service CA", mark: /^service\.(alpha|beta)\.openshift\.io\//, isProof: true },
  { kind: 'olm', name: 'OLM', mark: /^olmcahash$/, isProof: true },
  { kind: 'olm', name: 'OLM', mark: /^olm\.owner$/, isBroad: true },
  { kind: 'cloud', name: 'GKE', mark: /^components\.gke\.io\/component-name$/, isBroad: true },
  { kind: 'cloud', name: 'EKS', mark: /^eks\.amazonaws\.com\/component$/, isBroad: true },
  { kind: 'cloud', name: 'AKS', mark: /^kubernetes\.azure\.com\/managedby$/, isBroad: true },
];

export const isClaimed = ({ kind }: Owner): boolean => MARKS.some((row) => row.kind === kind);

const CERTROTOR_MARK = /^trust\.certrotor\//;
export const CERTIFICATE_NAME = 'cert-manager.io/certificate-name';
export const KNATIVE = 'Knative';

function markIn(
  { labels, annotations }: Marks,
  mark: RegExp,
  value = /^(?!false$)/,
): string | undefined {
  const entries = Object.entries({ ...labels, ...annotations });
  return entries.find(([key, given]) => mark.test(key) && value.test(given))?.[0];
}

/**
 * certrotor gives the Secret of a Certificate that it serves cert-manager's annotations. cert-manager
 * applies them along with the certificate, so it does not own one that it has not applied.
 */
function wasServedByUs(metadata: Marks): boolean {
  const annotator = otherWriter(metadata, ['f:metadata', 'f:annotations', `f:${CERTIFICATE_NAME}`]);
  return (
    metadata.annotations?.[CERTIFICATE_NAME] !== undefined &&
    metadata.managedFields !== undefined &&
    (annotator ?? 'cert-manager').startsWith('cert-manager') &&
    otherWriter(metadata, ['f:data', 'f:tls.crt']) === undefined
  );
}

function firstMark<T extends { readonly metadata: Marks }>(
  objects: readonly T[],
  hasRecord: boolean,
): { row: MarkRow; on: T; key: string } | undefined {
  const isOurs = hasRecord && objects.some(({ metadata }) => wasServedByUs(metadata));
  const counts = ({ kind, isBroad }: MarkRow): boolean =>
    kind === 'cert-manager' ? !isOurs : !(isBroad && hasRecord);
  for (const row of MARKS.filter(counts))
    for (const on of objects) {
      const key = markIn(on.metadata, row.mark, row.value);
      if (key !== undefined) return { row, on, key };
    }
  return undefined;
}

/** Whether one installer brought both the Secret and this caBundle. It will not put a later leaf there. */
export function isFromInstaller(ofSecret: Writer | undefined, { writer }: Caller): boolean {
  return (
    ofSecret?.guessed === false &&
    [ofSecret, writer].every((each) => INSTALLERS.test(each?.name ?? ''))
  );
}

/** The controller that has marked one of these as its own. */
export function markedOwner(
  objects: readonly { readonly metadata: Marks }[],
  hasRecord: boolean,
): string | undefined {
  return firstMark([...new Set(objects)], hasRecord)?.row.name;
}

/**
 * A controller that seems to look after an object, by an owner reference or a managed-by label.
 * That is evidence and no proof: it may only have created the object.
 */
export function likelyController({ ownerReferences = [], labels = {} }: Marks): string | undefined {
  // A Namespace is named as owner only so that the object is deleted along with it.
  const owner = ownerReferences.find(({ kind }) => kind !== 'Namespace');
  const [, manager] =
    Object.entries(labels).find(
      ([key, value]) => /(^|\/)managed-by$/.test(key) && value && !INSTALLERS.test(value),
    ) ?? [];
  return manager ?? (owner && brief(`${owner.kind} ${owner.name}`));
}

export interface Marked {
  /** Fit for a sentence. */
  readonly object: string;
  readonly metadata: Metadata;
}

export interface Clues {
  readonly callers: readonly Caller[];
  /** What is served, or else in the Secret. Empty if neither was seen. */
  readonly chain: Bundle;
  readonly secret:
    (Marked & { readonly caKey: CaKeyPlace; readonly hasRecord: boolean }) | undefined;
}

/** The objects on which an owner may have left its mark, the Secret first. */
export function markedObjects({ callers, secret }: Clues): Marked[] {
  const sources = [...new Set(callers.map(({ source }) => source))];
  return [
    ...(secret ? [secret] : []),
    ...sources.map((source) => ({ object: targetName(source), metadata: source.metadata })),
  ];
}

/** Whether certrotor's record, or without the Secret its annotation, is there. */
export function isKeptByUs(clues: Clues): boolean {
  return (
    clues.secret?.hasRecord ??
    markedObjects(clues).some(({ metadata }) => markIn(metadata, CERTROTOR_MARK))
  );
}

/** `cas` vouch for the leaf. Where that is not known, they are all that the callers trust. */
type Detector = (
  clues: Clues,
  objects: readonly Marked[],
  cas: Bundle,
) => Owner | false | undefined;

const guess = (kind: OwnerKind, name: string, evidence: string): Owner => ({
  kind,
  name,
  inferred: true,
  evidence,
});

const issuedByUs: Detector = ({ chain: [leaf] }, _, cas) => {
  if (!(leaf ? isOurs(leaf) : cas.some(isOurs))) return undefined;
  const evidence = `its ${leaf ? 'certificate' : 'CA'} has certrotor's mark in the serial number`;
  return { kind: 'certrotor', name: 'certrotor', inferred: !leaf, evidence };
};

/** Values are never quoted. */
const byMark: Detector = (clues, objects) => {
  const found = firstMark(objects, isKeptByUs(clues));
  if (!found) return undefined;
  const { row, on, key } = found;
  const inferred = !row.isProof || on !== clues.secret;
  return {
    kind: row.kind,
    name: row.name,
    inferred,
    evidence: `${on.object} is marked ${brief(key)}`,
  };
};

/** Beside a controller certrotor repairs the caBundles, and leaves the renewal to that. */
const adoptedByUs: Detector = (clues, objects) => {
  if (!isKeptByUs(clues) || objects.some(({ metadata }) => likelyController(metadata)))
    return undefined;
  const { secret } = clues;
  const evidence = secret
    ? `${secret.object} has a record beside it`
    : "a caller has certrotor's annotation";
  return guess('certrotor', 'certrotor', evidence);
};

/** Other tools name a CA in this way too, so it takes the Secret's layout or the serial as well. */
const certController: Detector = ({ secret }, _, cas) => {
  const own = cas.filter(({ subject, names }) => names.dns.some((name) => subject.includes(name)));
  const fits = secret
    ? own.length > 0 && secret.caKey.at === 'usual'
    : own.some(({ serial }) => serial.every((byte) => byte === 0));
  const more = secret ? "its key in the Secret's ca.key" : 'the serial number 0';
  const evidence = `its CA has its own name as a DNS name, and ${more}`;
  return fits && guess('cert-controller', 'cert-controller', evidence);
};

function byOrganization(kind: OwnerKind, name: string, organization: string): Detector {
  return (_clues, _objects, cas) =>
    cas.some(({ subject }) => subject.includes(organization)) &&
    guess(kind, name, `its CA's subject has ${organization}`);
}

const controlled: Detector = (_, objects) =>
  objects.flatMap(({ object, metadata }) => {
    const name = likelyController(metadata);
    return name ? [guess('operator', brief(name), `${object} names it as manager or owner`)] : [];
  })[0];

const injecting: Detector = ({ callers }) =>
  callers.flatMap(({ source, writer, isInjected }) => {
    const evidence = `that field manager sets the caBundle of ${targetName(source)}`;
    const isOperator = writer && isInjected && !INSTALLERS.test(writer.name);
    return isOperator ? [guess('operator', brief(writer.name), evidence)] : [];
  })[0];

const keepsCa: Detector = ({ secret }) =>
  secret?.caKey.at === 'secret' &&
  guess('operator', 'an operator', `its CA's key is kept in the Secret ${secret.caKey.name}`);

const helm: Detector = ({ secret }, objects) => {
  const found = (secret ? [secret] : objects).find(
    ({ metadata }) => metadata.labels?.['app.kubernetes.io/managed-by'] === 'Helm',
  );
  return found && guess('helm', 'Helm', `${found.object} belongs to a Helm release`);
};

/** The most telling first: a chart labels all that it installs, whoever then makes the certificate. */
const DETECTORS: readonly Detector[] = [
  issuedByUs,
  byMark,
  adoptedByUs,
  certController,
  byOrganization('certgen', 'a kube-webhook-certgen Job', 'nil1'),
  byOrganization('operator', KNATIVE, 'knative.dev'),
  controlled,
  injecting,
  keepsCa,
  helm,
];

export function ownerOf(clues: Clues): Owner {
  const trust = trustOf(clues.callers);
  const anchors = paths(clues.chain, trust).map(({ anchor }) => anchor);
  const objects = markedObjects(clues);
  for (const detect of DETECTORS) {
    const owner = detect(clues, objects, anchors.length > 0 ? anchors : trust);
    if (owner) return owner;
  }
  const evidence = `no known mark is on ${clues.secret ? 'its Secret, ' : ''}its callers or its CA`;
  return { kind: 'unknown', name: 'unknown', inferred: false, evidence };
}
