import type { Cluster } from '../clusters/cluster.js';
import { groupOf, type Resource } from '../kube/api.js';
import { shellQuote } from '../util/words.js';

export type Verb = 'get' | 'list' | 'watch' | 'create' | 'update' | 'patch' | 'delete' | 'approve';

/** One verb on one resource: what a single access review can ask about. */
export interface Permission {
  readonly verb: Verb;
  /** Empty for the core group. */
  readonly group: string;
  readonly resource: string;
  /** Omitted: cluster-wide. */
  readonly namespace?: string;
  /** Omitted: every object. */
  readonly name?: string;
}

export type Type = Pick<Resource<unknown>, 'apiVersion' | 'plural'>;

export function allow(
  verbs: readonly Verb[],
  { apiVersion, plural }: Type,
  scope: Pick<Permission, 'namespace' | 'name'> = {},
): Permission[] {
  const group = groupOf({ apiVersion });
  return verbs.map((verb) => ({ verb, group, resource: plural, ...scope }));
}

/** As a role has it, which anyone may have edited. */
export type Right = Omit<Permission, 'verb'> & { readonly verb: string };

export function covers(held: readonly Right[], wanted: Right): boolean {
  return held.some(
    ({ verb, group, resource, namespace = wanted.namespace, name = wanted.name }) =>
      verb === wanted.verb &&
      group === wanted.group &&
      resource === wanted.resource &&
      namespace === wanted.namespace &&
      name === wanted.name,
  );
}

export function withoutCovered(permissions: readonly Permission[]): Permission[] {
  const id = ({ verb, group, resource, namespace, name }: Permission): string =>
    JSON.stringify([verb, group, resource, namespace, name]);
  const distinct = new Map(permissions.map((permission) => [id(permission), permission]));
  return [...distinct].flatMap(([own, permission]) => {
    const wider = [
      { ...permission, name: undefined },
      { ...permission, namespace: undefined },
      { ...permission, name: undefined, namespace: undefined },
    ].map(id);
    return wider.some((other) => other !== own && distinct.has(other)) ? [] : permission;
  });
}

export type Subject =
  | { readonly kind: 'ServiceAccount'; readonly name: string; readonly namespace: string }
  | { readonly kind: 'User' | 'Group'; readonly name: string };

/** The remedy for a missing right, where the cluster is not known. */
export const GRANT_RIGHTS = 'Run certrotor enroll, or apply the output of certrotor manifests';

/**
 * Ends in the one command that gives certrotor all its rights in this cluster. It binds whoever the
 * credential is, where `manifests` without the right flags would unbind them.
 */
export function grantRemedy({ name, origin }: Cluster): string {
  // The current context and a pod's own cluster are in no source.
  if (origin === undefined) return `${GRANT_RIGHTS}.`;
  return `With an administrator's context for it, run:\n  certrotor enroll ${shellQuote(name)}`;
}
