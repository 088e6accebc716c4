import { type NamespacedName, serviceHost } from '../kube/api.js';
import type { Certificate } from '../pki/certificate.js';
import type { Algorithm } from '../pki/key.js';
import type { Template } from '../pki/spec.js';
import type { Caller } from '../servers/caller.js';
import { type CallerKind, KINDS } from '../servers/kinds.js';
import type { Address } from '../servers/probe.js';
import type { WorkloadName } from '../servers/workloads.js';
import type { Selector } from '../util/selector.js';
import type { RenewBefore } from '../util/time.js';
import { brief } from '../util/words.js';
import type { Issuer } from './issuer.js';

export interface TargetName {
  readonly kind: CallerKind;
  readonly name: string;
  /** One entry of a webhook configuration. */
  readonly webhook?: string;
}

export interface Lifetime {
  readonly duration: number;
  readonly renewBefore: RenewBefore;
}

/** What an object in the cluster asks for, in place of what a renewal would keep. */
export interface ExactLeaf extends Pick<
  Template,
  'names' | 'keyType' | 'keyEncoding' | 'keyUsage' | 'extendedKeyUsages'
> {
  readonly subject: Buffer;
  readonly isCa: boolean;
  readonly keepsKey: boolean;
}

/** What a source decides for its certificates. The planner goes by this, and knows of no source. */
export interface Behaviour {
  /**
   * When a missing Secret is made. One that is there too early is in the way of an installer that
   * brings its own. `whenInstalled`: once its Service exists, and not again after it was removed
   * until something calls that Service.
   */
  readonly createSecret: 'always' | 'withService' | 'whenInstalled';
  /** Which existing Secret may be written: the server's, one that is the Services' alone, or any for TLS. */
  readonly takes: 'serving' | 'own' | 'any';
  /** Anything but a server's certificate need have no callers, and no names. */
  readonly purpose: 'server' | 'any' | 'ca';
  /** Omitted: each leaf is like the one before it. */
  readonly exactLeaf?: ExactLeaf | undefined;
  /** `observed` names and targets are of the cluster's choosing, and are trusted less. */
  readonly names: 'configured' | 'observed';
  /** `exact`: its callers are just the `targets`, even none, whatever they dial. */
  readonly targetMatch: 'service' | 'exact';
  /** Whether a caBundle that asks for injection is left to the source that injects. */
  readonly leavesInjected?: ((caller: Caller) => boolean) | undefined;
  /** A CA in a caBundle that is not its own. `keep`: the server may present more than is known. */
  readonly unknownCas: 'remove' | 'keep';
  /** `untilExpiry`: its callers may reach other leaves of its CAs, whose end is not known. */
  readonly earlierCas: 'untilLastLeaf' | 'untilExpiry';
  /** Of a CA, the certificates below it that have callers. Their marks tell of its retired keys too. */
  readonly dependents?: readonly {
    readonly secret: NamespacedName;
    readonly callers: readonly Caller[];
  }[];
  /** Where settings are not what mends it: how a leaf gains these hosts, and a caller its CAs. */
  readonly advice?: { readonly addNames: (hosts: string) => string; readonly addTrust: string };
}

/** One certificate's settings with every default applied. Times are in milliseconds. */
export interface CertificateSpec extends Lifetime, Behaviour {
  readonly name: string;
  readonly clusterSelector?: Selector | undefined;
  readonly secret: NamespacedName;
  readonly services: readonly NamespacedName[];
  /** In lower case. */
  readonly dnsNames: readonly string[];
  readonly ipAddresses: readonly string[];
  /** Empty: everything that points at one of the services. */
  readonly targets: readonly TargetName[];
  readonly keys: { readonly cert?: string; readonly key?: string; readonly ca?: string };
  readonly algorithm?: Algorithm;
  /** Every leaf allows server authentication, listed or not. */
  readonly usages?: readonly ('server auth' | 'client auth')[];
  /** Omitted: a CA of its own. */
  readonly issuer?: Issuer;
  readonly ca: Lifetime & { readonly maxOverlap?: number; readonly nameConstraints?: boolean };
  readonly propagationDelay: number;
  /** In the Secret's namespace. These are restarted for each new leaf, and any other if it lags. */
  readonly restart: readonly WorkloadName[];
  readonly neverRestarts?: boolean | undefined;
  /** With `restart`, all that the right to restart is asked for. Neither: the whole namespace. */
  readonly workloads?: readonly WorkloadName[] | undefined;
  /** Where to see what is served, in place of a port-forward to each pod. */
  readonly liveAddresses: readonly Address[];
  readonly mode: 'manage' | 'monitor';
  /** Whatever else used to write this Secret has been switched off. */
  readonly takeOver: boolean;
  /** Its own webhooks may be opened for the writes that they block. */
  readonly breakDeadlock?: boolean | undefined;
}

