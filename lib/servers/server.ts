// A server: what an API server calls, with all that lies between the call and the certificate.
import { z } from 'zod';
import type { Probing } from '../job/operation.js';
import { serviceHost } from '../kube/api.js';
import { KubeError, requestFailure } from '../kube/errors.js';
import type { Bundle } from '../pki/bundle.js';
import { type Caller, callersOf, type Destination, destinationsOf } from './caller.js';
import { callersIn } from './inventory.js';
import { KINDS, objectName } from './kinds.js';
import { matchSecret, type SecretMatch, type ServingSecret } from './locate-secret.js';
import { hasJustBecomeReady, isReady, isStarting } from './pods.js';
import {
  type Address,
  probeAddress,
  type ProbedEndpoint,
  probeEndpoint,
  type Served,
  witnessesOf,
} from './probe.js';
import { type Keeper, keeperOf } from './renewal.js';
import { type Backend, endpointsOf, type KubeService, readBackend } from './route.js';
import { checkTls, isAcceptedBy } from './tls.js';
import { type ClusterView, workloadsBehind } from './view.js';
import { isAboutToStart } from './workloads.js';

/** Where the calls to one port end. */
export type Port = { readonly callers: readonly Caller[] } & (
  | { readonly leadsTo: 'endpoints'; readonly endpoints: readonly ProbedEndpoint[] }
  | { readonly leadsTo: 'noSuchPort' }
  /** Whatever is there cannot be looked at. */
  | { readonly leadsTo: 'unseen'; readonly why: string | KubeError }
);

export type Route =
  /** `objects` is what shows that a CRD is still in use, or why that could not be found out. */
  | { readonly kind: 'noService'; readonly inUse: ReadonlyMap<Caller, string | KubeError> }
  /** The API server calls itself, and passes each call on to an APIService's server, if it has one. */
  | { readonly kind: 'apiServer'; readonly servers: ReadonlyMap<Caller, Server | undefined> }
  | {
      readonly kind: 'ports';
      readonly ports: readonly Port[];
      /** A pod is on its way. */
      readonly isStarting: boolean;
      /** What else may keep a call from arriving, and cannot be seen. */
      readonly doubt?: string | undefined;
    };

export interface Server extends Destination {
  readonly route: Route;
  readonly secret: SecretMatch;
  readonly probing: Probing;
  /** Undefined where the Secret was given: whoever gave it knows who renews it. */
  readonly keeper?: Keeper | undefined;
}

export interface LookOptions {
  readonly probing: Probing;
  /** The Secret that it is meant to serve, or how hard to look for one. */
  readonly secret: SecretMatch | 'mounted' | 'search';
  /** To be dialled in place of the pods. */
  readonly addresses?: readonly Address[];
  /** Whoever can write to a cluster chooses a URL's host, so each needs the user's consent. */
  readonly mayDial?: (host: string) => boolean;
}

const HTTPS = 443;
export const API_SERVER = 'default/kubernetes';

/** Those that make calls. */
export function activeCallers({ callers }: Destination): Caller[] {
  return callers.filter(({ notCalled }) => !notCalled);
}

/** Rejects only with a failure of the whole cluster. */
export async function lookAt(
  view: ClusterView,
  destination: Destination,
  options: LookOptions,
): Promise<Server> {
  const { probing, secret: given } = options;
  const isApiServer = destination.id === API_SERVER;
  const isIdle = destination.callers.length > 0 && activeCallers(destination).length === 0;
  if (isApiServer || isIdle) {
    const route = await throughApiServer(view, activeCallers(destination), options);
    const secret = { kind: 'none', why: 'it has none of its own to check' } as const;
    return { ...destination, route, secret, probing };
  }

  const secret =
    typeof given === 'string' ? await matchSecret(view, destination, given === 'search') : given;
  const route = await routeOf(view, destination, secret, options);
  const server = { ...destination, route, secret, probing };
  if (typeof given !== 'string') return server;
  return { ...server, keeper: await keeperOf(view, destination, secret, chainOf(server)) };
}

export function endpointsIn(route: Route): ProbedEndpoint[] {
  if (route.kind !== 'ports') return [];
  return route.ports.flatMap((port) => (port.leadsTo === 'endpoints' ? port.endpoints : []));
}

