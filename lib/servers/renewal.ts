// Whether anything will renew a certificate. A mark alone is not enough: its owner may have been
// uninstalled, or be past the time at which it would have acted.

import { z } from 'zod';
import { idOf, type KubeApi, type NamespacedName, type Resource } from '../kube/api.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import type { Metadata } from '../kube/resources/metadata.js';
import { type Bundle, same } from '../pki/bundle.js';
import { DAY, HOUR, timestamp } from '../util/time.js';
import type { Caller, Destination } from './caller.js';
import { callersIn } from './inventory.js';
import { conditions } from './kinds.js';
import { demandOf, locateCaKey, type SecretMatch } from './locate-secret.js';
import {
  CERTIFICATE_NAME,
  type Clues,
  type Grounded,
  isKeptByUs,
  KNATIVE,
  type Marked,
  markedObjects,
  type Owner,
  type OwnerKind,
  ownerOf,
} from './owner.js';
import { PAUSED } from './secret.js';
import type { Expiry } from './tls.js';
import { type ClusterView, recordBeside } from './view.js';

export interface Renewal extends Grounded {
  /** Only `automatic` keeps an expiry from being `Due`. */
  readonly status: 'automatic' | 'overdue' | 'none' | 'unknown';
  /** When it is to be renewed, or should have been. */
  readonly at?: number | undefined;
}

/** The cert-manager Certificate that the Secret or a caller names. */

export type CertificateStatus = { readonly id: string } & (
  | { readonly kind: 'absent' | 'unread' }
  | {
      readonly kind: 'found';
      readonly notBefore: number | undefined;
      readonly notAfter: number | undefined;
      readonly renewalTime: number | undefined;
      readonly isFailing: boolean;
    }
);

/** Who looks after a server's certificate. */
export interface Keeper {
  readonly owner: Owner;
  /** The cluster shows no installation of it. */
  readonly isAbsent: boolean;
  readonly clues: Clues;
  /** A user who may not read Secrets often may read this. */
  readonly certificate: CertificateStatus | undefined;
}

interface RenewalQuestion extends Keeper {
  readonly expiry: Expiry;
  readonly now: number;
}

/** No cluster that has the owner lacks its CRD. */
const CRD_OF: Partial<Record<OwnerKind, string>> = {
  olm: 'clusterserviceversions.operators.coreos.com',
  openshift: 'securitycontextconstraints.security.openshift.io',
};

const time = z.iso
  .datetime({ offset: true })
  .transform((text) => Date.parse(text))
  .optional();
const schema = z.object({
  metadata: z.object({ name: z.string() }).optional(),
  spec: z.object({ secretName: z.unknown().optional() }).optional(),
  status: z.object({ notBefore: time, notAfter: time, renewalTime: time, conditions }).optional(),
});

export const CERTIFICATE_STATUS: Resource<z.infer<typeof schema>> = {
  kind: 'Certificate',
  apiVersion: 'cert-manager.io/v1',
  plural: 'certificates',
  schema,
};

function namedBy({
  metadata: { namespace, annotations = {} },
}: Pick<Marked, 'metadata'>): NamespacedName[] {
  const issued = annotations[CERTIFICATE_NAME];
  const id = issued
    ? `${namespace ?? ''}/${issued}`
    : annotations['cert-manager.io/inject-ca-from'];
  const [, space, name] = /^([a-z\d-]{1,63})\/([a-z\d.-]{1,253})$/.exec(id ?? '') ?? [];
  return space && name ? [{ namespace: space, name }] : [];
}

async function readCertificate(
  api: KubeApi,
  objects: readonly Pick<Marked, 'metadata'>[],
): Promise<CertificateStatus | undefined> {
  const [at] = objects.flatMap(namedBy);
  if (!at) return undefined;
  const id = idOf(at);
  const found = await api.get(CERTIFICATE_STATUS, at).catch(requestFailure);
  if (!found || found instanceof KubeError) return { id, kind: found ? 'unread' : 'absent' };
  const { notBefore, notAfter, renewalTime, conditions = [] } = found.status ?? {};
  const isFailing = conditions.some(
    ({ type, status }) => ['Ready', 'Issuing'].includes(type) && status === 'False',
  );
  return { id, kind: 'found', notBefore, notAfter, renewalTime, isFailing };
}

