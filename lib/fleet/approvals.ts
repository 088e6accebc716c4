import { approveRequests } from '../csr/approve.js';
import type { ApprovalRule } from '../csr/rule.js';
import type { Result } from '../report/result.js';
import { matchesSelector } from '../util/selector.js';
import type { Cluster } from './cluster.js';
import type { SweepOptions } from './sweep.js';
import type { Visit } from './visit.js';

export function rulesFor(
  { labels }: Cluster,
  { config, focus, starting }: SweepOptions,
): ApprovalRule[] {
  if (starting ?? (focus && focus.kind !== 'request')) return [];
  return (config.csrApprovals ?? []).filter(({ clusterSelector }) =>
    matchesSelector(clusterSelector, labels),
  );
}

export async function approvalsJob(
  cluster: Cluster,
  options: SweepOptions,
  visit: Visit,
): Promise<Result[]> {
  const { clock, mode, focus } = options;
  const rules = rulesFor(cluster, options);
  if (rules.length === 0) return [];
  return visit(cluster, (api) =>
    approveRequests({ cluster: cluster.name, api, clock, mode, focus }, rules),
  );
}
