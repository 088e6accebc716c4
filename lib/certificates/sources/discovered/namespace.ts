// Works out one namespace: which Service has which Secret, and who may not have the one it asks for.
import { statusOf } from '../../../job/failure.js';
import type { Status } from '../../../job/result.js';
import { idOf, type NamespacedName } from '../../../kube/api.js';
import { KubeError, requestFailure } from '../../../kube/errors.js';
import type { Caller, Destination } from '../../../servers/caller.js';
import { API_SERVER } from '../../../servers/server.js';
import { isSettled } from '../../apply/settle.js';
import type { Issuer } from '../../issuer.js';
import { type CertificateSpec, isIssuedTo, keeps } from '../../spec.js';
import { longNameOf } from '../names.js';
import type { Judged, SourceRun, SourceSettings } from '../source.js';
import {
  type Binding,
  type CalledService,
  isUnusual,
  type Place,
  search,
  shortcut,
} from './binding.js';
import { type Exclusions, leavesIn, objectionOfLeftOut } from './left-out.js';
import {
  ANNOTATIONS,
  badAnnotation,
  type ListedService,
  type Misdirected,
  misdirected,
  requestsAmong,
} from './requests.js';

/** The key `discovery`, with every default applied. */
export interface Discovery extends SourceSettings {
  /** Globs for the servers' names. */
  readonly exclude: readonly string[];
  /** For servers that did not ask by annotation. Undefined: a CA of its own. */
  readonly issuerFor: (certificate: string) => Issuer | undefined;
}

export interface Candidates extends Place {
  readonly called: readonly CalledService[];
  /** Those that have not opted out. */
  readonly services: readonly ListedService[];
  readonly exclusions: Exclusions;
}

/** A server that is only judged. */
export interface Monitored {
  readonly server: Destination;
  /** Why it is not managed, under `mode: manage`. */
  readonly objection?: string | undefined;
  readonly status?: Status | undefined;
}

export interface NamespaceOutcome {
  readonly managed: readonly Managed[];
  readonly monitored: readonly Monitored[];
  readonly refusals: readonly Judged[];
}

export interface Managed {
  readonly spec: CertificateSpec;
  readonly isCalled: boolean;
  readonly isShortcut: boolean;
}

/** Where a Certificate has the server's usual name, both have their own result. */
export function serverName({ isNamed }: SourceRun, service: NamespacedName): string {
  return isNamed(idOf(service)) ? longNameOf(service) : idOf(service);
}

/** Rejects only with a failure of the whole cluster. */
export async function workOut(
  run: SourceRun,
  candidates: Candidates,
  discovery: Discovery,
): Promise<NamespaceOutcome> {
  const quick = await bind(run, candidates, discovery, true);
  const specs = quick.managed.map(({ spec }) => spec);
  const own = { ...run, neighbours: [...run.neighbours, ...specs] };
  const isWanted = ({ services }: CertificateSpec): boolean =>
    services.some((each) => run.isWanted(serverName(run, each)));
  const checks = quick.managed
    .filter(({ spec, isShortcut }) => isShortcut && isWanted(spec))
    .map(({ spec }) => isSettled(own, spec).catch(() => false));
  return (await Promise.all(checks)).every(Boolean)
    ? quick
    : bind(run, candidates, discovery, false);
}

