import { type NamespacedName, serviceHost } from '../kube/api.js';
import type { TargetKind } from '../servers/kinds.js';
import type { Certificate } from '../pki/certificate.js';
import type { Algorithm } from '../pki/key.js';
import type { Template } from '../pki/spec.js';
import type { Selector } from '../util/selector.js';
import type { RenewBefore } from '../util/time.js';
import type { Issuer } from '../issuers/issuer.js';

export interface TargetName {
  readonly kind: TargetKind;
  readonly name: string;
  /** One entry of a webhook configuration. */
  readonly webhook?: string;
}

export interface Workload extends NamespacedName {
  readonly kind: 'Deployment' | 'StatefulSet' | 'DaemonSet';
}

export interface Lifetime {
  readonly duration: number;
  readonly renewBefore: RenewBefore;
}

/** What an object in the cluster asks for, in place of what a renewal would keep. */
export interface Requested extends Pick<
  Template,
  'names' | 'keyType' | 'keyEncoding' | 'keyUsage' | 'extendedKeyUsages'
> {
  readonly subject: Buffer;
  readonly isCa: boolean;
  readonly keepsKey: boolean;
}

/** One certificate's settings with every default applied. Times are in milliseconds. */
export interface CertificateSpec extends Lifetime {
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
  readonly restart: readonly Workload[];
  /** Where to see what is served, in place of a port-forward to each pod. */
  readonly liveAddresses: readonly { readonly host: string; readonly port: number }[];
  readonly mode: 'manage' | 'monitor';
  /** Whatever else used to write this Secret has been switched off. */
  readonly takeOver: boolean;
  /** Its own webhooks may be opened for the writes that they block. */
  readonly breakDeadlock?: boolean | undefined;
  /**
   * True: no Secret is made ahead of the product, whose installer may bring its own. False: a missing
   * one always is, as an install hook needs. Omitted: only a first one is.
   */
  readonly awaitInstall?: boolean | undefined;
  /**
   * How it was found. A `shortcut` is enough to find it healthy, and for nothing else. A cert-manager
   * `object` has just the `targets` that it lists, even none. Omitted: the configuration lists it.
   */
  readonly found?: 'shortcut' | 'search' | 'annotation' | 'object';
  readonly request?: Requested | undefined;
  /** Another certificate is for one of its targets' hosts too, and may be the one that is served. */
  readonly hasTwin?: boolean;
}

export const RECORD_SUFFIX = '-certrotor';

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
