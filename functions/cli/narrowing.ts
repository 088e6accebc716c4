// What NAME, --namespace and --state leave of the results, and what is said of the rest.

import { ALL, namespaceIn } from '../../lib/certificates/sources/names.js';
import type { CertificateSpec } from '../../lib/certificates/spec.js';
import type { Fleet } from '../../lib/clusters/fleet.js';
import { isFailure, type Result } from '../../lib/job/result.js';
import { idOf } from '../../lib/kube/api.js';
import { inStates } from '../../lib/report/summary.js';
import type { Destination } from '../../lib/servers/caller.js';
import { aliasesOf } from '../../lib/servers/calls.js';
import { FLEET } from '../../lib/sweep/coverage.js';
import { UsageError } from '../../lib/util/errors.js';
import { plural, sanitised, suggest } from '../../lib/util/words.js';
import type { CommonFlags, Host, Narrowing } from './command.js';

/** As with kubectl, `hook -n shop` is `shop/hook`. */
export function qualified(name: string, namespace: string | undefined): string {
  return namespace && !name.includes('/') ? `${namespace}/${name}` : name;
}

/** Tells the servers that were asked for. A listed certificate's name stands for its Services, and a webhook's for its own. */
export function serverMatcher(
  { name, namespace }: Narrowing,
  certificates: readonly CertificateSpec[],
): (destination: Destination) => boolean {
  const listed = certificates.find((each) => each.name === name)?.services.map(idOf);
  const ids = name === undefined ? undefined : (listed ?? [qualified(name, namespace)]);
  return (destination) =>
    (!ids ||
      ids.includes(destination.id) ||
      (!listed && aliasesOf(destination).includes(name ?? ''))) &&
    (namespace === undefined || namespaceIn(destination.id) === namespace);
}

/** What the flags keep a page from showing. Each completes "Not looked at: …". */
export function leftOut({ all, chosen }: Fleet, { name, namespace }: Narrowing): string[] {
  const others = all.length - chosen.length;
  return [
    ...(others > 0 ? [`${plural(others, 'cluster')} not selected`] : []),
    ...(name === undefined ? [] : [`all but ${name}`]),
    ...(namespace === undefined ? [] : [`all namespaces but ${namespace}`]),
  ];
}

/** A listed certificate is in those of its Secret and its Services. */
export function namespacesOf(result: Result, certificates: readonly CertificateSpec[]): string[] {
  const { kind, name, namespace = namespaceIn(name) } = result;
  if (kind !== 'Certificate' && kind !== 'Issuer') return [];
  const listed = certificates.find((each) => each.name === name);
  if (listed) return [listed.secret, ...listed.services].map((each) => each.namespace);
  return namespace === undefined ? [] : [namespace];
}

/** It tells of what could not be looked at, which may be in any namespace. */
export function isAboutAll({ kind, name }: Result): boolean {
  return kind === 'Cluster' || name === ALL;
}

/**
 * Throws a `UsageError` if nothing matched. Where a match may lie in another shard, or in what could
 * not be read, it is only a note. `known` are the names and namespaces that would have matched.
 */
export function requireMatch(
  results: readonly Result[],
  { name, namespace }: Narrowing,
  known: { readonly names: readonly string[]; readonly namespaces: readonly string[] },
  { shard, stderr }: Pick<CommonFlags, 'shard'> & Pick<Host, 'stderr'>,
): void {
  if ((name ?? namespace) === undefined || !results.every(isAboutAll)) return;
  const what = [
    name === undefined ? 'nothing is' : `no "${name}" is`,
    namespace === undefined ? 'found' : `in the namespace "${namespace}"`,
  ].join(' ');
  const isUnseen = (each: Result): boolean =>
    each.cluster !== FLEET && (isFailure(each) || each.state === 'Unknown');
  if (shard || results.some(isUnseen)) {
    stderr.write(
      `${sanitised(`note: ${what} in ${shard ? 'this shard' : 'what could be read'}`)}\n`,
    );
    return;
  }
  const hint =
    namespace !== undefined && !known.namespaces.includes(namespace)
      ? suggest(namespace, [...new Set(known.namespaces)].sort())
      : suggest(qualified(name ?? '', namespace), [...new Set(known.names)].sort());
  throw new UsageError(sanitised(`${what} in any selected cluster; ${hint}`));
}

export function noteHiddenFailures(
  results: readonly Result[],
  { states }: Narrowing,
  stderr: Host['stderr'],
): void {
  const failures = results.filter(isFailure);
  const hidden = failures.length - inStates(failures, states).length;
  if (hidden > 0)
    stderr.write(`note: --state hides ${plural(hidden, 'Broken or Unreachable result')}\n`);
}
