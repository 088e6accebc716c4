import type { FinderSettings } from '../../found/settings.js';
import type { Issuer } from '../../../issuers/issuer.js';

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
export interface CertManager extends FinderSettings {
  readonly clusterIssuers: readonly ClusterIssuerRule[];
  /** Where the Secret of a `ca` ClusterIssuer is. */
  readonly clusterResourceNamespace: string;
}
