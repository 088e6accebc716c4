import type { CertificateConfig } from '../config/config.js';
import { UsageError } from '../util/errors.js';
import { type Labels, matchesSelector } from '../util/selector.js';

/**
 * The certificates of a cluster that has one of these sets of labels. Before its kubeconfig
 * exists, more than one source may be able to claim it, which matters only if they disagree.
 */
export function certificatesIn(
  all: readonly CertificateConfig[],
  cluster: string,
  possibleLabels: readonly Labels[],
): CertificateConfig[] {
  if (possibleLabels.length === 0) {
    throw new UsageError(
      `no source under "clusters" has contexts that match "${cluster}"; check --cluster`,
    );
  }
  const chosen = all.filter(({ name, clusterSelector }) => {
    const matches = possibleLabels.filter((labels) => matchesSelector(clusterSelector, labels));
    if (matches.length > 0 && matches.length < possibleLabels.length) {
      throw new UsageError(
        `cannot tell whether "${cluster}" has the certificate "${name}", since sources with different labels could hold it; add its context to a kubeconfig, or give the sources "contexts"`,
      );
    }
    return matches.length > 0;
  });
  if (chosen.length > 0) return chosen;
  throw new UsageError(
    `"${cluster}" has no certificate; check its labels and each clusterSelector`,
  );
}
