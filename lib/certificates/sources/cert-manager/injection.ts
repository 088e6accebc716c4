// Whose caBundle each annotated caller has. A Certificate keeps the caBundles of the hosts that it
// serves, even where the annotation names its CA: only it knows which CAs its pods still need.

import { idOf, type NamespacedName } from '../../../kube/api.js';
import { isLabel, isObjectName } from '../../../kube/names.js';
import { allowsServerAuth } from '../../../pki/chain.js';
import { covers } from '../../../pki/names.js';
import { type Caller, callersOf, serviceOf } from '../../../servers/caller.js';
import { callersIn, type Inventory } from '../../../servers/inventory.js';
import { mayUsePublicRoots } from '../../../servers/tls.js';
import { once } from '../../../util/memo.js';
import { groupBy } from '../../../util/values.js';
import { brief } from '../../../util/words.js';
import { type Injection, injectionOf } from '../../spec.js';
import { type Catalogue, type CertificateObject, byAge, familyOf } from './catalogue.js';
import { redacted, type Refusal } from './objects.js';
import { ALLOWS_INJECTION, readRequest } from './request.js';

/** The callers of one object that no Certificate accounts for. */
export interface Unaccounted {
  readonly callers: readonly [Caller, ...Caller[]];
  /** Undefined if the annotation names none. */
  readonly namespace: string | undefined;
  /** The Secret whose CA entry they are to have, or why there is none. */
  readonly source: NamespacedName | Fault;
}

export interface Fault {
  readonly reason: Refusal['reason'] | 'InjectionSourceMissing';
  readonly message: string;
}

export interface Assignment {
  readonly callers: ReadonlyMap<CertificateObject, readonly Caller[]>;
  /** Those with a caller whose host another Certificate has too. */
  readonly twinned: ReadonlySet<CertificateObject>;
  readonly others: readonly Unaccounted[];
  /** Whether it has a caller, annotated or not, or may have one that was not seen. */
  readonly isDialled: (entry: CertificateObject) => boolean;
}

export interface Sources {
  readonly catalogue: Catalogue;
  readonly isSelected: (namespace?: string) => boolean;
  /** Whether the Secret, or the Certificate that is to make it, has the annotation that allows injection. */
  readonly allowsInjection: (secret: NamespacedName) => Promise<boolean>;
}

export function placeIn({ source }: Injection): NamespacedName | undefined {
  const [namespace = '', name = '', extra] = source.split('/');
  return extra === undefined && isLabel(namespace) && isObjectName(name)
    ? { namespace, name }
    : undefined;
}

async function sourceOf(
  injection: Injection,
  { catalogue, allowsInjection }: Sources,
): Promise<CertificateObject | NamespacedName | Fault> {
  const missing = (message: string): Fault =>
    redacted({ reason: 'InjectionSourceMissing', message });
  if (injection.from === 'apiserver')
    return { reason: 'NotServed', message: 'certrotor does not serve inject-apiserver-ca.' };
  const at = placeIn(injection);
  if (!at)
    return missing(
      `Its annotation names "${brief(injection.source)}", which must be NAMESPACE/NAME.`,
    );
  const id = idOf(at);
  if (injection.from === 'certificate')
    return (
      catalogue.namespaces.get(at.namespace)?.find(({ name }) => name === id) ??
      missing(`Its annotation names the Certificate ${id}, which does not exist.`)
    );
  return (await allowsInjection(at))
    ? (catalogue.holders.get(id) ?? at)
    : missing(
        `Its annotation names the Secret ${id}, which does not exist or lacks ${ALLOWS_INJECTION}: "true".`,
      );
}

function isForServers({ object }: CertificateObject): boolean {
  const asked = readRequest(object.spec);
  return 'request' in asked && allowsServerAuth(asked.request);
}

/**
 * Those that the caller's server may present, the likeliest first. Anyone can name any host in a
 * Certificate, so only two namespaces count: the source's and the Service's.
 */
function serversFor(
  caller: Caller,
  source: CertificateObject | NamespacedName,
  catalogue: Catalogue,
): CertificateObject[] {
  const { host } = caller;
  const family = 'object' in source ? familyOf(source, catalogue) : idOf(source);
  const doubt = (entry: CertificateObject): number =>
    entry === source ? 0 : isForServers(entry) ? 1 : 2;
  return [...new Set([source.namespace, serviceOf(caller)?.namespace])]
    .flatMap((namespace = '') => catalogue.namespaces.get(namespace) ?? [])
    .filter(
      (entry) => !entry.isCa && covers(entry.names, host) && familyOf(entry, catalogue) === family,
    )
    .sort((a, b) => doubt(a) - doubt(b) || byAge(a.object, b.object));
}

export async function assign(inventory: Inventory, sources: Sources): Promise<Assignment> {
  const byEntry = new Map<CertificateObject, Caller[]>();
  const twinned = new Set<CertificateObject>();
  const others: Unaccounted[] = [];
  for (const object of inventory.objects.values()) {
    const injection = injectionOf(object.metadata.annotations);
    const namespace = injection && placeIn(injection)?.namespace;
    if (!injection || !sources.isSelected(namespace)) continue;
    const source = await sourceOf(injection, sources);
    const rest: Caller[] = [];
    for (const caller of callersOf(object)) {
      const [server, twin] =
        'reason' in source ? [] : serversFor(caller, source, sources.catalogue);
      // Beside the chart's own entries, it works by the system's roots, which a caBundle would replace.
      const isPublic =
        !server && mayUsePublicRoots(caller) && object.clients.some(({ service }) => service);
      if (caller.skipsVerify || isPublic) continue;
      const entry = server ?? ('object' in source ? source : undefined);
      if (entry) byEntry.set(entry, [...(byEntry.get(entry) ?? []), caller]);
      else rest.push(caller);
      if (server && twin) twinned.add(server);
    }
    const [first, ...more] = rest;
    if (first && !('object' in source))
      others.push({ callers: [first, ...more], namespace, source });
  }
  const verifying = once(() => {
    const all = callersIn(inventory).filter(({ skipsVerify }) => !skipsVerify);
    const groups = groupBy(all, (caller) => serviceOf(caller)?.namespace);
    return new Map(groups.map((group) => [serviceOf(group[0])?.namespace, group]));
  });
  const isDialled = (entry: CertificateObject): boolean =>
    byEntry.has(entry) ||
    inventory.unlistable.size > 0 ||
    (verifying().get(entry.namespace) ?? []).some(
      ({ host }) => covers(entry.names, host) && isForServers(entry),
    );
  return { callers: byEntry, twinned, others, isDialled };
}
