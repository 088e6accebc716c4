import type { Cluster } from '../clusters/cluster.js';
import type { Visit } from '../clusters/session.js';
import type { Result } from '../job/result.js';
import type { SweepOptions } from '../sweep/sweep.js';
import { matchesSelector } from '../util/selector.js';
import { approveRequests } from './approve.js';
import type { ApprovalRule } from './rule.js';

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