/** The Certificate that this Secret was issued for, unless that is known to be gone. */
export async function livingCertificateOf(
  api: KubeApi,
  metadata: Metadata | undefined,
): Promise<string | undefined> {
  const found = metadata && (await readCertificate(api, [{ metadata }]));
  return found?.kind === 'absent' ? undefined : found?.id;
}

/** Whatever the Secret says of itself, if it is there at all. It rejects where that cannot be told. */
export async function certificateAskingFor(
  api: KubeApi,
  { namespace, name }: NamespacedName,
): Promise<string | undefined> {
  const all = await api.list(CERTIFICATE_STATUS, { namespace }).catch((error: unknown) => {
    if (requestFailure(error).code === 'NotFound') return [];
    throw error;
  });
  const found = all.find(({ spec }) => spec?.secretName === name);
  return found?.metadata && idOf({ namespace, name: found.metadata.name });
}

/** The webhook through which cert-manager checks its own objects. */
export const isCertManager = ({ webhook }: Caller): boolean =>
  webhook === 'webhook.cert-manager.io';

async function isUninstalled(view: ClusterView, { kind }: Owner): Promise<boolean> {
  const inventory = await view.inventory();
  const crd = CRD_OF[kind];
  if (crd) return inventory.crds?.has(crd) === false;
  if (kind !== 'cert-manager' || inventory.unlistable.size > 0) return false;
  // Its CRDs outlive cert-manager, but it does not run without its webhook.
  const own = callersIn(inventory).find(isCertManager);
  return !own || Boolean(own.service && !(await view.backend(own.service)).service);
}

export async function keeperOf(
  view: ClusterView,
  { callers }: Destination,
  match: SecretMatch,
  chain: Bundle,
): Promise<Keeper> {
  const found = match.kind === 'found' ? match : undefined;
  const metadata = found?.search?.stored.secret?.metadata;
  const secret = found?.search &&
    metadata && {
      object: `the Secret ${idOf(found.at)}`,
      metadata,
      caKey: locateCaKey(found.search, demandOf(callers)),
      hasRecord: Boolean(await recordBeside(view, found.at)),
    };
  const clues = { callers, secret, chain };
  const owner = ownerOf(clues);
  const [isAbsent, certificate] = await Promise.all([
    isUninstalled(view, owner),
    readCertificate(view.api, markedObjects(clues)),
  ]);
  return { owner, isAbsent, clues, certificate };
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
  const {
    owner,
    expiry,
    now,
    certificate,
    clues: { secret, callers },
  } = question;
  if (callers.some(isCertManager)) return byHabit(question);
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
  const isIssuer = expiry.certificate?.isCa;
  if (expiry.role === 'ca' && (secret ?? isIssuer))
    return unknown(`cert-manager renews ${name}, but is not known to renew its CA`);
  return certificate.kind === 'found' || (secret && owner.inferred)
    ? unknown(`nothing shows that it comes from ${name}`)
    : byHabit(question);
}

function byCertrotor(question: RenewalQuestion): Renewal {
  const { clues } = question;
  if (clues.secret?.metadata.annotations?.[PAUSED] === 'true')
    return infer('none', `${clues.secret.object} is paused`);
  return isKeptByUs(clues)
    ? byHabit(question)
    : unknown('nothing shows that certrotor still manages it');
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
  helm: ({ clues }) =>
    clues.secret
      ? infer('none', 'Helm acts only at install and upgrade')
      : unknown('Helm renews nothing, but what it installed may'),
  unknown: () => unknown('nothing is known to renew it'),
};

export function renewalOf(keeper: Keeper | undefined, expiry: Expiry, now: number): Renewal {
  if (!keeper) return unknown('nothing is known to renew it');
  const { owner, isAbsent, clues } = keeper;
  if (isAbsent) return infer('none', `${owner.name} was not found in the cluster`);
  if (clues.secret && expiry.role === 'leaf' && !same(expiry.certificate, clues.chain[0]))
    return unknown('what is served is not what the Secret holds, so a renewal may not reach it');
  return RULES[owner.kind]({ ...keeper, expiry, now });
}
