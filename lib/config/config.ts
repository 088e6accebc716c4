import type { Policy } from '../rotation/policy.js';
import type { Labels, Selector } from '../util/selector.js';
import type { EventsConfig } from './events.js';
import type { ScheduleConfig } from './schedule.js';

export interface KubeconfigSource {
  readonly type: 'kubeconfig';
  /** A file or a folder. Absolute. */
  readonly path: string;
  /** Globs. Empty: every context. */
  readonly contexts: readonly string[];
  readonly labels: Labels;
}

/** Where clusters and their credentials come from, told apart by `type`. */
export type ClusterSource = KubeconfigSource;

export type CertificateConfig = Policy & { readonly clusterSelector?: Selector };

/** A checked configuration with every default applied. Times are in milliseconds. */
export interface Config extends ScheduleConfig, EventsConfig {
  /** Omitted: kubectl's current context alone, or the pod's own cluster. */
  readonly clusters?: readonly ClusterSource[];
  readonly certificates: readonly CertificateConfig[];
  readonly rollout?: { readonly maxClusters: number };
  /** How many clusters are visited at once. */
  readonly concurrency: number;
  readonly requestTimeout: number;
}
