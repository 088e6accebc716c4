// Reports, events and `--cluster` know a cluster by its name alone. Every name enters the fleet here.

import { basename, dirname } from 'node:path';
import { KubeError } from '../kube/errors.js';
import { sanitised } from '../kube/redact.js';
import { listOf } from '../util/words.js';
import type { Cluster, Listing } from './cluster.js';

type Named = Pick<Cluster, 'name' | 'store' | 'source'>;

/**
 * Contexts of one name in several files are named after their files. Clusters that still share a
 * name all fail, and no other does. `kept` are those of files that cannot be read just now, whose
 * namesakes must not be renamed meanwhile.
 */
export function withDistinctNames(
  listings: readonly Listing[],
  kept: readonly Named[] = [],
): Listing[] {
  const safe = listings.map((each) => ({
    ...each,
    name: sanitised(each.name) || sanitised(each.source),
  }));
  return failDuplicateNames(namedAfterFiles(safe, kept), kept);
}

function namedAfterFiles(listings: readonly Listing[], kept: readonly Named[]): Listing[] {
  // No stored entry may push one of these out of its name, and then be taken for it.
  const all = [...listings, ...kept].filter(({ store }) => store?.kind === 'file');
  const byFile = grouped(all, ({ store }) => (store?.kind === 'file' ? [store.path] : []));
  const byContext = grouped(all, ({ store }) => (store?.kind === 'file' ? [store.context] : []));
  const choices = new Map(
    [...byContext.values()].flatMap((same) =>
      same.length > 1 ? same.map((each) => [each, namesFromFile(each, byFile)] as const) : [],
    ),
  );
  const claims = grouped(all, (each) => choices.get(each) ?? [each.name]);
  return listings.map((each) => {
    const name = choices.get(each)?.find((choice) => claims.get(choice)?.length === 1);
    return name ? { ...each, name } : each;
  });
}

/** The shortest first. A file's own name is for a context that is alone in it. */
function namesFromFile({ store }: Named, byFile: ReadonlyMap<string, unknown[]>): string[] {
  if (store?.kind !== 'file') return [];
  const { path, context } = store;
  const stem = basename(path).replace(/(?<=.)\.(ya?ml|json|conf|(kube)?config)$/i, '');
  const folder = basename(dirname(path));
  const names =
    byFile.get(path)?.length === 1
      ? [stem, `${stem}/${context}`, `${folder}/${stem}`]
      : [`${stem}/${context}`];
  return [...names, `${path}/${context}`].map(sanitised);
}

/** Each keeps its own labels, so that it shows under the selectors that would have chosen it. */
function failDuplicateNames(listings: readonly Listing[], kept: readonly Named[]): Listing[] {
  // What cannot be read goes by its place, which two sources may well share. It keeps that name, as
  // its last good clusters keep theirs.
  const holders = grouped(
    [...listings.filter(({ unreadable }) => unreadable), ...kept],
    ({ name }) => [name],
  );
  const byName = grouped(listings, ({ name, unreadable }) => (unreadable ? [] : [name]));
  const failed = new Map<Listing, Listing>();
  for (const [name, same] of byName) {
    const all = [...(holders.get(name) ?? []), ...same];
    if (all.length === 1) continue;
    const places = listOf(all.map(({ source }) => source));
    const message = `${all.length} clusters are named "${name}", in ${places}. Rename one, or leave it out with "contexts" or "selector"`;
    const credentials = new KubeError('BadCredentials', sanitised(message));
    let number = 1;
    const numbered = (): string => {
      const next = `${name} (${++number})`;
      return byName.has(next) || holders.has(next) ? numbered() : next;
    };
    for (const each of same)
      failed.set(each, { ...each, name: each === all[0] ? name : numbered(), credentials });
  }
  return listings.map((each) => failed.get(each) ?? each);
}

function grouped<T>(items: readonly T[], keysOf: (item: T) => readonly string[]): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    for (const key of keysOf(item)) {
      const group = groups.get(key);
      if (group) group.push(item);
      else groups.set(key, [item]);
    }
  }
  return groups;
}