async function bind(
  run: SourceRun,
  candidates: Candidates,
  discovery: Discovery,
  takesShortcuts: boolean,
): Promise<NamespaceOutcome> {
  const { view, namespace, called, services, recorded } = candidates;
  const requests = requestsAmong(services, recorded);
  const refusals = [...requests.refusals];
  const monitored: Monitored[] = [];
  const bindings: Binding[] = [];

  /** Undefined for a server that is only judged. */
  async function locate(server: CalledService): Promise<Binding | Misdirected | undefined> {
    const { service: found } = await view.backend(server.service);
    if (found instanceof KubeError) throw found;
    const asked = requests.bindings.find(
      ({ service }) => service.name === server.service.name,
    )?.secret;
    const callers = server.callers.filter(({ skipsVerify }) => !skipsVerify);
    const isKept = callers.some((caller) => run.neighbours.some((spec) => keeps(spec, caller)));
    if (!found || isKept || server.id === API_SERVER) return undefined;
    if (callers.length === 0)
      return asked === undefined
        ? undefined
        : { service: server.service, secret: asked, asks: true };

    const verified = { ...server, callers };
    const binding =
      (takesShortcuts ? await shortcut(candidates, verified, asked) : undefined) ??
      (await search(candidates, verified, asked));
    // It is past the limit, or the Services could not be listed. No search may grant it after all.
    const isUngranted =
      asked === undefined && found.metadata.annotations[ANNOTATIONS.secret] !== undefined;
    return binding && 'secret' in binding && isUngranted
      ? { ...binding, objection: 'its annotation was not granted' }
      : binding;
  }

  const open = called.filter(({ id }) => !refusals.some(({ name }) => name === id));
  const located = await Promise.all(open.map((server) => locate(server).catch(requestFailure)));
  for (const [index, server] of open.entries()) {
    const found = located[index];
    if (found instanceof KubeError) monitored.push({ server, status: statusOf(found) });
    else if (!found) monitored.push({ server });
    else if ('why' in found) refusals.push(misdirected(server.id, found));
    else if (!found.asks && run.isTaken({ namespace, name: found.secret }))
      monitored.push({ server });
    else bindings.push(found);
  }
  const serverOf = ({ service }: Binding): CalledService | undefined =>
    called.find(({ id }) => id === idOf(service));
  bindings.push(...requests.bindings.filter((binding) => !serverOf(binding)));

  const managed: Managed[] = [];
  for (const secret of new Set(bindings.map((binding) => binding.secret))) {
    const claims = bindings.filter((binding) => binding.secret === secret);
    const holders = run.isTaken({ namespace, name: secret })
      ? []
      : await holdersOf(candidates, claims);
    const [first, ...others] = holders.toSorted((a, b) =>
      a.service.name < b.service.name ? -1 : 1,
    );
    const holder = holders[0] ? `the Service ${idOf(holders[0].service)}` : 'another certificate';
    for (const { service } of claims.filter((binding) => !holders.includes(binding)))
      refusals.push(
        badAnnotation(idOf(service), `names the Secret ${secret}, which belongs to ${holder}`),
      );

    const servers = holders.flatMap((binding) => serverOf(binding) ?? []);
    const objection =
      objectionAmong(holders) ??
      (first && (await objectionOfLeftOut(candidates, candidates.exclusions, secret)));
    if (objection) {
      const uncalled = holders
        .filter((each) => !serverOf(each))
        .map(({ service }) => ({ id: idOf(service), service, callers: [] }));
      monitored.push(...[...servers, ...uncalled].map((server) => ({ server, objection })));
    } else if (first) {
      const callers = servers
        .flatMap((server) => server.callers)
        .filter(({ skipsVerify }) => !skipsVerify);
      managed.push({
        spec: specOf(serverName(run, first.service), [first, ...others], callers, discovery),
        isCalled: callers.length > 0,
        isShortcut: holders.some(({ isShortcut }) => isShortcut),
      });
    }
  }
  return { managed, monitored, refusals };
}

/** Asking never adds a name to another Service's certificate. A Secret that is nobody's goes to the first. */
async function holdersOf(place: Place, claims: readonly Binding[]): Promise<Binding[]> {
  const [first, second] = claims;
  if (!first || !second) return [...claims];
  const leaves = await leavesIn(place, first.secret);
  const holders = claims.filter(
    ({ asks, service }) => !asks || leaves.some((leaf) => isIssuedTo(leaf, service)),
  );
  return holders.length > 0 ? holders : [first];
}

/** Of the Services that share a Secret, the one that is trusted least decides. */
function objectionAmong(bindings: readonly Binding[]): string | undefined {
  const layouts = new Set(bindings.flatMap(({ keys }) => (keys ? JSON.stringify(keys) : [])));
  return layouts.size > 1
    ? 'its Secret holds a different certificate for each Service'
    : bindings.find(({ objection }) => objection)?.objection;
}

/** One certificate for the Services that share a Secret. */
export function specOf(
  name: string,
  bindings: readonly [Binding, ...Binding[]],
  callers: readonly Caller[],
  { template, issuerFor }: Discovery,
): CertificateSpec {
  const [{ service, secret }] = bindings;
  const services = bindings.map((binding) => binding.service);
  const some = (flag: 'asks' | 'isAwaited' | 'isShortcut'): boolean =>
    bindings.some((binding) => binding[flag]);
  const asks = some('asks');
  const hosts = callers
    .map(({ host }) => host)
    .filter((host) => services.every((each) => isUnusual(host, each)));
  return {
    ...template,
    name,
    secret: { namespace: service.namespace, name: secret },
    services,
    // Else a caller that the leaf does not cover would be taken for another server's.
    dnsNames: asks ? [] : [...new Set(hosts)],
    keys:
      bindings.find(({ keys }) => keys)?.keys ?? (asks && !some('isShortcut') ? template.keys : {}),
    issuer: asks ? undefined : issuerFor(idOf(service)),
    // A Service that asks is there, and its pods may register their webhook only once they run.
    createSecret: some('isAwaited') ? 'always' : asks ? 'withService' : 'whenInstalled',
    // To annotate a Service takes no right to Secrets, so it must give none over an existing one.
    takes: asks ? 'own' : 'serving',
    names: 'observed',
    // That the Secret is all that its server presents was inferred.
    unknownCas: 'keep',
  };
}
