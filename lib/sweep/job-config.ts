import type { Config } from '../config/config.js';
import type { JobItem } from '../job/job.js';
import { UsageError } from '../util/errors.js';
import { type Labels, matchesSelector } from '../util/selector.js';

/** What is to be done in one cluster. A whole configuration stands for a cluster that has it all. */
export type JobConfig = Pick<Config, 'certificates' | 'trustBundles' | 'csrApprovals'>;

function keeping(
  { certificates, trustBundles = [], csrApprovals = [] }: JobConfig,
  applies: (item: JobItem, noun: string) => boolean,
): JobConfig {
  return {
    certificates: certificates.filter((each) => applies(each, 'certificate')),
    trustBundles: trustBundles.filter((each) => applies(each, 'trust bundle')),
    csrApprovals: csrApprovals.filter((each) => applies(each, 'approval rule')),
  };
}

export function everyItem({
  certificates,
  trustBundles = [],
  csrApprovals = [],
}: JobConfig): JobItem[] {
  return [...certificates, ...trustBundles, ...csrApprovals];
}

/** The work of any of the clusters with these labels. */
export function jobConfigFor(all: JobConfig, ...clusters: readonly Labels[]): JobConfig {
  return keeping(all, ({ clusterSelector }) =>
    clusters.some((labels) => matchesSelector(clusterSelector, labels)),
  );
}

/**
 * The work of a cluster that has one of these sets of labels. Before its kubeconfig exists,
 * more than one source may be able to claim it, which matters only if they disagree.
 */
export function jobConfigIn(
  all: JobConfig,
  cluster: string,
  possibleLabels: readonly Labels[],
): JobConfig {
  if (possibleLabels.length === 0) {
    throw new UsageError(
      `no source under "clusters" has contexts that match "${cluster}"; check --cluster`,
    );
  }
  return keeping(all, ({ name, clusterSelector }, noun) => {
    const matches = possibleLabels.filter((labels) => matchesSelector(clusterSelector, labels));
    if (matches.length > 0 && matches.length < possibleLabels.length) {
      throw new UsageError(
        `cannot tell whether "${cluster}" has the ${noun} "${name}", since sources with different labels could hold it; add its context to a kubeconfig, or give the sources "contexts"`,
      );
    }
    return matches.length > 0;
  });
}
