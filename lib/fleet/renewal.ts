import type { Result } from '../report/result.js';
import type { Cluster } from './cluster.js';
import type { SweepOptions } from './sweep.js';
import type { Visit } from './visit.js';
export function isRenewed(_cluster: Cluster, _options: SweepOptions): boolean {
  return false;
}
export function renewalJob(
  _cluster: Cluster,
  _options: SweepOptions,
  _visit: Visit,
): Promise<Result[]> {
  return Promise.resolve([]);
}
