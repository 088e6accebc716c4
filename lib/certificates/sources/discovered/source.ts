// `discovery`: every server that the cluster's API server calls, and the Services that ask.
import pLimit from 'p-limit';
import { z } from 'zod';
import { allow } from '../../../job/permission.js';
import type { Result } from '../../../job/result.js';
import { idOf, type NamespacedName } from '../../../kube/api.js';
import { KubeError, requestFailure } from '../../../kube/errors.js';
import { MADE_BY_US, SECRETS } from '../../../kube/resources/secrets.js';
import { type Destination, serviceOf } from '../../../servers/caller.js';
import { callersIn } from '../../../servers/inventory.js';
import { SERVICES } from '../../../servers/route.js';
import { RECORD_SUFFIX } from '../../../servers/secret.js';
import type { ClusterView } from '../../../servers/view.js';
import { globMatcher } from '../../../util/glob.js';
import { oncePer } from '../../../util/memo.js';
import { labelSelectorOf } from '../../../util/selector.js';
import { judgeUnmanaged } from '../../served.js';
import { type CertificateSpec, keeps, requiredNames } from '../../spec.js';
import { ALL, namespaceIn } from '../names.js';
import {
  type CertificateSource,
  commonPermissions,
  commonWatches,
  type Found,
  nothingSelected,
  resultOf,
  searchOn,
  selectNamespaces,
  type SourceRun,
  type Task,
  unmanaged,
} from '../source.js';
import { recordedFor } from './binding.js';
import {
  type Discovery,
  type Managed,
  type Monitored,
  serverName,
  specOf,
  workOut,
} from './namespace.js';
import { ANNOTATIONS, type ListedService, listServices, optsOut } from './requests.js';

const NAMESPACES_AT_ONCE = 16;

export function discoverySource(discovery: Discovery): CertificateSource {
  const { name, clusterSelector, template, issuerFor } = discovery;
  const manages = template.mode === 'manage';
  const issuer = manages ? issuerFor(ALL) : undefined;
  return {
    name,
    clusterSelector,
    find: (run) => find(run, discovery, run.concerned),

    async leftovers(run) {
      const { view } = run;
      const [namespace = '', ...parts] = run.scope.split('/');
      const service = { namespace, name: parts.at(-1) ?? '' };
      const secrets = (await recordedSecrets(view)).filter(
        (at) => at.namespace === namespace && !run.isTaken(at),
      );
      const own = await recordedFor(
        { view, namespace, recorded: secrets.map((at) => at.name) },
        service,
      );
      return own.map(({ secret }) => specOf(run.scope, [{ service, secret }], [], discovery));
    },

    // Anyone can make a record in their own namespace, and could hide others' CRDs with it.
    async recorded(view, others) {
      const called = new Set(
        others.flatMap(({ clients }) => clients.map(({ service }) => service?.namespace)),
      );
      return manages
        ? (await recordedSecrets(view)).filter(({ namespace }) => called.has(namespace))
        : [];
    },

    permissions: (isLive) => [
      ...commonPermissions(discovery, isLive),
      ...(manages ? [SERVICES, SECRETS].flatMap((resource) => allow(['list'], resource)) : []),
      ...(issuer?.permissions(template.mode) ?? []),
    ],
    hubPermissions: () => issuer?.hubPermissions() ?? [],
    // Secrets are left out: a server's own have no label by which to tell them from all others.
    watches: () => [
      ...commonWatches(discovery),
      ...[{ resource: SERVICES }, ...(issuer?.watches() ?? [])].map(searchOn),
    ],
  };
}

const named = z.object({ metadata: z.object({ namespace: z.string(), name: z.string() }) });

/** The Secrets that have a record. Empty where that cannot be listed: it only saves a search. */
async function listRecorded({ api }: ClusterView, only?: string): Promise<NamespacedName[]> {
  const labelSelector = labelSelectorOf(MADE_BY_US);
  const ours = await api
    .list({ ...SECRETS, schema: named }, { namespace: only, metadataOnly: true, labelSelector })
    .catch(requestFailure);
  return (ours instanceof KubeError ? [] : ours).flatMap(({ metadata: { namespace, name } }) =>
    name.endsWith(RECORD_SUFFIX) ? { namespace, name: name.slice(0, -RECORD_SUFFIX.length) } : [],
  );
}

const recordedSecrets = oncePer(listRecorded);

async function destinationsIn(view: ClusterView, only: string | undefined): Promise<Destination[]> {
  const callers = callersIn(await view.inventory());
  return view.destinations(
    only ? callers.filter((each) => serviceOf(each)?.namespace === only) : callers,
  );
}

