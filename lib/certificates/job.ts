// The certificates of one cluster, from all their sources: one view, one keeper for each Secret and
// each caBundle, one planner, and then one verdict on each server.
import { statusOf } from '../job/failure.js';
import { itemsIn, type Job } from '../job/job.js';
import { describesCalls, intentOf, type Probing } from '../job/operation.js';
import { isFailure, type Result, type Status } from '../job/result.js';
import type { Run } from '../job/run.js';
import type { NamespacedName } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { same } from '../pki/bundle.js';
import { isCallerKind } from '../servers/kinds.js';
import { RECORD_SUFFIX } from '../servers/secret.js';
import { notAllFound, worstOf } from '../servers/verdict.js';
import { type ClusterView, createView } from '../servers/view.js';
import { once } from '../util/memo.js';
import { HOUR } from '../util/time.js';
import { digest } from '../util/values.js';
import { cleanUp } from './apply/cleanup.js';
import {
  announce,
  reconcileAll,
  type Reconciled,
  repairFirst,
  workFor,
} from './apply/reconcile.js';
import { describerOf, withServedEnd } from './calls.js';
import {
  cachedCrds,
  crdsToCache,
  type NeedsBundle,
  witnessesToCache,
  writeCache,
} from './record/cache.js';
import { restartPods } from './restart/apply.js';
import { type Restarts, withRestarts } from './restart/outcome.js';
import { noProgress, type SyncBundles } from './run.js';
import { newWitnesses, ownAmong, type OwnServer, serversOf, withServers } from './served.js';
import { whileInstalling } from './sources/installing.js';
import { besideInjection } from './sources/keepers.js';
import { ALL, isFoundName, scopeFor } from './sources/names.js';
import {
  type CertificateSource,
  type Found,
  resultOf,
  type SourceRun,
  type Task,
} from './sources/source.js';
import { callsService } from './spec.js';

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

