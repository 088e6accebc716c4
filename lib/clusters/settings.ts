import type { Allow } from '../kube/auth/demand.js';
import type { Labels } from '../util/selector.js';
import { DAY, type RenewBefore } from '../util/time.js';

export { type Allow, OWN_IDENTITY } from '../kube/auth/demand.js';

/** How the credentials of a source are renewed. */
export interface Renew {
  readonly renewBefore: RenewBefore;
  /** What is asked for. A cluster may grant less. */
  readonly duration: number;
  /** Whether to approve our own request for a client certificate. */
  readonly approve: boolean;
}

export const DEFAULT_RENEW: Renew = {
  renewBefore: { fraction: 0.33 },
  duration: 90 * DAY,
  approve: true,
};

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

/** A kubeconfig's `exec`, whose `args` and `env` may hold variables. */
export interface ExecConfig {
  readonly apiVersion: string;
  readonly command: string;
  readonly args?: readonly string[] | null;
  readonly env?: readonly { readonly name: string; readonly value: string }[] | null;
  readonly provideClusterInfo?: boolean;
  readonly installHint?: string;
}

interface ForServers {
  /** The access provider of a ClusterProfile whose address is used. */
  readonly name?: string;
  /** Globs for the addresses that may be sent this login. */
  readonly servers: readonly string[];
}

/** A login of our own for clusters that an inventory lists: a plugin, a user, or their contexts. */
export type Provider =
  | (ForServers & { readonly execConfig: ExecConfig })
  | (ForServers & { readonly kubeconfig: string; readonly user: string })
  | { readonly kubeconfig: string };

export interface ArgoCdSource extends UntrustedSource {
  readonly type: 'argocd';
  readonly namespace: string;
  readonly selector?: string;
  /** If set, no credential of Argo CD's is used. */
  readonly providers?: readonly Provider[];
}

export interface ClusterProfilesSource {
  readonly type: 'clusterProfiles';
  readonly namespace: string;
  readonly selector?: string;
  readonly providers: readonly Provider[];
  readonly labels: Labels;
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

export interface ExecSource extends UntrustedSource {
  readonly type: 'exec';
  /** A bare name, or an absolute path. */
  readonly command: string;
  readonly args: readonly string[];
  readonly timeout: number;
  /** How long its output is used before it is run again. */
  readonly interval: number;
  /** Globs. Empty: every context. */
  readonly contexts: readonly string[];
}

/** Where clusters and their credentials come from, told apart by `type`. */
export type ClusterSource =
  | KubeconfigSource
  | SecretsSource
  | ArgoCdSource
  | ClusterProfilesSource
  | ClusterApiSource
  | AwsSecretsManagerSource
  | ExecSource;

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
  /** False: no pod is contacted. */
  readonly live?: boolean | undefined;
  /** How many clusters are visited at once. */
  readonly concurrency: number;
  readonly requestTimeout: number;
}
