import type { Allow } from '../kube/auth/demand.js';
import type { Labels } from '../util/selector.js';
import type { RenewBefore } from '../util/time.js';

export { type Allow, OWN_IDENTITY } from '../kube/auth/demand.js';

/** How the credentials of a source are renewed. */
export interface Renew {
  readonly renewBefore: RenewBefore;
  /** What is asked for. A cluster may grant less. */
  readonly duration: number;
  /** Whether to approve our own request for a client certificate. */
  readonly approve: boolean;
}

export interface KubeconfigSource {
  readonly type: 'kubeconfig';
  /** A file or a folder. Absolute. */
  readonly path: string;
  /** Globs. Empty: every context. */
  readonly contexts: readonly string[];
  readonly renew?: Renew;
  readonly labels: Labels;
}

export interface UntrustedSource {
  readonly labels: Labels;
  readonly allow: Allow;
}

export interface SecretsSource extends UntrustedSource {
  readonly type: 'secrets';
  readonly namespace: string;
  readonly selector: string;
  readonly key?: string;
  readonly renew?: Renew;
}

export interface ArgoCdSource extends UntrustedSource {
  readonly type: 'argocd';
  readonly namespace: string;
  readonly selector?: string;
}

export interface ClusterApiSource extends UntrustedSource {
  readonly type: 'clusterApi';
  readonly namespace: string;
}

export interface AwsSecretsManagerSource extends UntrustedSource {
  readonly type: 'awsSecretsManager';
  readonly prefix: string;
  readonly region?: string;
  readonly renew?: Renew;
}

/** Where clusters and their credentials come from, told apart by `type`. */
export type ClusterSource =
  KubeconfigSource | SecretsSource | ArgoCdSource | ClusterApiSource | AwsSecretsManagerSource;

export type HubConfig =
  | { readonly type: 'kubeconfig'; readonly path: string; readonly context?: string }
  | {
      readonly type: 'eks';
      readonly name: string;
      readonly region?: string;
      readonly roleArn?: string;
    };

/** What the configuration says of the fleet. Times are in milliseconds. */
export interface FleetSettings {
  /** Omitted: kubectl's current context alone, or the pod's own cluster. */
  readonly clusters?: readonly ClusterSource[];
  /** Omitted: kubectl's current context, or the pod's own cluster. */
  readonly hub?: HubConfig;
  /** How many clusters are visited at once. */
  readonly concurrency: number;
  readonly requestTimeout: number;
}
