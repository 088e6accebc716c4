// For sources in which each context of a kubeconfig is a cluster.

import type { Credentials } from '../../kube/auth/credentials.js';
import type { Entry, Kubeconfig } from '../../kube/auth/kubeconfig.js';
import { globMatcher } from '../../util/glob.js';
import { type Gap, type Listing, orFailure } from '../cluster.js';
import type { KubeconfigSource } from '../settings.js';

/** The contexts that the source's globs choose. One whose credentials throw fails alone. */
export function listContexts(
  config: Kubeconfig,
  where: string,
  { contexts, labels }: Pick<KubeconfigSource, 'contexts' | 'labels'>,
  credentialsOf: (context: Entry, name: string) => Credentials,
): Listing[] {
  const wanted = globMatcher(contexts.length > 0 ? contexts : ['*']);
  return [...config.contexts]
    .filter(([name]) => wanted(name))
    .map(([name, context]) => ({
      name,
      source: where,
      labels,
      credentials: orFailure(() => credentialsOf(context, name)),
    }));
}

export function unmatchedGlobs(
  globs: readonly string[],
  where: string,
  listings: readonly Listing[],
): Gap[] {
  // A file that cannot be read may hold the match, and is reported already.
  if (listings.some((each) => each.unreadable)) return [];
  const names = listings.map(({ name }) => name);
  return globs
    .filter((glob) => !names.some(globMatcher([glob])))
    .map((glob) => ({
      name: glob,
      reason: 'NothingMatches',
      message: `No context in ${where} matches "${glob}". Correct it under "contexts", or remove it.`,
    }));
}

export function noContext(globs: readonly string[], where: string): string {
  const matching = globs.length > 0 ? ` that matches ${globs.join(' or ')}` : '';
  return `${where} has no kubeconfig context${matching}`;
}
