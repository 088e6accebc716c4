// Takes certificates through the planner, unless their verdict is known, and then judges their servers.
import pLimit, { type LimitFunction } from 'p-limit';
import { statusOf } from '../job/failure.js';
import { describesCalls } from '../job/operation.js';
import { isFailure, type Result } from '../job/result.js';
import { idOf } from '../kube/api.js';
import { same } from '../pki/bundle.js';
import { worstOf } from '../servers/verdict.js';
import type { ClusterView } from '../servers/view.js';
import { oncePer } from '../util/memo.js';
import { readAhead } from './apply/observe.js';
import { announce, reconcileAll, type Reconciled, workFor } from './apply/reconcile.js';
import { describerOf, withServedEnd } from './calls.js';
import { recall, type Recalled, remember } from './memory/memory.js';
import { isUnaffected, noteOpen } from './memory/visits.js';
import { crdsToCache, type NeedsBundle, witnessesToCache, writeCache } from './record/cache.js';
import { restartPods } from './restart/apply.js';
import { type Restarts, withRestarts } from './restart/outcome.js';
import { noProgress, type Progress } from './run.js';
import { newWitnesses, ownAmong, type OwnServer, serversOf, withServers } from './served.js';
import type { SourceRun, Task } from './sources/source.js';

export interface JobRun extends SourceRun {
  readonly needsBundle: NeedsBundle;
  /** By name, what the repair of an event's target has begun, until a round takes it up. */
  readonly repaired: Map<string, Progress>;
}

/** The results of each certificate, which follow when its servers have been looked at. */
type Reports = Promise<Result[]>[];

/** Those of a search. Each round waits for the writes of the one before it. */
export async function takeRounds(run: JobRun, rounds: readonly Task[][]): Promise<Reports> {
  const { operation } = run.sweep;
  const mayBeLeft = async (task: Task): Promise<boolean> =>
    !run.repaired.has(task.spec.name) && isUnaffected(run, task);
  const left = new Set<Task>();
  for (const task of rounds.flat()) {
    if (await mayBeLeft(task)) left.add(task);
    else readAhead(run.view, task.spec);
  }

  const reports: Reports = [];
  for (const round of rounds) {
    const tasks: Task[] = [];
    for (const task of round) {
      // An earlier round may have replaced its CA.
      if (!left.has(task) || (task.signedWith && !(await mayBeLeft(task)))) tasks.push(task);
      else if (operation.kind === 'reconcile')
        for (const name of task.resultNames ?? [task.spec.name]) operation.onUnaffected?.(name);
    }
    reports.push(...(await takeRound(run, tasks)));
  }
  return reports;
}

/** Resolves once the writes are done. */
export async function takeRound(run: JobRun, tasks: readonly Task[]): Promise<Reports> {
  if (tasks.length === 0) return [];
  const listing = run.view.inventory().catch(() => undefined);
  for (const task of tasks) readAhead(run.view, task.spec);
  const inventory = await listing;
  // Whoever is judged keeps the cache of CRDs up to date.
  const mayRecall = inventory && !crdsToCache(inventory, run.needsBundle);
  const known = await Promise.all(
    tasks.map(async (task) =>
      mayRecall && !run.repaired.has(task.spec.name) ? recall(run, task) : undefined,
    ),
  );
  const judged = await judge(
    run,
    tasks.filter((_, index) => !known[index]),
  );
  return tasks.flatMap((task, index) =>
    known[index] ? giveAgain(run, task, known[index]) : judged.splice(0, 1),
  );
}

async function judge(run: JobRun, tasks: readonly Task[]): Promise<Reports> {
  if (tasks.length === 0) return [];
  const work = tasks.map((task) => {
    const progress = run.repaired.get(task.spec.name);
    run.repaired.delete(task.spec.name);
    noteOpen(run, task);
    const intent = task.isExempt ? undefined : run.intent;
    return workFor(task.spec, { ...task, intent, progress });
  });

  const reports: Reports = [];
  for (const [index, reconciled] of (await reconcileAll(run, work)).entries()) {
    const task = tasks[index];
    if (!task) continue;
    const result = (await task.conclude?.(reconciled)) ?? reconciled.result;
    reports.push(report(run, task, { ...reconciled, result }));
  }
  return reports;
}

/** The certificates of a cluster are written one at a time, however late they turn out to need it. */
const queueOf = oncePer<ClusterView, LimitFunction>(() => pLimit(1));

async function giveAgain(run: JobRun, task: Task, known: Recalled): Promise<Result[]> {
  if (!(await known.confirm()))
    return (await Promise.all(await queueOf(run.view)(() => judge(run, [task])))).flat();
  const about = {
    cluster: run.cluster.name,
    kind: 'Certificate',
    name: task.spec.name,
    actions: [],
  } as const;
  return told(
    task,
    known.results.map((result) => ({ ...result, ...about })),
  );
}

/** The ids of the servers that get a result each. Undefined stands for all of them. */
function subjectsOf({ spec, resultNames }: Task): (string | undefined)[] {
  return resultNames ? spec.services.map(idOf) : [undefined];
}

function told(task: Task, results: Result[]): Result[] {
  return task.report?.(results) ?? results;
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
  if (run.intent?.kind === 'release' || (operation.kind === 'status' && operation.secretsOnly))
    return told(
      task,
      subjectsOf(task).map(() => result),
    );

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

    const now = run.view.now();
    const describe = describesCalls(operation) ? describerOf(spec, result, look, now) : undefined;
    function resultOn(id: string | undefined): Result {
      const own = servers.filter(({ server }) => id === undefined || server.id === id);
      const served = withServers(result, spec, own, restarts, now, describe);
      const judged = withServedEnd(
        withRestarts(served, restarts, run.api.clockOffset().offset),
        result,
      );
      // A hook waits for no pod: the install may be what brings them up.
      return isHook && !run.intent && result.ready && !isFailure(result)
        ? { ...judged, failsNoHook: true, awaits: undefined }
        : judged;
    }
    const results = subjectsOf(task).map(resultOn);

    const crds = crdsToCache(await run.view.inventory(), run.needsBundle);
    const witnesses = newWitnesses(servers);
    // Anyone may have a certificate that nothing calls, and is not told of the cluster's CRDs.
    const isTenants = spec.names === 'observed' && verdict?.reason === 'NoTargets';
    const mayWrite = run.mode === 'apply' && verdict?.writable && verdict.state !== 'Broken';
    const entries = [
      crds && !isTenants ? crds : [],
      witnesses ? witnessesToCache(witnesses) : [],
    ].flat();
    const visited = look && { look, servers, results, entries: mayWrite ? entries : undefined };
    const remembered = visited && (await remember(run, task, visited));
    const cached = mayWrite
      ? await writeCache(run.api, spec, [...entries, ...(remembered ? [remembered] : [])])
      : [];
    const actions = [...result.actions, ...progress.actions, ...cached];
    return told(
      task,
      results.map((each) => ({ ...each, actions })),
    );
  } catch (error) {
    return told(
      task,
      subjectsOf(task).map(() => ({
        ...result,
        actions: [...result.actions, ...progress.actions],
        ...worstOf([result, ...(isFailure(result) ? [] : [statusOf(error)])]),
      })),
    );
  }
}
