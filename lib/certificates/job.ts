// The certificates of one cluster, from all their sources: one view, one keeper for each Secret and
// each caBundle, one planner, and then one verdict on each server.
import { mirrors } from '../clusters/mirrors.js';
import { statusOf } from '../job/failure.js';
import { itemsIn, type Job } from '../job/job.js';
import { intentOf, type Probing } from '../job/operation.js';
import type { Result, Status } from '../job/result.js';
import type { Run } from '../job/run.js';
import type { NamespacedName } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { RECORD_SUFFIX } from '../servers/secret.js';
import { notAllFound } from '../servers/verdict.js';
import { type ClusterView, createView } from '../servers/view.js';
import { once } from '../util/memo.js';
import { HOUR } from '../util/time.js';
import { digest } from '../util/values.js';
import { cleanUp } from './apply/cleanup.js';
import { forget } from './memory/memory.js';
import { cachedCrds, type NeedsBundle } from './record/cache.js';
import { type JobRun, takeRound, takeRounds } from './rounds.js';
import type { SyncBundles } from './run.js';
import { whileInstalling } from './sources/installing.js';
import { besideInjection } from './sources/keepers.js';
import { ALL, isFoundName, isWithin, scopeFor } from './sources/names.js';
import { type CertificateSource, type Found, resultOf, type SourceRun } from './sources/source.js';
import { callsService } from './spec.js';
import { repairFirst, within, withRepairs } from './target-event.js';

export interface CertificatesSettings {
  /** The listed ones first. An earlier one keeps what a later one would claim too. */
  readonly sources: readonly CertificateSource[];
  /** The Secrets that trust bundles write, in any namespace. */
  readonly bundleSecrets: readonly string[];
  readonly syncBundles: SyncBundles;
  /** False: no pod is contacted, unless a command asks for that. */
  readonly live: boolean;
}

export function certificatesJob(settings: CertificatesSettings): Job<CertificateSource> {
  const { sources, live } = settings;
  return {
    about: { kind: 'Certificate', name: ALL },
    configured: sources,
    items(run) {
      const all = itemsIn(run.cluster, sources);
      const hasScope = scopeOf(run, sources) !== undefined;
      const isAsked = ({ listed }: CertificateSource): boolean =>
        listed
          ? isInFocus(run, listed.name) &&
            !(listed.mode === 'monitor' && intentOf(run.sweep.operation))
          : hasScope;
      return Promise.resolve(all.filter(isAsked));
    },
    async reconcile(given, asked) {
      const run = sourceRun(given, asked, settings);
      const injector = itemsIn(run.cluster, sources).find(({ injected }) => injected);
      return reconcile({ ...run, neighbours: await besideInjection(run, injector) }, asked);
    },
    permissions: (source) => source.permissions(live),
    hubPermissions: (source) => source.hubPermissions(),
    watches: (source) => source.watches(),
  };
}

function isInFocus({ focus, sweep, cluster }: Run, name: string): boolean {
  if (focus?.kind === 'certificate') return focus.name === name;
  if (focus?.kind === 'admitted') return sweep.gate.mayStart(cluster.name, name);
  return !focus || focus.kind === 'certificates' || focus.kind === 'target';
}

/** What the sources that search are to cover. Undefined: nothing. */
function scopeOf({ focus }: Run, sources: readonly CertificateSource[]): string | undefined {
  if (!focus || focus.kind === 'admitted' || (focus.kind === 'certificates' && focus.found))
    return ALL;
  if (focus.kind === 'discovery') return scopeFor(focus);
  if (focus.kind === 'target') return focus.scopes && ALL;
  if (focus.kind !== 'certificate' || sources.some(({ listed }) => listed?.name === focus.name))
    return undefined;
  return isFoundName(focus.name) ? focus.name : undefined;
}

/**
 * `status` asks every pod, and anything else only where it must. A run on a schedule has no memory of
 * when it last asked, so in each hour one of them does.
 */