/** With `concerned`, it looks at their Services alone, unless they turn out to have changed. */
async function find(
  run: SourceRun,
  discovery: Discovery,
  concerned?: readonly CertificateSpec[],
): Promise<Found> {
  const { view } = run;
  const only = namespaceIn(run.scope);
  const manages = discovery.template.mode === 'manage';
  const ids = concerned && new Set(concerned.flatMap(({ services }) => services.map(idOf)));
  const recorded = (): Promise<NamespacedName[]> | NamespacedName[] =>
    concerned?.map(({ secret }) => secret) ??
    (only ? listRecorded(view, only) : recordedSecrets(view));
  const [destinations, selection, listed, records] = await Promise.all([
    destinationsIn(view, only),
    selectNamespaces(view, discovery, only),
    manages ? listServices(view.api, only).catch(requestFailure) : [],
    manages ? recorded() : [],
  ]);

  const isExcluded = globMatcher(discovery.exclude);
  const configured = run.neighbours.filter(({ names }) => names === 'configured');
  const taken = new Set(configured.flatMap((spec) => spec.services.map(idOf)));
  const isOurs = (id: string, namespace?: string): boolean =>
    selection.has(namespace) && !taken.has(id) && !isExcluded(id) && (ids?.has(id) ?? true);

  /** It has a result already: that of a listed certificate, or of a Certificate with its name. */
  const isCovered = ({ id, service, callers }: Destination): boolean =>
    callers.every((caller) =>
      run.neighbours.some(
        (spec) =>
          keeps(spec, caller) &&
          (service
            ? spec.name === id
            : configured.includes(spec) && requiredNames(spec).includes(caller.host)),
      ),
    );
  const hasOptedOut = async ({ service }: Destination): Promise<boolean> => {
    const found = service && (await view.backend(service)).service;
    return (
      found !== undefined && !(found instanceof KubeError) && optsOut(found.metadata.annotations)
    );
  };
  const candidates = destinations.filter(
    (each) => isOurs(each.id, each.service?.namespace) && !isCovered(each),
  );
  const optedOut = await Promise.all(candidates.map(hasOptedOut));
  const servers = candidates.filter((_, index) => !optedOut[index]);

  const services = (listed instanceof KubeError ? [] : listed).filter(
    (each) =>
      isOurs(idOf(each), each.namespace) &&
      !optsOut(each.annotations) &&
      each.annotations[ANNOTATIONS.secret] !== undefined,
  );
  const isLeftOut = (each: ListedService): boolean =>
    optsOut(each.annotations) || isExcluded(idOf(each));
  const leftOut = listed instanceof KubeError ? undefined : listed.filter(isLeftOut);
  const called = servers.flatMap(({ service, ...rest }) =>
    manages && service ? { ...rest, service } : [],
  );
  const namespaces = new Set(
    [...called.map(({ service }) => service), ...services].map(({ namespace }) => namespace),
  );
  const outcomes = await pLimit(NAMESPACES_AT_ONCE).map(namespaces, (namespace) => {
    const isHere = (at: NamespacedName): boolean => at.namespace === namespace;
    const here = {
      called: called.filter(({ service }) => isHere(service)),
      services: services.filter(isHere),
      exclusions: {
        listed: leftOut?.filter(isHere),
        called: destinations.flatMap(({ service }) => service ?? []).filter(isHere),
        isExcluded,
      },
      recorded: records.filter(isHere).map(({ name }) => name),
    };
    return workOut(run, { view, namespace, ...here }, discovery);
  });

  const managed = outcomes.flatMap((each) => each.managed);
  // Another Secret may be shared with a Service that was not looked at.
  if (concerned && managed.some(({ isShortcut }) => !isShortcut)) return find(run, discovery);
  const wanted = managed.filter(({ spec }) =>
    spec.services.some((each) => run.isWanted(serverName(run, each))),
  );
  const monitored = [
    ...servers.filter(({ service }) => !(manages && service)).map((server) => ({ server })),
    ...outcomes.flatMap((each) => each.monitored),
  ];
  const refusals = outcomes.flatMap((each) => each.refusals);

  return {
    keeps: managed.map(({ spec }) => spec),
    // However many Services ask for a certificate, no webhook's repair waits for them.
    rounds: [true, false].map((isCalled) =>
      wanted.filter((each) => each.isCalled === isCalled).map((each) => taskOf(run, each)),
    ),
    blindSpots: [
      ...(await view.inventory()).unlistable.values(),
      ...(listed instanceof KubeError ? [listed] : []),
    ],
    rest: async () => [
      ...(await judgeMonitored(run, monitored, discovery)),
      ...refusals
        .filter(({ name }) => run.isWanted(name))
        .map((each) => resultOf(run, run.intent ? unmanaged(each) : each)),
      ...nothingSelected(run, 'discovery', selection),
    ],
  };
}

/** One result for each Service. Where several share a Secret, the writes are told once. */
function taskOf(run: SourceRun, { spec, isShortcut }: Managed): Task {
  const asked = run.focus?.kind === 'certificate' ? run.focus.name : spec.name;
  const resultNames = spec.services.map((service) => serverName(run, service));
  const hint = 'Discovery found it. To give it a setting, list it under certificates.';
  return {
    spec,
    isReadOnly: isShortcut,
    isInDoubt: !isShortcut,
    conclude: ({ result }) =>
      Promise.resolve(
        result.state === 'Broken'
          ? {
              ...result,
              message: `${result.message}
${hint}`,
            }
          : result,
      ),
    resultNames,
    report: (results) =>
      results.flatMap((result, index) => {
        const name = resultNames[index] ?? '';
        return run.isWanted(name)
          ? { ...result, name, actions: name === asked ? result.actions : [] }
          : [];
      }),
  };
}

async function judgeMonitored(
  run: SourceRun,
  all: readonly Monitored[],
  { template }: Discovery,
): Promise<Result[]> {
  // Another source may have written to their callers since they were found.
  const found = all.length > 0 ? await destinationsIn(run.view, namespaceIn(run.scope)) : [];
  const fresh = new Map(found.map((each) => [each.id, each]));
  const results = all.map(async ({ server, objection, status }) => {
    const name = server.service ? serverName(run, server.service) : server.id;
    if (!run.isWanted(name)) return [];
    const destinations = [fresh.get(server.id) ?? []].flat();
    const result = await judgeUnmanaged(run, { name, destinations, lifetimes: template, status });
    const note =
      objection &&
      `Only monitored, because ${objection}. To manage it, list it under certificates.`;
    const told = note
      ? {
          ...result,
          message: `${result.message}
${note}`,
        }
      : result;
    return run.intent ? unmanaged(told) : told;
  });
  return (await Promise.all(results)).flat();
}
