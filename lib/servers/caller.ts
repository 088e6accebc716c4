// One entry with a caBundle, and the server that it calls.
import { isIPv6 } from 'node:net';
import { idOf, type NamespacedName, serviceHost } from '../kube/api.js';
import { fromBase64 } from '../kube/resources/secrets.js';
import { type Bundle, type FoundBundle, readBundle, union } from '../pki/bundle.js';
import { once } from '../util/memo.js';
import { listOf } from '../util/words.js';
import {
  type CallerObject,
  type ClientConfig,
  KINDS,
  type ObjectKey,
  objectName,
} from './kinds.js';

export interface Caller extends ClientConfig {
  readonly source: CallerObject;
  /** `ValidatingWebhookConfiguration/shop`. */
  readonly object: string;
  /** This one entry, as `targets` names it. */
  readonly target: string;
  /** The name that it verifies: `<service>.<namespace>.svc`, or its URL's. */
  readonly host: string;
  readonly port: number;
  readonly bundle: FoundBundle;
}

/** A server, as far as its callers tell. */
export interface Destination {
  /** `NAMESPACE/SERVICE`, or a URL's host. That has its port only where several ports are called. */
  readonly id: string;
  readonly service: NamespacedName | undefined;
  readonly callers: readonly Caller[];
}

const HTTPS = 443;
const known = new WeakMap<CallerObject, Caller[]>();

export function callersOf(source: CallerObject): Caller[] {
  const callers = known.get(source) ?? source.clients.map((client) => toCaller(source, client));
  known.set(source, callers);
  return callers;
}

function toCaller(source: CallerObject, client: ClientConfig): Caller {
  const { service, webhook, caBundle } = client;
  const url = client.url && URL.canParse(client.url) ? new URL(client.url) : undefined;
  const read = once(() => readBundle(fromBase64(caBundle)));
  return {
    ...client,
    source,
    object: objectName(source),
    target: [targetName(source), webhook].filter(Boolean).join('/'),
    host: service ? serviceHost(service) : (url?.hostname.replace(/^\[|\]$|\.$/g, '') ?? ''),
    port: (service ? service.port : Number(url?.port)) || HTTPS,
    // Most of a cluster's bundles are of no interest to a run that has a list of certificates.
    get bundle() {
      return read();
    },
  };
}

/** The whole object, as `targets` names it. */
export function targetName({ kind, name }: ObjectKey): string {
  return `${KINDS[kind].names[0]}/${name}`;
}

export function objectsOf(callers: readonly Caller[]): string {
  return listOf(callers.map(({ source }) => targetName(source)).sort());
}

export function namesOf(callers: readonly Caller[]): string {
  return listOf(
    callers.map(({ object, webhook }) => (webhook ? `${object} (${webhook})` : object)),
  );
}

/** All that any of them trusts. */
export function trustOf(callers: readonly Caller[]): Bundle {
  return union(...callers.map(({ bundle }) => bundle.certificates));
}

/** While it fails, no Secret can be written. */
export function guardsSecrets({ admission }: Caller): boolean {
  return (
    admission !== undefined &&
    admission.failurePolicy !== 'Ignore' &&
    admission.rules.some(({ resources }) =>
      resources.some((resource) => ['secrets', '*', '*/*'].includes(resource)),
    )
  );
}

/**
 * The one rule from a caller to a Service. `shop.example` has the form of a Service's name, but only
 * a pod resolves it as one, and only if there is such a Service.
 */
export function serviceOf({ service, host, source }: Caller): NamespacedName | undefined {
  if (service) return { namespace: service.namespace, name: service.name };
  const [, name, namespace, suffix] = /^([\w-]+)\.([\w-]+)(\.svc(\..+)?)?$/.exec(host) ?? [];
  const isInCluster = suffix !== undefined || KINDS[source.kind].callsFromPod;
  return name && namespace && isInCluster ? { namespace, name } : undefined;
}

export function hasShortName(caller: Caller): boolean {
  return serviceOf(caller) !== undefined && !caller.host.includes('.svc');
}

/** In the order of their ids. `isOutside` tells the short names that turned out to be no Service's. */
export function destinationsOf(
  callers: readonly Caller[],
  isOutside: (caller: Caller) => boolean = () => false,
): Destination[] {
  const ports = new Map<string, Set<number>>();
  for (const { host, port } of callers)
    ports.set(host, (ports.get(host) ?? new Set<number>()).add(port));

  function addressOf({ host, port, source }: Caller): string {
    if (host === '') return targetName(source);
    return ports.get(host)?.size === 1 ? host : `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  }

  const found = new Map<string, Destination & { callers: Caller[] }>();
  for (const caller of callers) {
    const service = isOutside(caller) ? undefined : serviceOf(caller);
    const id = service ? idOf(service) : addressOf(caller);
    const destination = found.get(id) ?? { id, service, callers: new Array<Caller>() };
    found.set(id, destination);
    destination.callers.push(caller);
  }
  return [...found.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
}