function probingOf({ sweep: { operation }, cluster }: Run, isLive: boolean): Probing {
  if (operation.kind === 'status' && operation.probing)
    return operation.probing === 'ifNeeded' && !isLive ? 'never' : operation.probing;
  if (!isLive) return 'never';
  const schedule = operation.kind === 'reconcile' ? operation.schedule : undefined;
  const phase = (): number => parseInt(digest(cluster.name).slice(0, 8), 16);
  const isItsTurn = schedule && (schedule.startedAt + phase()) % HOUR < schedule.interval;
  return operation.kind === 'status' || isItsTurn ? 'always' : 'ifNeeded';
}

function sourceRun(
  run: Run,
  asked: readonly CertificateSource[],
  settings: CertificatesSettings,
): JobRun {
  const { sources, bundleSecrets, syncBundles, live } = settings;
  const all = itemsIn(run.cluster, sources);
  const listed = all.flatMap((source) => source.listed ?? []);
  const needsBundle: NeedsBundle = ({ host }) =>
    listed.length < all.length || listed.some((spec) => callsService(host, spec));
  const mirror = run.mode === 'apply' ? mirrors.get(run.cluster) : undefined;
  const api = mirror?.noting(run.api) ?? run.api;
  // A sweep reads everything. It is all there is where a gateway holds back a watch's events.
  const isTrusted = run.focus?.isFromWatch === true;
  const mirroring = mirror && { mirror, isTrusted, since: mirror.moment() };
  const view: ClusterView = createView(
    { ...run, api, mirroring },
    run.clock,
    async (wanted, others) => {
      const secrets = await Promise.all(asked.map((source) => source.recorded(view, others)));
      return cachedCrds(view, secrets.flat(), wanted, needsBundle);
    },
  );
  // The hub may be a member too, and nothing tells which.
  const ofIssuers = once(() => sources.flatMap((source) => source.hubPermissions()));

  return {
    ...run,
    api,
    view,
    repaired: new Map(),
    needsBundle,
    syncBundles,
    since: run.locks.moment(),
    intent: intentOf(run.sweep.operation),
    probing: probingOf(run, live),
    neighbours: listed,
    scope: scopeOf(run, sources) ?? ALL,
    isWanted: (name) => run.focus?.kind === 'discovery' || isInFocus(run, name),
    isNamed: () => false,
    isTaken: (secret, { unlessMonitored = false } = {}) =>
      bundleSecrets.includes(secret.name) ||
      ofIssuers().some(
        ({ namespace, name }) => namespace === secret.namespace && name === secret.name,
      ) ||
      isAmong(
        listed.flatMap((spec) => (unlessMonitored && spec.mode === 'monitor' ? [] : spec.secret)),
        secret,
      ),
  };
}

/** With their records. */
function isAmong(secrets: readonly NamespacedName[], { namespace, name }: NamespacedName): boolean {
  return secrets.some(
    (each) => each.namespace === namespace && [each.name, each.name + RECORD_SUFFIX].includes(name),
  );
}

async function reconcile(given: JobRun, asked: readonly CertificateSource[]): Promise<Result[]> {
  if (given.sweep.operation.kind === 'cleanup') return cleanUpAfter(given, asked);
  const { run, scopes } = await repairFirst(given, asked);
  const isConcerned = ({ name }: CertificateSource): boolean =>
    run.focus?.kind !== 'target' || run.repaired.has(name);
  const listed = await Promise.all(
    asked.filter((each) => each.listed && isConcerned(each)).map((source) => source.find(run)),
  );
  const searching = asked.filter((source) => !source.listed);

  // No repair of a listed certificate waits for a search, and no write for a pod's answer.
  const own = await takeRound(
    run,
    listed.flatMap(({ rounds }) => rounds.flat()),
  );
  const found: Result[] = [];
  for (const scope of searching.length > 0 ? scopes : [])
    found.push(
      ...(await search(run.focus?.kind === 'target' ? within(run, scope) : run, searching)),
    );
  const results = (await Promise.all(own)).flat();

  // A run with no focus comes to the bundles anyway. Here they must not keep a retired CA.
  const isAlone = run.focus && run.mode === 'apply' && run.intent?.kind !== 'release';
  const changed = isAlone ? results.filter(({ actions }) => actions.length > 0) : [];
  await Promise.all(changed.map(({ name }) => run.syncBundles(run, name)));

  // A request for all is for those that certrotor manages.
  const isForAll = run.intent && run.focus?.kind === 'certificates';
  return [...results, ...withRepairs(run, found)].map((result) =>
    isForAll && result.reason === 'OnlyMonitored' ? { ...result, state: 'Skipped' } : result,
  );
}

