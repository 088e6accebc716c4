// What a process cannot do with one shard. The Helm chart refuses the same.

import type { Shard } from '../../lib/clusters/selection.js';
import type { Config } from '../../lib/config/config.js';
import { UsageError } from '../../lib/util/errors.js';

export function refuseShardedRollout({ rollout }: Config, shard: Shard | undefined): void {
  if (!shard || !(rollout?.maxClusters ?? rollout?.waves)) return;
  throw new UsageError(
    `--shard cannot be combined with "rollout" that has maxClusters or waves: ${shard.count} shards would each start rotations of their own, and a failure in one would not halt the others. Remove those keys, or run without --shard`,
  );
}

export function refuseUnscheduledShard({ schedule }: Config, shard: Shard | undefined): void {
  if (!shard || schedule !== undefined) return;
  throw new UsageError(
    '--shard cannot be combined with "schedule: off": an event reaches only one shard, and the others would never renew their certificates. Set a schedule',
  );
}
