// The part of the fleet that one run works on: --cluster, --selector and --shard.

import { createHash } from 'node:crypto';
import { sanitised } from '../kube/redact.js';
import { UsageError } from '../util/errors.js';
import { globMatcher } from '../util/glob.js';
import { type Labels, matchesSelector, type Selector } from '../util/selector.js';
import { listOf } from '../util/words.js';
import type { Cluster } from './cluster.js';
import type { ClusterSource } from './settings.js';

const SHOWN = 10;

/** The clusters that someone asked for. One must pass both parts, and a part left out passes all. */
export interface Selection {
  /** As `--cluster`: a name must match one of them. */
  readonly globs?: readonly string[] | undefined;
  /** As `--selector`. */
  readonly selector?: { readonly text: string; readonly requirements: Selector } | undefined;
}

/** A source that cannot be read always matches, since nothing is known of its clusters. */
export function matchingClusters(
  clusters: readonly Cluster[],
  { globs = [], selector }: Selection,
): Cluster[] {
  const isNamed = globMatcher(globs.length > 0 ? globs : ['*']);
  return clusters.filter(
    ({ name, labels, unreadable }) =>
      unreadable ?? (isNamed(name) && matchesSelector(selector?.requirements, labels)),
  );
}

/** As `matchingClusters`, but a glob or selector that is known to match nothing is a usage error. */
export function selectClusters(clusters: readonly Cluster[], selection: Selection): Cluster[] {
  const { globs = [], selector } = selection;
  const unmatched = globs.find(
    (glob) => matchingClusters(clusters, { globs: [glob] }).length === 0,
  );
  if (unmatched !== undefined) {
    const names = clusters.map(({ name }) => name);
    throw new UsageError(
      sanitised(`no cluster matches "${unmatched}"; there are: ${listOf(names, SHOWN)}`),
    );
  }
  const selected = matchingClusters(clusters, selection);
  if (selected.length > 0 || !selector) return selected;

  const labels = matchingClusters(clusters, { globs }).flatMap((cluster) =>
    Object.entries(cluster.labels).map(([key, value]) => `${key}=${value}`),
  );
  const which = globs.length > 0 ? 'cluster of --cluster' : 'cluster';
  const known =
    labels.length > 0
      ? `their labels are: ${listOf(labels.sort(), SHOWN)}`
      : 'none has a label, so give the sources "labels"';
  throw new UsageError(sanitised(`no ${which} matches the selector "${selector.text}"; ${known}`));
}

/** Whether a cluster that is not listed yet could come to be in this source. */
export function couldHold(source: ClusterSource, cluster: string, given: Labels): boolean {
  const agrees = Object.entries(source.labels).every(
    ([key, value]) => !Object.hasOwn(given, key) || given[key] === value,
  );
  const contexts = 'contexts' in source ? source.contexts : [];
  return agrees && (contexts.length === 0 || globMatcher(contexts)(cluster));
}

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
