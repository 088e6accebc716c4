// Work that is left out has no result of its own, and so would look like success. These results
// stand in for it.

import type { Cluster, Gap } from '../clusters/cluster.js';
import type { Fleet } from '../clusters/fleet.js';
import type { FleetSettings } from '../clusters/settings.js';
import { focusOf, type Operation } from '../job/operation.js';
import { merged, type Result } from '../job/result.js';
import { sanitised } from '../kube/redact.js';
import { matchesSelector, type Selector } from '../util/selector.js';
import { listOf } from '../util/words.js';
import type { JobConfig } from './job-config.js';

/** In place of a cluster's name, for a result that is about none of them. */
export const FLEET = '(fleet)';

const LABELS_SHOWN = 10;

/** A part of the configuration that applies only to the clusters that it selects. */
export interface Selecting {
  /** Its place in the configuration, such as `certificates/shop`. */
  readonly name: string;
  readonly selector: Selector;
}

export function selectorsOf(config: JobConfig): Selecting[] {
  return partsOf(config).filter(({ selector }) => selector.length > 0);
}

/** As `selectorsOf`, with the parts that apply to every cluster. */
export function partsOf(config: JobConfig): Selecting[] {
  const { certificates, discovery, certManager, trustBundles = [], csrApprovals = [] } = config;
  const at = (name: string, selector: Selector = []): Selecting[] => [{ name, selector }];
  return [
    ...certificates.flatMap((each) => at(`certificates/${each.name}`, each.clusterSelector)),
    ...(discovery ? at('discovery', discovery.clusterSelector) : []),
    ...(certManager ? at('certManager', certManager.clusterSelector) : []),
    ...csrApprovals.flatMap((each) => at(`csrApprovals/${each.name}`, each.clusterSelector)),
    ...trustBundles.flatMap(({ name, clusterSelector, sources }) => [
      ...at(`trustBundles/${name}`, clusterSelector),
      ...sources.flatMap((source, index) =>
        source.type === 'certificate'
          ? at(`trustBundles/${name}/sources/${index}`, source.clusters)
          : [],
      ),
    ]),
  ];
}

/**
 * What the sources passed over, and each `clusterSelector` that matches nothing. It goes by the
 * whole fleet, whichever clusters are chosen. An operation on one thing is told none of it.
 */
export function coverageGaps(
  { config, all, gaps }: Fleet<FleetSettings & JobConfig>,
  operation: Operation = { kind: 'status' },
): Result[] {
  if (focusOf(operation)) return [];
  const unmatched = selectorsOf(config).flatMap((each) => unmatchedSelector(each, all) ?? []);
  return merged([...gaps, ...unmatched].map((gap) => unknownResult(FLEET, gap)));
}

/** For the page: the webhooks that no result is about. */
export function unlistedWebhooks({ discovery }: JobConfig): string[] {
  const isWhole =
    discovery &&
    [discovery.clusterSelector, discovery.namespaceSelector, discovery.exclude].every(
      (each) => !each?.length,
    );
  return [
    isWhole ? 'any Service marked certrotor/ignore' : 'webhooks that the configuration leaves out',
  ];
}

export function unknownResult(cluster: string, { name, reason, message }: Gap): Result {
  const about = { cluster, kind: 'Cluster', name: sanitised(name) } as const;
  return { ...about, state: 'Unknown', reason, message: sanitised(message), actions: [] };
}

function unmatchedSelector(
  { name, selector }: Selecting,
  all: readonly Cluster[],
): Gap | undefined {
  // A source that cannot be read may hold the match, and is reported already.
  if (all.some(({ labels, unreadable }) => unreadable ?? matchesSelector(selector, labels)))
    return undefined;
  return {
    name,
    reason: 'NothingMatches',
    message: `The clusterSelector of ${name} matches no cluster of the fleet. ${labelsHint(selector, all)} Correct the selector, or label the clusters.`,
  };
}

/** The values under the selector's own keys show a slip in a value. Failing those, all labels do. */
function labelsHint(selector: Selector, all: readonly Cluster[]): string {
  const labels = all.flatMap((cluster) => Object.entries(cluster.labels));
  if (labels.length === 0) return 'No cluster has a label.';
  const relevant = labels.filter(([key]) => selector.some((each) => each.key === key));
  const shown = (relevant.length > 0 ? relevant : labels).map((label) => label.join('='));
  return `The clusters have ${listOf(shown.sort(), LABELS_SHOWN)}.`;
}