type JobRun = SourceRun & { readonly needsBundle: NeedsBundle };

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
  const view: ClusterView = createView(run, run.clock, async (wanted, others) => {
    const secrets = await Promise.all(asked.map((source) => source.recorded(view, others)));
    return cachedCrds(view, secrets.flat(), wanted, needsBundle);
  });
  // The hub may be a member too, and nothing tells which.
  const ofIssuers = once(() => sources.flatMap((source) => source.hubPermissions()));

  return {
    ...run,
    view,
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

async function reconcile(run: JobRun, asked: readonly CertificateSource[]): Promise<Result[]> {
  if (run.sweep.operation.kind === 'cleanup') return cleanUpAfter(run, asked);
  const listed = await Promise.all(
    asked.filter((source) => source.listed).map((source) => source.find(run)),
  );
  const searching = asked.filter((source) => !source.listed);

  // No repair of a listed certificate waits for a search, and no write for a pod's answer.
  const own = await takeRound(
    run,
    listed.flatMap(({ rounds }) => rounds.flat()),
  );
  const found = searching.length > 0 ? await search(run, searching) : [];
  const results = (await Promise.all(own)).flat();

  // A run with no focus comes to the bundles anyway. Here they must not keep a retired CA.
  const isAlone = run.focus && run.mode === 'apply' && run.intent?.kind !== 'release';
  const changed = isAlone ? results.filter(({ actions }) => actions.length > 0) : [];
  await Promise.all(changed.map(({ name }) => run.syncBundles(run, name)));

  // A request for all is for those that certrotor manages.
  const isForAll = run.intent && run.focus?.kind === 'certificates';
  return [...results, ...found].map((result) =>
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

  const reports: Promise<Result[]>[] = [];
  for (let round = 0; all.some(({ rounds }) => round < rounds.length); round++)
    reports.push(
      ...(await takeRound(
        run,
        all.flatMap(({ rounds }) => rounds[round] ?? []),
      )),
    );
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

/** Resolves once the writes are done. The results follow when the servers have been looked at. */
async function takeRound(given: JobRun, tasks: readonly Task[]): Promise<Promise<Result[]>[]> {
  const { focus, intent } = given;
  const all = new Map(
    tasks.map((task) => [
      workFor(task.spec, { ...task, intent: task.isExempt ? undefined : intent }),
      task,
    ]),
  );
  let work = [...all.keys()];
  let run = given;
  if (focus?.kind === 'target' && isCallerKind(focus.target.kind)) {
    work = await repairFirst(run, work, { ...focus.target, kind: focus.target.kind });
    run = { ...run, since: run.locks.moment() };
  }
  if (work.length === 0) return [];

  const reports: Promise<Result[]>[] = [];
  for (const [index, reconciled] of (await reconcileAll(run, work)).entries()) {
    const task = work[index] && all.get(work[index]);
    if (!task) continue;
    const result = (await task.conclude?.(reconciled)) ?? reconciled.result;
    reports.push(report(run, task, { ...reconciled, result }));
  }
  return reports;
}

/** Never rejects. */
async function report(
  run: JobRun,
  task: Task,
  { result, last, look }: Reconciled,
): Promise<Result[]> {
  const verdict = last?.verdict;
  const { spec, isHook } = task;
  const { operation } = run.sweep;
  const tell = (judge: (id?: string) => Result): Result[] => task.report?.(judge) ?? [judge()];
  if (run.intent?.kind === 'release' || (operation.kind === 'status' && operation.secretsOnly))
    return tell(() => result);

  const progress = noProgress();
  async function followPods(): Promise<{ servers: OwnServer[]; restarts: Restarts | undefined }> {
    const askedAt = run.view.now();
    const servers = await serversOf(run, spec, look?.observation);
    const own = ownAmong(servers);
    const restarts = await restartPods(run, spec, last, { servers: own, askedAt }, progress);
    // A plan foretells the restarts for a leaf that it has only foretold, and says how things stand now.
    const isForetold = !same(look?.verdict.leaf, verdict?.leaf);
    return { servers, restarts: isForetold ? undefined : restarts };
  }

  try {
    let { servers, restarts } = await followPods();
    if (restarts?.isOutdated) {
      run.view.forgetBackends();
      ({ servers, restarts } = await followPods());
    }
    await announce(run, spec, progress.actions);
    const crds = crdsToCache(await run.view.inventory(), run.needsBundle);
    const witnesses = newWitnesses(servers);
    // Anyone may have a certificate that nothing calls, and is not told of the cluster's CRDs.
    const isTenants = spec.names === 'observed' && verdict?.reason === 'NoTargets';
    const entries = [
      crds && !isTenants ? crds : [],
      witnesses ? witnessesToCache(witnesses) : [],
    ].flat();
    const mayWrite = run.mode === 'apply' && verdict?.writable && verdict.state !== 'Broken';
    const actions = [
      ...result.actions,
      ...progress.actions,
      ...(mayWrite ? await writeCache(run.api, spec, entries) : []),
    ];

    const describe = describesCalls(operation)
      ? describerOf(spec, result, look, run.view.now())
      : undefined;
    return tell((id) => {
      const own = servers.filter(({ server }) => id === undefined || server.id === id);
      const served = withServers(
        { ...result, actions },
        spec,
        own,
        restarts,
        run.view.now(),
        describe,
      );
      const judged = withServedEnd(
        withRestarts(served, restarts, run.api.clockOffset().offset),
        result,
      );
      // A hook waits for no pod: the install may be what brings them up.
      return isHook && !run.intent && result.ready && !isFailure(result)
        ? { ...judged, failsNoHook: true, awaits: undefined }
        : judged;
    });
  } catch (error) {
    return tell(() => ({
      ...result,
      actions: [...result.actions, ...progress.actions],
      ...worstOf([result, ...(isFailure(result) ? [] : [statusOf(error)])]),
    }));
  }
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
