import type { Selector } from '../util/selector.js';

export type BundleSource =
  | { readonly type: 'file'; readonly path: string }
  | { readonly type: 'inline'; readonly pem: string }
  | { readonly type: 'publicRoots' }
  | {
      readonly type: 'object';
      readonly kind: 'ConfigMap' | 'Secret';
      readonly from: 'member' | 'hub';
      readonly namespace: string;
      readonly name: string;
      readonly key: string;
    }
  | {
      readonly type: 'certificate';
      readonly name: string;
      /** Gather its CAs from these clusters. Omitted: from the cluster that the bundle goes to. */
      readonly clusters?: Selector;
      readonly insecureAllowUnconstrained: boolean;
    };

export interface BundleTarget {
  readonly kind: 'ConfigMap' | 'Secret';
  readonly name: string;
  readonly key: string;
  /** Omitted: every namespace. */
  readonly namespaceSelector?: Selector;
  readonly pkcs12?: { readonly key: string; readonly password: string };
}

export interface TrustBundle {
  readonly name: string;
  /** The clusters that it goes to. */
  readonly clusterSelector?: Selector;
  readonly sources: readonly BundleSource[];
  readonly filterExpired: boolean;
  readonly target: BundleTarget;
}
