// Which part of the configuration one run of `manifests` covers.

import { loadClusters } from '../../lib/clusters/fleet.js';
import { couldHold, selectClusters, type Selection } from '../../lib/clusters/selection.js';
import type { ClusterSource } from '../../lib/clusters/settings.js';
import type { Config } from '../../lib/config/config.js';
import type { Environment } from '../../lib/kube/auth/credentials.js';
import {
  everyItem,
  type JobConfig,
  jobConfigFor,
  jobConfigIn,
} from '../../lib/sweep/job-config.js';
import { UsageError } from '../../lib/util/errors.js';
import type { Labels } from '../../lib/util/selector.js';
import { suggest } from '../../lib/util/words.js';

interface Scope {
  readonly jobConfig: JobConfig;
  readonly sources: readonly ClusterSource[];
}

interface Asked {
  readonly selection: Selection;
  readonly cluster: string | undefined;
  readonly labels: Labels | undefined;
  readonly env: Environment;
  readonly note: (message: string) => void;
}

/** Where a cluster is or could come to be, and the labels that it has there. */
interface Place {
  readonly labels: Labels;
  readonly source?: ClusterSource | undefined;
}

export async function scopeOf(config: Config, asked: Asked): Promise<Scope> {
  const { selection, cluster, labels, note } = asked;
  if (selection.selector) return scopeOfAll(config, asked);
  const keys = selectorKeys(config);
  if (cluster === undefined) {
    if (keys.length > 0)
      note(
        'this covers every certificate and trust bundle; add --cluster NAME to apply clusterSelector',
      );
    return { jobConfig: config, sources: config.clusters ?? [] };
  }
  for (const key of Object.keys(labels ?? {}).filter((each) => !keys.includes(each)))
    note(`no clusterSelector looks at the label "${key}"; ${suggest(key, keys)}`);
  const places = await placesOf(config, cluster, asked);
  if (!places) return { jobConfig: config, sources: config.clusters ?? [] };
  const possibleLabels = places.map((place) => place.labels);
  return {
    jobConfig: jobConfigIn(config, cluster, possibleLabels),
    sources: places.flatMap(({ source }) => source ?? []),
  };
}

function selectorKeys(config: Config): string[] {
  const requirements = everyItem(config).flatMap(({ clusterSelector = [] }) => clusterSelector);
  return [...new Set(requirements.map(({ key }) => key))];
}

/** One set of roles that will do for each of the selected clusters. */
async function scopeOfAll(config: Config, { selection, env }: Asked): Promise<Scope> {
  const chosen = selectClusters(await loadClusters(config, env), selection);
  // The roles might lack what a cluster of that source needs.
  for (const { unreadable } of chosen) if (unreadable) throw unreadable;
  return {
    jobConfig: jobConfigFor(config, ...chosen.map(({ labels }) => labels)),
    sources: config.clusters?.filter((_, at) => chosen.some(({ origin }) => origin === at)) ?? [],
  };
}

/**
 * A cluster's credential is usually made from these very manifests, so no source may have it yet.
 * Undefined if its labels cannot be told.
 */
async function placesOf(
  config: Config,
  cluster: string,
  asked: Asked,
): Promise<Place[] | undefined> {
  const { clusters: sources } = config;
  const { labels: given, env, note } = asked;
  if (!sources) return [{ labels: given ?? {} }];
  const fleet = await loadClusters(config, env).catch((error: unknown) => {
    if (error instanceof UsageError) return [];
    throw error;
  });
  const known = fleet.find(({ name }) => name === cluster);
  if (known) {
    const source = sources.find((_, at) => at === known.origin);
    return [{ labels: { ...known.labels, ...given }, source }];
  }
  for (const { unreadable } of fleet) if (unreadable) note(unreadable.message);

  const possible = sources.filter((source) => couldHold(source, cluster, given ?? {}));
  if (given && possible.length === 0)
    throw new UsageError(`no source could hold "${cluster}" with these --labels; check both`);
  // A source that lists no contexts finds further labels, which nobody can guess.
  const unknown = selectorKeys(config).filter((key) =>
    possible.some((source) => !('contexts' in source) && !Object.hasOwn(source.labels, key)),
  );
  if (!given && unknown.length > 0) {
    const flag = `--labels ${unknown.map((key) => `${key}=VALUE`).join()}`;
    note(
      `no source has "${cluster}" yet, so this covers every certificate; to narrow it, give the labels that it will have, as in ${flag}`,
    );
    return undefined;
  }
  note(
    `no source has "${cluster}" yet; going by ${given ? '--labels and ' : ''}the sources' labels`,
  );
  return possible.map((source) => ({ labels: { ...given, ...source.labels }, source }));
}
