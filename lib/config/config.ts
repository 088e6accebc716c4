import type { ApprovalRule } from '../approvals/rule.js';
import type { TrustBundle } from '../bundles/spec.js';
import type { CertificateSpec, RenewBefore } from '../certificates/plan/spec.js';
import type { Labels, Selector } from '../util/selector.js';
import type { EventsConfig } from './events.js';
import type { ScheduleConfig } from './schedule.js';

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

/** What a credential that someone else can write may ask for. */
export interface Allow {
  /** Bare names, or absolute paths. */
  readonly commands: readonly string[];
  readonly env: readonly string[];
  /** Absolute globs. */
  readonly files: readonly string[];
  readonly insecureSkipTlsVerify: boolean;
  readonly eksRoles: readonly string[];
  readonly hub: boolean;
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

export type HubSource = SecretsSource | ArgoCdSource | ClusterApiSource;

/** Where clusters and their credentials come from, told apart by `type`. */
export type ClusterSource = KubeconfigSource | HubSource | AwsSecretsManagerSource;

export type HubConfig =
  | { readonly type: 'kubeconfig'; readonly path: string; readonly context?: string }
  | {
      readonly type: 'eks';
      readonly name: string;
      readonly region?: string;
      readonly roleArn?: string;
    };

export type CertificateConfig = CertificateSpec & {
  readonly clusterSelector?: Selector;
  /** `issuer.caBundle`, which is read as a trust bundle is but written nowhere. */
  readonly issuerBundle?: TrustBundle;
};

/** A checked configuration with every default applied. Times are in milliseconds. */
export interface Config extends ScheduleConfig, EventsConfig {
  /** Omitted: kubectl's current context alone, or the pod's own cluster. */
  readonly clusters?: readonly ClusterSource[];
  /** Omitted: kubectl's current context, or the pod's own cluster. */
  readonly hub?: HubConfig;
  readonly certificates: readonly CertificateConfig[];
  readonly trustBundles?: readonly TrustBundle[];
  readonly csrApprovals?: readonly ApprovalRule[];
  readonly rollout?: { readonly maxClusters: number };
  /** How many clusters are visited at once. */
  readonly concurrency: number;
  readonly requestTimeout: number;
}
