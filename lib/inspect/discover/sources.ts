// The `clusters` and `hub` of the printed file, which lead back to the clusters that were read.

import { isAbsolute, relative } from 'node:path';
import type { ClusterSource, Renew } from '../../clusters/settings.js';
import { formatDuration } from '../../util/time.js';
import type { Config } from '../../config/config.js';
import type { Member } from './merge.js';

/** A longer name of a context is written as a glob. */
const LONGEST = 500;

export type Origin = Pick<Config, 'clusters' | 'hub'>;

export function sourcesFor(origin: Origin, members: readonly Member[], folder: string): object {
  if (!origin.clusters) return {};
  const shown = (path: string): string => {
    const inside = relative(folder, path);
    return inside.startsWith('..') || isAbsolute(inside) ? path : `./${inside}`;
  };
  // Contexts are named one by one: a cluster that nobody looked at gets no certificate.
  const byFile = new Map<string, { kubeconfig: string; contexts: string[]; labels?: object }>();
  for (const { file, labels } of members) {
    if (!file) continue;
    const id = JSON.stringify([file.path, labels]);
    const source = byFile.get(id) ?? {
      kubeconfig: shown(file.path),
      contexts: [],
      labels: some(labels),
    };
    const { context } = file;
    source.contexts.push(context.length > LONGEST ? `${context.slice(0, LONGEST)}*` : context);
    byFile.set(id, source);
  }
  const { hub } = origin;
  return {
    clusters: [...byFile.values(), ...origin.clusters.flatMap(asWritten)],
    hub:
      hub?.type === 'eks'
        ? { eks: { name: hub.name, region: hub.region, roleArn: hub.roleArn } }
        : hub && { kubeconfig: shown(hub.path), context: hub.context },
  };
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
