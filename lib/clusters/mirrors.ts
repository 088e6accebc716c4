import type { Mirror } from '../kube/mirror.js';
import type { Cluster } from './cluster.js';

/** Of the clusters whose watches are all open. */
export const mirrors = new WeakMap<Cluster, Mirror>();
