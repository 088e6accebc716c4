import type { Config } from '../config/config.js';
import type { Environment } from '../kube/credentials.js';
import { printable } from '../kube/redact.js';
import { UsageError } from '../util/errors.js';
import { type Cluster, type Listing, toClusters } from './cluster.js';
import { listCurrentContext } from './current-context.js';
import { globMatcher } from './glob.js';
import { listKubeconfigSource } from './kubeconfig-source.js';

const NAMES_SHOWN = 10;

/** The fleet, in the order of its sources. It contacts no cluster and runs no plugin. */
export async function loadClusters(
  config: Pick<Config, 'clusters'>,
  env: Environment,
  before: readonly Cluster[] = [],
): Promise<Cluster[]> {
  const listings = config.clusters
    ? (await Promise.all(config.clusters.map(listKubeconfigSource))).flat()
    : [await listCurrentContext(env)];

  const byName = new Map<string, Listing>();
  for (const listing of listings) {
    const other = byName.get(listing.name);
    // A file that cannot be read goes by its path, and two sources may well share one file.
    if (other && listing.name !== listing.source) {
      throw new UsageError(
        `two clusters are named "${printable(listing.name)}", one in ${other.source} and one in ${listing.source}: rename a context, or leave one out with "contexts"`,
      );
    }
    byName.set(listing.name, listing);
  }
  return toClusters([...byName.values()], env, before);
}

/** The clusters that match any of the globs, or all of them when there is no glob. */
export function selectClusters(clusters: readonly Cluster[], globs: readonly string[]): Cluster[] {
  if (globs.length === 0) return [...clusters];
  const names = clusters.map(({ name }) => name);
  const unmatched = globs.find((glob) => !names.some(globMatcher([glob])));
  if (unmatched !== undefined) {
    const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : '';
    const known = names.slice(0, NAMES_SHOWN).join(', ') + more;
    throw new UsageError(printable(`no cluster matches "${unmatched}"; there are: ${known}`));
  }
  const matches = globMatcher(globs);
  return clusters.filter(({ name }) => matches(name));
}