async function search(given: JobRun, sources: readonly CertificateSource[]): Promise<Result[]> {
  const failed = (error: unknown): Result[] => [
    resultOf(given, { name: given.scope, ...statusOf(error) }),
  ];
  const results: Result[] = [];
  const all: Found[] = [];
  let run = given;

  for (const source of sources) {
    const found = await source
      .find(run)
      .catch((error: unknown) => void results.push(...failed(error)));
    // What a later source would take may be this one's.
    if (!found) break;
    all.push(found);
    const { isTaken, isNamed, neighbours } = run;
    const names = new Set(found.names);
    run = {
      ...run,
      neighbours: [...neighbours, ...found.keeps],
      isTaken: (secret, options) =>
        isTaken(secret, options) || isAmong(found.secrets ?? [], secret),
      isNamed: (name) => isNamed(name) || names.has(name),
    };
  }

  const depth = Math.max(0, ...all.map(({ rounds }) => rounds.length));
  const rounds = Array.from({ length: depth }, (_, round) =>
    all.flatMap((found) => found.rounds[round] ?? []),
  );
  const names = new Set(
    [...given.neighbours, ...rounds.flat().map(({ spec }) => spec)].map(({ name }) => name),
  );
  const wasSought = (name: string): boolean =>
    isWithin(run.scope, name) && (run.concerned?.some((spec) => spec.name === name) ?? true);
  forget(run, (name) => wasSought(name) && !names.has(name));
  const reports = await takeRounds(run, rounds);
  for (const found of all) results.push(...((await found.rest?.().catch(failed)) ?? []));
  results.unshift(...(await Promise.all(reports)).flat());

  const rest = restOf(
    run,
    results,
    all.flatMap(({ blindSpots = [] }) => blindSpots),
  );
  if (rest) results.push(resultOf(run, { name: run.scope, ...rest }));
  const told = await whileInstalling(
    run,
    results,
    all.flatMap(({ objects = [] }) => objects),
  );
  return told.map((result) => ({ ...result, discovered: true }));
}

/** The verdict on whatever in the scope has had none. */
function restOf(
  { focus, scope, sweep }: SourceRun,
  results: readonly Result[],
  blindSpots: readonly KubeError[],
): Status | undefined {
  const isForOne = focus?.kind === 'certificate';
  if (focus?.kind === 'admitted' || (isForOne && results.length > 0)) return undefined;
  if (blindSpots.length > 0) return notAllFound(blindSpots);
  if (!isForOne || sweep.operation.kind === 'reconcile') return undefined;
  const message = `No ${scope} is found here. It may be listed under another name, or left out.`;
  return { state: 'Skipped', reason: 'NotDiscovered', message };
}

async function cleanUpAfter(
  run: SourceRun,
  sources: readonly CertificateSource[],
): Promise<Result[]> {
  const results: Result[] = [];
  for (const source of sources) {
    const specs = await source.leftovers(run);
    const message = 'There is nothing to remove: no record is for this Service.';
    const nothing = resultOf(run, {
      name: run.scope,
      state: 'Healthy',
      reason: 'CleanedUp',
      message,
    });
    const own = specs?.length === 0 ? [nothing] : await cleanUp(run, specs ?? []);
    results.push(
      ...own.map((result) => (source.listed ? result : { ...result, discovered: true as const })),
    );
  }
  const rest = restOf(run, results, []);
  return rest ? [{ ...resultOf(run, { name: run.scope, ...rest }), discovered: true }] : results;
}
