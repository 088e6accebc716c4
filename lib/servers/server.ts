// The servers that a cluster's API server calls.

import type { NamespacedName } from '../kube/api.js';
import type { FoundCaller } from './caller.js';

export interface FoundServer {
  /** `NAMESPACE/SERVICE`, or a URL's host. That has its port only where several ports are called. */
  readonly name: string;
  /** Undefined: it is called by a URL that names no Service. */
  readonly service: NamespacedName | undefined;
  /** Those that verify its certificate. */
  readonly callers: readonly FoundCaller[];
  /** Those that skip the check. */
  readonly unverified: readonly FoundCaller[];
}

export function idOf({ namespace, name }: NamespacedName): string {
  return `${namespace}/${name}`;
}

/** `shop.example` has the form of a Service's name, but an API server does not resolve it as one. */
function serviceOf({ service, byUrl, host }: FoundCaller): NamespacedName | undefined {
  if (!service || (byUrl && !/^[^.]+\.[^.]+\.svc(\.|$)/.test(host))) return undefined;
  return { namespace: service.namespace, name: service.name };
}

export function portOf({ field: { service, url } }: FoundCaller): number {
  if (service) return service.port ?? 443;
  return (url && URL.canParse(url) && Number(new URL(url).port)) || 443;
}

/** In the order of their names. */
export function serversOf(all: readonly FoundCaller[]): FoundServer[] {
  const ports = new Map<string, Set<number>>();
  for (const caller of all)
    ports.set(caller.host, (ports.get(caller.host) ?? new Set<number>()).add(portOf(caller)));

  function nameOf(caller: FoundCaller): string {
    const { host } = caller;
    const service = serviceOf(caller);
    if (service) return idOf(service);
    if (ports.get(host)?.size === 1) return host;
    return `${host.includes(':') ? `[${host}]` : host}:${portOf(caller)}`;
  }

  const groups = new Map<string, [FoundCaller, ...FoundCaller[]]>();
  for (const caller of all) {
    const name = nameOf(caller);
    const group = groups.get(name);
    if (group) group.push(caller);
    else groups.set(name, [caller]);
  }
  return Array.from(groups, ([name, group]) => ({
    name,
    service: serviceOf(group[0]),
    callers: group.filter(({ field }) => !field.inert),
    unverified: group.filter(({ field }) => field.inert),
  })).sort((a, b) => (a.name < b.name ? -1 : 1));
}
