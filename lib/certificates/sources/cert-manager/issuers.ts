// What an Issuer or a ClusterIssuer stands for, and who may use it for what.

import { z } from 'zod';
import type { Run } from '../../../job/run.js';
import type { NamespacedName } from '../../../kube/api.js';
import { isObjectName } from '../../../kube/names.js';
import { SECRETS } from '../../../kube/resources/secrets.js';
import { matchesParts } from '../../../util/glob.js';
import { once } from '../../../util/memo.js';
import { brief, listOf } from '../../../util/words.js';
import { caIssuer, readCa } from '../../ca-issuer.js';
import type { Issuer } from '../../issuer.js';
import { timeIn } from '../../run.js';
import type { SourceSettings } from '../source.js';
import { type ApiObject, GROUP, idOfObject, type Refusal, setFields } from './objects.js';
import type { Asked } from './request.js';
import { usagesOf } from './request.js';

export interface IssuerRef {
  readonly name: string;
  readonly kind: string;
  readonly group: string;
}

export type Signing = {
  /** Given for a ClusterIssuer, which every namespace shares. */
  readonly rule?: ClusterIssuerRule | undefined;
} & (
  | { readonly kind: 'selfSigned' }
  | { readonly kind: 'ca'; readonly secret: NamespacedName }
  | { readonly kind: 'configured'; readonly issuer: Issuer }
);

const TLS_KEY_USAGE = usagesOf(
  ['digital signature', 'key encipherment', 'key agreement'],
  false,
).keyUsage;
const body = z.record(z.string(), z.unknown()).transform(setFields);

function ruleFor(name: string, { clusterIssuers }: CertManager): ClusterIssuerRule | Refusal {
  const message = `The ClusterIssuer ${brief(name)} is off until certManager.clusterIssuers names it in certrotor's configuration.`;
  return clusterIssuers.find((rule) => rule.name === name) ?? { reason: 'NotServed', message };
}

export function signingOf(object: ApiObject, settings: CertManager): Signing | Refusal {
  const { namespace, name } = object.metadata;
  const rule = namespace === undefined ? ruleFor(name, settings) : undefined;
  if (rule && 'reason' in rule) return rule;
  if (rule?.issuer) return { kind: 'configured', issuer: rule.issuer, rule };

  const what = `The ${rule ? 'ClusterIssuer' : 'Issuer'} ${idOfObject(object)}`;
  const given = Object.entries(object.spec).filter(([, value]) => value !== null);
  const [[type, value] = [], another] = given;
  if (another || (type !== 'selfSigned' && type !== 'ca')) {
    const types = listOf(given.map(([each]) => each)) || 'nothing';
    return {
      reason: 'NotServed',
      message: `${what} has ${types}, and certrotor serves only one of selfSigned and ca.`,
    };
  }
  const { secretName, ...others } = body.safeParse(value).data ?? {};
  const unserved = Object.keys(others).map((field) => `${type}.${field}`);
  if (unserved.length > 0)
    return {
      reason: 'NotServed',
      message: `${what} has ${listOf(unserved)}, which certrotor does not serve.`,
    };
  if (type === 'selfSigned') return { kind: type, rule };
  if (typeof secretName !== 'string' || !isObjectName(secretName))
    return {
      reason: 'InvalidRequest',
      message: `${what} needs the name of a Secret in ca.secretName.`,
    };
  const secret = { namespace: namespace ?? settings.clusterResourceNamespace, name: secretName };
  return { kind: type, secret, rule };
}

/** `issuers` has those of both kinds, by `idOfObject`. */
export function signingFor(
  { name, kind, group }: IssuerRef,
  namespace: string,
  issuers: ReadonlyMap<string, ApiObject>,
  settings: CertManager,
): Signing | Refusal {
  if (group !== GROUP || !['Issuer', 'ClusterIssuer'].includes(kind))
    return {
      reason: 'NotServed',
      message: `certrotor does not serve the issuers of the kind ${brief(`${kind}.${group}`)}.`,
    };
  const rule = kind === 'ClusterIssuer' ? ruleFor(name, settings) : undefined;
  if (rule && 'reason' in rule) return rule;
  if (rule?.issuer) return { kind: 'configured', issuer: rule.issuer, rule };
  const id = rule ? name : `${namespace}/${name}`;
  const object = issuers.get(id);
  return object
    ? signingOf(object, settings)
    : { reason: 'IssuerUnavailable', message: `The ${kind} ${brief(id)} does not exist.` };
}

