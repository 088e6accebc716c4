import { loadFleet } from '../../lib/clusters/fleet.js';
import { isFailure } from '../../lib/job/result.js';
import { formatClustersJson, formatClustersTable } from '../../lib/report/clusters.js';
import { painterFor } from '../../lib/report/terminal.js';
import { probeClusters } from '../../lib/inspect/access.js';
import { findScope } from '../find-config.js';
import type { CommonFlags, ExitStatus, Host } from './command.js';

export async function reportClusters(
  flags: CommonFlags & { readonly watch: boolean },
  host: Host,
): Promise<ExitStatus> {
  const { stdout, clock, signal } = host;
  const { config, env, selection } = await findScope(host.env, flags, { mayLackWork: true });
  const fleet = await loadFleet(config, { env, clock }, selection, flags.shard);
  const results = await probeClusters(fleet, { watch: flags.watch, signal });
  stdout.write(
    flags.output === 'json'
      ? formatClustersJson(results)
      : formatClustersTable(results, { now: clock.now(), paint: painterFor(stdout, env) }),
  );
  return results.some(isFailure) ? 'failed' : 'fine';
}