async function throughApiServer(
  view: ClusterView,
  callers: readonly Caller[],
  { probing }: LookOptions,
): Promise<Route> {
  const { objects } = await view.inventory();
  const servers = callers.map(async (caller): Promise<[Caller, Server | undefined]> => {
    const [, group, version] = /^\/apis\/([^/]+)\/([^/]+)/.exec(caller.service?.path ?? '') ?? [];
    const api = objects.get(objectName({ kind: 'APIService', name: [version, group].join('.') }));
    const [next] = destinationsOf(api ? callersOf(api) : []);
    const isOnward = next && next.id !== API_SERVER;
    return [
      caller,
      isOnward ? await lookAt(view, next, { probing, secret: 'mounted' }) : undefined,
    ];
  });
  return { kind: 'apiServer', servers: new Map(await Promise.all(servers)) };
}

async function routeOf(
  view: ClusterView,
  destination: Destination,
  match: SecretMatch,
  { probing, addresses = [], mayDial }: LookOptions,
): Promise<Route> {
  const { service: at } = destination;
  const callers = activeCallers(destination);
  const host = callers[0]?.host ?? (at ? serviceHost(at) : '');
  const secret = match.kind === 'found' ? match : undefined;

  const dial = async (all: readonly Address[], own: readonly Caller[]): Promise<Port> => ({
    leadsTo: 'endpoints',
    callers: own,
    endpoints: await Promise.all(
      all.map((address) => probeAddress(view, address, { host, callers: own, probing })),
    ),
  });
  const isDialled = addresses.length > 0 && probing !== 'never';

  if (!at) {
    // An empty host would be dialled as this machine.
    const isAllowed = host !== '' && probing !== 'never' && mayDial?.(host);
    const own = isAllowed ? [{ host, port: callers[0]?.port ?? HTTPS }] : [];
    const why = 'it is called by a URL, which is contacted only by liveAddresses or scan --dial';
    const port: Port =
      isDialled || isAllowed
        ? await dial([...addresses, ...own], callers)
        : { leadsTo: 'unseen', callers, why };
    return { kind: 'ports', ports: [port], isStarting: false };
  }

  const probed = new Map<string, Promise<ProbedEndpoint>>();

  async function portOf(backend: Backend, number: number): Promise<Port> {
    const { service } = backend;
    const own = callers.filter(({ port }) => port === number);
    const found =
      !service || service instanceof KubeError || service.spec.type === 'ExternalName'
        ? service
        : endpointsOf(service, backend, number);
    if (found === 'noSuchPort') return { leadsTo: found, callers: own };
    if (isDialled && !(Array.isArray(found) && found.length === 0)) return dial(addresses, own);
    if (!Array.isArray(found)) {
      const why = 'its Service is an ExternalName, which is contacted only by liveAddresses';
      return { leadsTo: 'unseen', callers: own, why: found instanceof KubeError ? found : why };
    }
    const endpoints = found.map((endpoint) => {
      const key = `${number} ${witnessesOf(endpoint, undefined).own}`;
      const known =
        probed.get(key) ?? probeEndpoint(view, endpoint, { probing, callers: own, host, secret });
      probed.set(key, known);
      return known;
    });
    return { leadsTo: 'endpoints', callers: own, endpoints: await Promise.all(endpoints) };
  }

  async function behind(backend: Backend): Promise<Route> {
    const { service } = backend;
    if (!service) return { kind: 'noService', inUse: await usesOfCrds(view, callers) };
    const spec = service instanceof KubeError ? undefined : service.spec;
    // A Service that nothing calls is asked about only for proof of what its pods serve.
    const usual = spec?.ports.length === 1 ? (spec.ports[0]?.port ?? HTTPS) : HTTPS;
    const numbers = callers.length > 0 ? new Set(callers.map(({ port }) => port)) : [usual];
    const ports = await Promise.all(Array.from(numbers, (number) => portOf(backend, number)));
    return {
      kind: 'ports',
      ports,
      isStarting: ports.some(isEmpty) && (await hasPodOnItsWay(view, backend)),
      doubt: isDialled ? undefined : doubtAbout(callers, spec),
    };
  }

  // A pod may have gone since it was listed, as in any rolling update.
  const route = await behind(await view.backend(at));
  return mayBeOutdated(route) ? behind(await readBackend(view.api, at)) : route;
}

const isEmpty = (port: Port): boolean =>
  port.leadsTo === 'endpoints' && port.endpoints.length === 0;

function mayBeOutdated(route: Route): boolean {
  const isSilent = ({ served, arrival }: ProbedEndpoint): boolean =>
    (served.by === 'nothing' && served.reason === 'ProbeFailed') ||
    (arrival instanceof KubeError ? arrival.code !== 'Forbidden' : arrival?.kind === 'lost');
  return endpointsIn(route).some(isSilent);
}

