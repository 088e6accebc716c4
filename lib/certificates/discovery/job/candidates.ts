// Which servers of a cluster are discovery's: those that the configuration neither lists nor leaves out.

import type { NamespacedName } from '../../../kube/api.js';
import { globMatcher } from '../../../util/glob.js';
import { isConfigured } from '../../apply/attribution.js';
import { type CertificateSpec, RECORD_SUFFIX, requiredNames } from '../../spec.js';
import { callersIn, type FoundCaller } from '../../../servers/caller.js';
import { type FoundServer, idOf, serversOf } from '../../../servers/server.js';
import type { ListedService, Overview } from './overview.js';
import type { Discovery } from './settings.js';

export type CalledServer = FoundServer & { readonly service: NamespacedName };

/** Services may share a Secret only within a namespace, so each namespace is worked out alone. */
export interface Candidates {
  readonly namespace: string;
  readonly called: CalledServer[];
  /** Undefined if they were not listed. */
  readonly services: ListedService[] | undefined;
  /** The Secrets that have a record. */
  readonly recorded: string[];
}

/** An object that is listed whole may also have URL entries for other servers. */
function isListed({ source, field, host }: FoundCaller, spec: CertificateSpec): boolean {
  return isConfigured(spec, source, field) && requiredNames(spec).includes(host);
}

export function candidatesIn(
  { look, services, records, isSelected }: Overview,
  { exclude }: Discovery,
  listed: readonly CertificateSpec[],
): { namespaces: Candidates[]; byUrl: FoundServer[] } {
  const isExcluded = globMatcher(exclude);
  const taken = new Set(listed.flatMap((spec) => spec.services.map(idOf)));
  const isWanted = (name: string, namespace?: string): boolean =>
    isSelected(namespace) && !taken.has(name) && !isExcluded(name);

  const namespaces = new Map<string, Candidates>();
  function of({ namespace }: NamespacedName): Candidates {
    const own = namespaces.get(namespace) ?? {
      namespace,
      called: [],
      services: services && [],
      recorded: [],
    };
    namespaces.set(namespace, own);
    return own;
  }

  const byUrl: FoundServer[] = [];
  for (const server of serversOf(callersIn(look.inventory))) {
    const { name, service, callers } = server;
    if (!isWanted(name, service?.namespace)) continue;
    if (service) of(service).called.push({ ...server, service });
    else if (!callers.every((caller) => listed.some((spec) => isListed(caller, spec))))
      byUrl.push(server);
  }
  for (const service of services ?? [])
    if (isWanted(idOf(service), service.namespace)) of(service).services?.push(service);
  for (const { namespace, name } of records)
    namespaces.get(namespace)?.recorded.push(name.slice(0, -RECORD_SUFFIX.length));
  return { namespaces: [...namespaces.values()], byUrl };
}