/** The names without which a leaf is not valid. */
export function requiredNames(spec: CertificateSpec): string[] {
  return [...spec.services.map(serviceHost), ...spec.dnsNames, ...spec.ipAddresses];
}

/** By name. A wildcard covers a Service too, but is not its own. */
export function isIssuedTo({ names }: Certificate, service: NamespacedName): boolean {
  return names.dns.some((name) => name.toLowerCase() === serviceHost(service));
}

/** The DNS names that every new leaf gets. */
export function usualDnsNames(spec: CertificateSpec): string[] {
  const services = spec.services.flatMap(({ name, namespace }) => [
    `${name}.${namespace}.svc`,
    `${name}.${namespace}.svc.cluster.local`,
    `${name}.${namespace}`,
    name,
  ]);
  return [...services, ...spec.dnsNames];
}

export const AS_LISTED = {
  createSecret: 'whenInstalled',
  takes: 'serving',
  purpose: 'server',
  names: 'configured',
  targetMatch: 'service',
  unknownCas: 'remove',
  earlierCas: 'untilLastLeaf',
} as const satisfies Behaviour;

/** By reference, or by a URL with one of its names in the cluster. */
export function callsService(host: string, { services, names }: CertificateSpec): boolean {
  // Whoever has the namespace `com` could otherwise get their CA trusted for `example.com`.
  const suffixes = ['.svc', '.svc.cluster.local', ...(names === 'configured' ? [''] : [])];
  return services.some(({ namespace, name }) =>
    suffixes.some((suffix) => host === `${name}.${namespace}${suffix}`),
  );
}

export function isNamedBy({ kind, name, webhook }: TargetName, caller: Caller): boolean {
  const { source } = caller;
  return (
    kind === source.kind && name === source.name && (webhook ?? caller.webhook) === caller.webhook
  );
}

/** Whether it is to keep that caBundle. An entry that names another Service is never meant, however it was listed. */
export function keeps(spec: CertificateSpec, caller: Caller): boolean {
  const { targets, targetMatch, leavesInjected } = spec;
  const { source, service, host } = caller;
  const isListed = targets.some((target) => isNamedBy(target, caller));
  if (targetMatch === 'exact') return isListed;
  if (leavesInjected && injectionOf(source.metadata.annotations) && leavesInjected(caller))
    return false;
  if (targets.length === 0) return !KINDS[source.kind].definedBy && callsService(host, spec);
  return isListed && (!service || callsService(host, spec));
}
/** Where cert-manager's annotations ask for an object's caBundles to come from. */
export interface Injection {
  readonly from: 'certificate' | 'secret' | 'apiserver';
  /** As it was written. */
  readonly source: string;
}

export function injectionOf(
  annotations: Readonly<Record<string, string>> = {},
): Injection | undefined {
  // Charts write these where the injection is switched off.
  const isGiven = (value: string | undefined): value is string =>
    !/^(none|false|)$/i.test(value ?? '');
  const certificate = annotations['cert-manager.io/inject-ca-from'];
  if (isGiven(certificate)) return { from: 'certificate', source: brief(certificate) };
  const secret = annotations['cert-manager.io/inject-ca-from-secret'];
  if (isGiven(secret)) return { from: 'secret', source: brief(secret) };
  const ofServer = annotations['cert-manager.io/inject-apiserver-ca'] === 'true';
  return ofServer ? { from: 'apiserver', source: '' } : undefined;
}