async function hasPodOnItsWay(view: ClusterView, { service, pods }: Backend): Promise<boolean> {
  const now = view.now();
  if (!service || service instanceof KubeError || pods instanceof KubeError) return false;
  if (pods.length > 0)
    return pods.some((pod) => (isReady(pod) ? hasJustBecomeReady(pod, now) : isStarting(pod, now)));
  const workloads = await workloadsBehind(view, service);
  return !(workloads instanceof KubeError) && workloads.some((each) => isAboutToStart(each, now));
}

function doubtAbout(
  callers: readonly Caller[],
  spec: KubeService['spec'] | undefined,
): string | undefined {
  const direct = callers.filter(({ source }) => !KINDS[source.kind].callsFromPod);
  const byUrl = direct.find(({ service }) => !service);
  if (byUrl)
    return `whether the API server resolves ${byUrl.host}, which ${byUrl.target} has in a URL; most do not use the cluster's DNS`;
  return direct.length > 0 && spec?.clusterIP === 'None'
    ? 'whether the API server calls a headless Service, which it does only with --enable-aggregator-routing'
    : undefined;
}

/** A CRD is a leftover only if it holds no objects, and no webhook has rules for its group. */
async function usesOfCrds(
  view: ClusterView,
  callers: readonly Caller[],
): Promise<Map<Caller, string | KubeError>> {
  const crds = callers.filter(({ source }) => KINDS[source.kind].outlivesProduct);
  const webhooks = crds.length > 0 ? callersIn(await view.inventory()) : [];

  const uses = crds.map(async (crd): Promise<[Caller, string | KubeError][]> => {
    const [plural = '', ...parts] = crd.source.name.split('.');
    const group = parts.join('.');
    const ruling = webhooks.find(({ admission }) =>
      admission?.rules.some(({ apiGroups }) => apiGroups.includes(group)),
    );
    if (ruling) return [[crd, `${ruling.target} has rules for its group`]];
    const apiVersion = `${group}/${crd.storedAs ?? ''}`;
    const objects = await view.api
      .list(
        { kind: plural, apiVersion, plural, schema: z.object({}) },
        { metadataOnly: true, firstOnly: true },
      )
      .catch(requestFailure);
    if (objects instanceof KubeError)
      return [[crd, objects.message.includes('conversion webhook') ? 'it holds objects' : objects]];
    return objects.length > 0 ? [[crd, 'it holds objects']] : [];
  });
  return new Map((await Promise.all(uses)).flat());
}

/** Its Secret, unless that port seems to have a certificate of its own. */
export function secretMeantFor(
  { secret, route }: Server,
  port: Port,
  now: number,
): ServingSecret | undefined {
  if (secret.kind !== 'found' || !secret.isLikely) return undefined;
  const all = route.kind === 'ports' ? route.ports : [];
  const suits = ({ callers }: Port): boolean =>
    callers.some((caller) => checkTls(secret.chain, caller, now).outcome === 'works');
  return all.length === 1 || suits(port) || !all.some(suits) ? secret : undefined;
}

/** The callers that work now, and would not with a pod that starts now. `mayWork` tells where no pod is seen. */
export function strandedAt(
  server: Server,
  now: number,
  mayWork: (caller: Caller) => boolean,
): Caller[] {
  const { route, secret } = server;
  return (route.kind === 'ports' ? route.ports : []).flatMap((port) => {
    const meant = secretMeantFor(server, port, now);
    const endpoints =
      port.leadsTo === 'endpoints' ? port.endpoints.map(({ served }) => served) : [undefined];
    return port.callers.filter((caller) => {
      const refusesNew = meant
        ? meant.keyEntry === undefined ||
          (!caller.skipsVerify && !isAcceptedBy(meant.chain, caller, now))
        : secret.kind !== 'found' && secret.awaited !== undefined;
      const works = (served: Served | undefined): boolean =>
        served && served.by !== 'nothing'
          ? caller.skipsVerify === true || isAcceptedBy(served.chain, caller, now)
          : mayWork(caller);
      return refusesNew && endpoints.some(works);
    });
  });
}

/** That of the Secret, or else one that is served. Empty if neither was seen. */
export function chainOf({ secret, route }: Server): Bundle {
  if (secret.kind === 'found') return secret.chain;
  return (
    endpointsIn(route).flatMap(({ served }) => ('chain' in served ? [served.chain] : []))[0] ?? []
  );
}
