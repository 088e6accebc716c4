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

/** Ends in the one command that gives certrotor all its rights in this cluster. */
export function grantRemedy({ name, enrollment, origin, store }: Cluster): string {
  const cluster = shellQuote(name);
  if (enrollment) return `Bring its rights up to date:\n  certrotor enroll ${cluster}`;
  // A pod knows of no context for its own cluster.
  if (origin === undefined && !store) return `${GRANT_RIGHTS}.`;
  return [
    "Grant the rights, adding --user or --group if the credential is not a service account's:",
    `  certrotor manifests --cluster ${cluster} --context ${cluster} | kubectl --context ${cluster} apply -f -`,
  ].join('\n');
}
