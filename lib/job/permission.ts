import { groupOf, type Resource } from '../kube/api.js';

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

function idOf({ verb, group, resource, namespace, name }: Right): string {
  return JSON.stringify([verb, group, resource, namespace, name]);
}

/** The ids of the rights that include this one: for every object, in every namespace, or both. */
function widerThan(right: Right): string[] {
  return [
    { ...right, name: undefined },
    { ...right, namespace: undefined },
    { ...right, name: undefined, namespace: undefined },
  ].map(idOf);
}

/** Tells whether one of these rights is a given one, or includes it. */
export function coveredBy(held: readonly Right[]): (wanted: Right) => boolean {
  const ids = new Set(held.map(idOf));
  return (wanted) => ids.has(idOf(wanted)) || widerThan(wanted).some((id) => ids.has(id));
}

export function withoutCovered(permissions: readonly Permission[]): Permission[] {
  const distinct = new Map(permissions.map((permission) => [idOf(permission), permission]));
  return [...distinct].flatMap(([own, permission]) =>
    widerThan(permission).some((other) => other !== own && distinct.has(other)) ? [] : permission,
  );
}

export type Subject =
  | { readonly kind: 'ServiceAccount'; readonly name: string; readonly namespace: string }
  | { readonly kind: 'User' | 'Group'; readonly name: string };