/** A CA that others trust signs only what the configuration allows. One that signs itself vouches for nothing. */
export function underRule(
  asked: Asked,
  namespace: string,
  { kind, rule }: Signing,
): Asked | Refusal {
  if (!rule || kind === 'selfSigned') return asked;
  const { request, commonName, hasSubject } = asked;
  const { extendedKeyUsages: allowed } = usagesOf(rule.usages, false);
  const { extendedKeyUsages: purposes, keyUsage } = request;
  const isForTls =
    purposes.every((each) => allowed.includes(each)) && (keyUsage & ~TLS_KEY_USAGE) === 0;
  const { dns, ip, uri, email } = request.names;
  const isAllowed = (name: string): boolean =>
    rule.dnsNames.some((pattern) =>
      matchesParts(pattern.replaceAll('{namespace}', namespace), name.toLowerCase(), /\./),
    );
  const refused = [
    ...dns.filter((name) => !isAllowed(name)),
    ...[ip, uri, email].flat(),
    ...(commonName && !dns.includes(commonName)
      ? ['a commonName that is not among its dnsNames']
      : []),
    ...(hasSubject ? ['a subject'] : []),
    ...(request.isCa ? ['a CA'] : isForTls ? [] : ['these usages']),
  ];
  // One that lists no purpose would be good for all.
  const narrowed = {
    ...asked,
    request: { ...request, extendedKeyUsages: allowed },
    isNarrowed: true,
  };
  if (refused.length === 0) return purposes.length > 0 ? asked : narrowed;
  return {
    reason: 'NotServed',
    message: `The ClusterIssuer ${rule.name} may not sign ${listOf(refused)}. It signs only the dnsNames and usages of its entry in certManager.clusterIssuers.`,
  };
}

/** The CA is read once, when its certificate's turn comes, and so after it has been made or replaced. */
export function clusterCaIssuer(
  { api, clock }: Run,
  at: NamespacedName,
  isRenewed: boolean,
): Issuer {
  const name = `the Secret ${at.namespace}/${at.name}`;
  const read = once(async () => ({
    ...readCa(await api.get(SECRETS, at), name, timeIn({ api, clock }).now),
    isRenewed,
  }));
  return caIssuer(name, read);
}

/**
 * As under cert-manager: a peer may have the certificate itself as its only CA, and Go then sends none
 * from another issuer. Only a server with a caBundle gets a CA of its own, which outlasts its renewals.
 */
export const SELF_SIGNED: Issuer = {
  name: 'its own key',
  deferred: false,
  files: [],
  state: () => Promise.resolve({ id: 'selfSigned', roots: [], signsItself: true }),
  async sign({ key, template }) {
    const { issueCa } = await import('../../../pki/issue.js');
    return [(await issueCa(template, key)).certificate];
  },
  permissions: () => [],
  hubPermissions: () => [],
  watches: () => [],
};

/** A ClusterIssuer that the configuration has switched on. */
export interface ClusterIssuerRule {
  readonly name: string;
  /** What a CA may sign through it. `*` is any text within one label, and `{namespace}` the Certificate's. */
  readonly dnsNames: readonly string[];
  readonly usages: readonly ('server auth' | 'client auth')[];
  /** Signs in its place, whatever the cluster's object says. */
  readonly issuer?: Issuer | undefined;
}

/** The key `certManager`, with every default applied. */
export interface CertManager extends SourceSettings {
  readonly clusterIssuers: readonly ClusterIssuerRule[];
  /** Where the Secret of a `ca` ClusterIssuer is. */
  readonly clusterResourceNamespace: string;
}
