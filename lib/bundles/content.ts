import type { CertificateSpec } from '../certificates/plan/spec.js';
import type { Result, Status } from '../job/result.js';
import type { KubeApi } from '../kube/api.js';
import type { Bundle } from '../pki/bundle.js';
import type { Labels, Selector } from '../util/selector.js';
import type { Clock } from '../util/time.js';
import type { TrustBundle } from './spec.js';

/** What a bundle should hold in one cluster, or why that cannot be told. */
export type Content =
  | {
      readonly usable: true;
      readonly certificates: Bundle;
      readonly pem: string;
      readonly pkcs12?: Buffer | undefined;
      /** The fingerprints of managed CAs that may not leave their cluster. */
      readonly withheld: ReadonlySet<string>;
      /** To be reported, though the rest is written. */
      readonly problem?: Status | undefined;
    }
  | { readonly usable: false; readonly problem: Status };

/** What lies beyond the cluster that a bundle goes to. Connections are closed by whoever lends them. */
export interface World {
  readonly clock: Clock;
  readonly certificates: readonly (CertificateSpec & { readonly clusterSelector?: Selector })[];
  /** The whole fleet. One that is `unreadable` stands for clusters whose labels are unknown. */
  readonly clusters: readonly {
    readonly name: string;
    readonly labels: Labels;
    readonly unreadable: boolean;
    use<T>(work: (api: KubeApi) => Promise<T>): Promise<T>;
  }[];
  useHub<T>(work: (api: KubeApi) => Promise<T>): Promise<T>;
}

export interface Sources {
  /**
   * What is the same for every cluster is read once. With `fresh`, everything is read after this
   * call began. Rejects only when `api` fails as a whole.
   */
  content(
    bundle: TrustBundle,
    destination: { readonly cluster: string; readonly api: KubeApi },
    options?: { readonly fresh: boolean },
  ): Promise<Content>;
}

/** How one bundle stands in one cluster after a run. */
export interface Sync {
  readonly result: Result;
  /** The content that every matching namespace is known to hold. */
  readonly delivered?: (Content & { readonly usable: true }) | undefined;
  /** The fingerprints of certificates that an existing object lacked until this run. */
  readonly added: ReadonlySet<string>;
}
