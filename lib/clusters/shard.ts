import { createHash } from 'node:crypto';
import { UsageError } from '../util/errors.js';
import type { Cluster } from './cluster.js';

const MAX_SHARDS = 1000;

/** One of `count` parts of the fleet. The first has the index 0. */
export interface Shard {
  readonly index: number;
  readonly count: number;
}

export function parseShard(text: string): Shard {
  const [index, count] = /^(\d+)\/(\d+)$/.exec(text)?.slice(1).map(Number) ?? [];
  if (index === undefined || count === undefined)
    throw new UsageError('Give INDEX/COUNT, such as 0/4 for the first of four');
  if (count < 1 || count > MAX_SHARDS)
    throw new UsageError(`COUNT must be from 1 to ${MAX_SHARDS}`);
  if (index >= count) throw new UsageError(`INDEX must be from 0 to ${count - 1}`);
  return { index, count };
}

export function formatShard({ index, count }: Shard): string {
  return `${index}/${count}`;
}

/**
 * A jump consistent hash: a further shard takes its share from the others, and nothing else moves.
 * Two releases run side by side in an upgrade, so a change here would leave clusters with no shard.
 */
export function shardOf(name: string, count: number): number {
  for (let index = 0; ;) {
    const draw = createHash('sha256').update(`${index}/${name}`).digest().readUInt32BE();
    const next = Math.floor(((index + 1) * 2 ** 32) / (draw + 1));
    if (next >= count) return index;
    index = next;
  }
}

/** A source that cannot be read is in every shard, since it may hold clusters of any. */
export function inShard(clusters: readonly Cluster[], shard?: Shard): readonly Cluster[] {
  if (!shard) return clusters;
  return clusters.filter(
    ({ name, unreadable }) => unreadable ?? shardOf(name, shard.count) === shard.index,
  );
}
