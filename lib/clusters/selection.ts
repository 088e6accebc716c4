import { sanitised } from '../kube/redact.js';
import { UsageError } from '../util/errors.js';
import { globMatcher } from '../util/glob.js';
import { matchesSelector, type Selector } from '../util/selector.js';
import { listOf } from '../util/words.js';
import type { Cluster } from './cluster.js';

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
