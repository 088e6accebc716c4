// The `clusters` and `hub` of the printed file, which lead back to the clusters that were read.

import { isAbsolute, relative } from 'node:path';
import type { Cluster } from '../../clusters/cluster.js';
import type { ClusterSource, KubeconfigSource, Renew } from '../../clusters/settings.js';
import { formatDuration } from '../../util/time.js';
import { groupBy } from '../../util/values.js';
import type { Config } from '../../config/config.js';
import type { Member } from './merge.js';

/** A longer name of a context is written as a glob. */
const LONGEST = 500;
/** Each source that names a folder reads all of it, so a small group names its files instead. */
const MOST_READINGS = 10;

type Listed = Pick<Cluster, 'name' | 'origin' | 'store' | 'unreadable'>;

export type Origin = Pick<Config, 'clusters' | 'hub'>;

/** `listed` are all the clusters of `origin`, read or not. Paths are given from `folder`. */
export function sourcesFor(
  origin: Origin,
  members: readonly Member[],
  folder: string,
  listed: readonly Listed[] = [],
): object {
  if (!origin.clusters) return {};
  const shown = (path: string): string => {
    const inside = relative(folder, path);
    return inside.startsWith('..') || isAbsolute(inside) ? path : `./${inside}`;
  };
  const origins = new Map(listed.map(({ name, origin }) => [name, origin]));
  const groups = groupBy(members, ({ name, labels }) =>
    JSON.stringify([origins.get(name), labels]),
  );
  const kubeconfigs = groups.flatMap((group) => {
    const { name, labels } = group[0];
    const at = origins.get(name);
    const siblings = listed.filter((each) => each.origin === at && !each.unreadable);
    const source = at === undefined ? undefined : origin.clusters?.[at];
    return placesOf(group, source, siblings).map(({ path, contexts }) => ({
      kubeconfig: shown(path),
      contexts: contexts.length > 0 ? contexts : undefined,
      labels: some(labels),
    }));
  });
  const { hub } = origin;
  return {
    clusters: [...kubeconfigs, ...origin.clusters.flatMap(asWritten)],
    hub:
      hub?.type === 'eks'
        ? { eks: { name: hub.name, region: hub.region, roleArn: hub.roleArn } }
        : hub && { kubeconfig: shown(hub.path), context: hub.context },
  };
}

/**
 * Where a source's clusters with the same labels are. That is the source itself if they are all of it.
 * Otherwise their contexts are named, so that a cluster that nobody looked at gets no certificate.
 */
function placesOf(
  group: readonly Member[],
  source: ClusterSource | undefined,
  siblings: readonly Listed[],
): Pick<KubeconfigSource, 'path' | 'contexts'>[] {
  const whole = source?.type === 'kubeconfig' ? source : undefined;
  const names = new Set(group.map(({ name }) => name));
  const others = siblings.filter(({ name }) => !names.has(name));
  if (whole && others.length === 0) return [whole];

  const files = group.flatMap(({ file }) => file ?? []);
  const taken = new Set(others.map(({ store }) => store?.kind === 'file' && store.context));
  const isLarge = files.length > Math.max(1, siblings.length / MOST_READINGS);
  const pathOf = ({ path, context }: (typeof files)[number]): string =>
    whole && isLarge && !taken.has(context) ? whole.path : path;
  return groupBy(files, pathOf).map((same) => ({
    path: pathOf(same[0]),
    contexts: [...new Set(same.map(({ context }) => context))].map((context) =>
      context.length > LONGEST ? `${context.slice(0, LONGEST)}*` : context,
    ),
  }));
}

function asWritten(source: ClusterSource): object[] {
  if (source.type === 'kubeconfig') return [];
  const absent = { allow: {}, renew: undefined, contexts: [] };
  const { type, labels, allow, renew, contexts, ...place } = { ...absent, ...source };
  const times = source.type === 'exec' && {
    timeout: formatDuration(source.timeout),
    interval: formatDuration(source.interval),
  };
  const allowed = Object.entries(allow).filter(
    ([, value]) => value === true || (Array.isArray(value) && value.length > 0),
  );
  return [
    {
      [type]: { ...place, ...times },
      contexts: some(contexts),
      labels: some(labels),
      allow: some(Object.fromEntries(allowed)),
      renew: renew && renewAsWritten(renew),
    },
  ];
}

function renewAsWritten({ renewBefore: before, duration, approve }: Renew): object {
  const renewBefore =
    'fraction' in before
      ? `${Number((before.fraction * 100).toPrecision(12))}%`
      : formatDuration(before.milliseconds);
  return { renewBefore, duration: formatDuration(duration), approve };
}

function some(fields: object): object | undefined {
  return Object.keys(fields).length > 0 ? fields : undefined;
}
