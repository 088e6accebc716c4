// How the certificates that the configuration does not list are named.
import type { NamespacedName } from '../../kube/api.js';

/** The name of a result that stands for all that is found. `NAMESPACE/*` stands for a part. */
export const ALL = '*';

const FOUND_NAME =
  /^[a-z\d-]{1,63}\/(service\/)?[a-z\d.-]{1,253}$|^(localhost|[\w[\]-]*[.:][\w.:[\]-]{1,260})$/;

/** `NAMESPACE/NAME`, or the host of a URL. */
export function isFoundName(name: string): boolean {
  return FOUND_NAME.test(name);
}

export function scopeFor({ namespace }: { readonly namespace?: string | undefined }): string {
  return namespace ? `${namespace}/${ALL}` : ALL;
}

/** Undefined for the name of a host, and for `*`. */
export function namespaceIn(name: string): string | undefined {
  return name.includes('/') ? name.split('/')[0] : undefined;
}

/** Whether this name is among those that `scope` stands for. */
export function isWithin(scope: string, name: string): boolean {
  return scope.endsWith(ALL) ? name.startsWith(scope.slice(0, -ALL.length)) : name === scope;
}

/** A server's, where a Certificate has its usual one. */
export function longNameOf({ namespace, name }: NamespacedName): string {
  return `${namespace}/service/${name}`;
}
