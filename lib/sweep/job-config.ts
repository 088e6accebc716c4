import { isFoundName } from '../certificates/sources/names.js';
import type { SourceSettings } from '../certificates/sources/source.js';
import type { CertificateSpec } from '../certificates/spec.js';
import type { Config } from '../config/config.js';
import type { JobItem } from '../job/job.js';
import { UsageError } from '../util/errors.js';
import { type Labels, matchesSelector } from '../util/selector.js';
import { suggest } from '../util/words.js';

/** What is to be done in one cluster. A whole configuration stands for a cluster that has it all. */
export type JobConfig = Pick<
  Config,
  'certificates' | 'discovery' | 'certManager' | 'trustBundles' | 'csrApprovals' | 'live'
>;

function keeping(
  { certificates, discovery, certManager, trustBundles = [], csrApprovals = [], live }: JobConfig,
  applies: (item: JobItem, noun: string) => boolean,
): JobConfig {
  const ifApplies = <Item extends JobItem>(
    item: Item | undefined,
    name: string,
  ): Item | undefined => (item && applies({ ...item, name }, 'key') ? item : undefined);
  return {
    live,
    certificates: certificates.filter((each) => applies(each, 'certificate')),
    discovery: ifApplies(discovery, 'discovery'),
    certManager: ifApplies(certManager, 'certManager'),
    trustBundles: trustBundles.filter((each) => applies(each, 'trust bundle')),
    csrApprovals: csrApprovals.filter((each) => applies(each, 'approval rule')),
  };
}

export function searchesOf({ discovery, certManager }: JobConfig): SourceSettings[] {
  return [discovery, certManager].filter((each) => each !== undefined);
}

export function everyItem(config: JobConfig): JobItem[] {
  const { certificates, trustBundles = [], csrApprovals = [] } = config;
  return [...certificates, ...searchesOf(config), ...trustBundles, ...csrApprovals];
}

/** What is known of a certificate before a cluster is asked. */
export type NamedCertificate = Pick<CertificateSpec, 'name' | 'clusterSelector' | 'mode' | 'keys'>;

/** What answers to a certificate's name: its entry, or else whatever may find it. */
export function certificateNamed(config: JobConfig, name: string): NamedCertificate | undefined {
  const listed = config.certificates.find((each) => each.name === name);
  const [finder, another] = searchesOf(config);
  if (listed || !finder || !isFoundName(name)) return listed;
  const clusterSelector = another ? undefined : finder.clusterSelector;
  return { name, clusterSelector, mode: (another ?? finder).template.mode, keys: {} };
}

/** `others` are further names that would have done. */
export function unknownName(
  { certificates, discovery, certManager }: JobConfig,
  noun: string,
  name: string,
  others: readonly string[] = [],
): UsageError {
  const names = [...certificates.map((each) => each.name), ...others];
  const hints = [
    ...((discovery ?? certManager) && names.length === 0 ? [] : [suggest(name, names)]),
    ...(discovery ? ['one that discovery finds is named NAMESPACE/SERVICE'] : []),
    ...(certManager ? ['a Certificate is named NAMESPACE/NAME'] : []),
  ];
  return new UsageError(`no ${noun} is named "${name}"; ${hints.join('; ')}`);
}

export function requireCertificate(config: JobConfig, name: string): NamedCertificate {
  const certificate = certificateNamed(config, name);
  if (!certificate) throw unknownName(config, 'certificate', name);
  return certificate;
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
        `cannot tell whether "${cluster}" has the ${noun} "${name}", since sources with different labels could hold it; give its --labels, add its context to a kubeconfig, or give the sources "contexts"`,
      );
    }
    return matches.length > 0;
  });
}
