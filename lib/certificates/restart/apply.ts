// Takes one certificate's pods through the rule, once its own writes are done and they have answered.
import { KubeError, requestFailure } from '../../kube/errors.js';
import { same } from '../../pki/bundle.js';
import { witnessesOf } from '../../servers/probe.js';
import type { Server } from '../../servers/server.js';
import { isRollingOut, type Workload, workloadObject } from '../../servers/workloads.js';
import { once } from '../../util/memo.js';
import type { Look } from '../apply/observe.js';
import type { Turn } from '../record/record.js';
import type { CertificateRun, Progress } from '../run.js';
import { ownAmong, secretFor, serversOf } from '../served.js';
import type { CertificateSpec } from '../spec.js';
import { type Case, caseOf, type Subject } from './case.js';
import { noteRestarts, restart, type RestartContext } from './execute.js';
import type { Goal } from './lag.js';
import type { Restarts } from './outcome.js';
import { planRestart, type Standing } from './plan.js';
import { type Sighting, sightingOf } from './sighting.js';
import { readSubjects } from './subjects.js';
import { begunIn, readTurns, turnOf } from './turns.js';

/** One restart is decided at a time in a cluster. No certificate can have this name. */
const TURN = '(restart)';

/** Undefined where certrotor may not write, or the Secret has no leaf to follow. */
export async function restartPods(
  run: CertificateRun,
  spec: CertificateSpec,
  look: Look | undefined,
  { servers, askedAt }: { readonly servers: readonly Server[]; readonly askedAt: number },
  progress: Progress,
): Promise<Restarts | undefined> {
  const goal = look && goalOf(spec, look, servers);
  if (!goal) return undefined;
  const sighting = await sightingOf(run.view, servers, goal);
  const { lags, deserted, hasOutage } = sighting;
  const { restartOwed, restarts = [], pastLeaves = [] } = goal.record;
  const outcome = {
    standings: [],
    warnings: [],
    lags,
    restartedAt: restarts.at(-1)?.at,
    isOutdated: false,
  };
  // The note of a restart is not enough to go by: a webhook that is down may have refused it.
  const mayBeRestarting = hasOutage && restarts.length + pastLeaves.length > 0;
  if (lags.length + deserted.length === 0 && !restartOwed && !mayBeRestarting) return outcome;

  const context = { run, spec, goal, look, progress };
  return {
    ...outcome,
    ...(await run.locks.hold(TURN, 0, () => takeTurn(context, sighting, askedAt))),
  };
}

/** The pods that are known to serve an earlier leaf than the Secret's. */
export async function laggingPods(
  run: CertificateRun,
  spec: CertificateSpec,
  look: Look,
): Promise<string[]> {
  const servers = ownAmong(await serversOf(run, spec, look.observation));
  const goal = goalOf(spec, look, servers);
  const { lags = [] } = goal ? await sightingOf(run.view, servers, goal) : {};
  return lags.flatMap(({ pod, isSeen, isFrozen }) => (isSeen || isFrozen ? pod.metadata.name : []));
}

function goalOf(
  spec: CertificateSpec,
  { verdict, observation }: Look,
  servers: readonly Server[],
): Goal | undefined {
  const { reloading } = verdict;
  if (!reloading) return undefined;
  const callers = servers.flatMap((server) => server.callers);
  // In a plan, the servers were seen beside the leaf that the Secret really has.
  const secret =
    servers
      .map((server) => server.secret)
      .find((each) => each.kind === 'found' && same(each.chain[0], reloading.leaf)) ??
    (reloading.record.restartOwed || callers.length > 0
      ? secretFor(spec, observation, callers)
      : undefined);
  if (secret?.kind !== 'found') return undefined;
  const adoptedAt = Date.parse(observation.recordSecret?.metadata.creationTimestamp ?? '') || 0;
  const since = Math.min(
    secret.writtenAt,
    reloading.record.pastLeaves?.at(-1)?.replacedAt ?? Infinity,
  );
  return {
    ...reloading,
    secret,
    since: since < Infinity ? since : adoptedAt,
    hasServed: (endpoint) => secret.witnesses?.includes(witnessesOf(endpoint, secret).own) ?? false,
    callers: new Map(observation.snapshot.targets.map((each) => [each.target, each])),
  };
}

async function takeTurn(
  context: RestartContext,
  sighting: Sighting,
  askedAt: number,
): Promise<Pick<Restarts, 'standings' | 'warnings' | 'isOutdated'>> {
  const { run, spec, goal, look } = context;
  const { view, cluster, sweep, mode } = run;
  const begun = begunIn(view);
  const caseFor = (subject: Subject, others: readonly Turn[] = []): Case =>
    caseOf(subject, {
      spec,
      goal,
      now: view.now(),
      askedAt,
      interval:
        sweep.operation.kind === 'reconcile' ? sweep.operation.schedule?.interval : undefined,
      underWay: [...begun, ...others],
      deferring: !sweep.gate.mayStart(cluster.name, spec.name) && !run.intent,
      isDemanded: look.verdict.reason === 'RetireRefused',
    });

  const { subjects, missing } = await readSubjects(run, spec, goal, sighting);
  const cases = subjects.map((each) => caseFor(each)).sort((a, b) => a.end - b.end);
  for (const { workload, lags, begunAt } of cases)
    if (workload && lags.length > 0 && begunAt !== undefined) begun.push(...turnOf(workload));
  const rollingOut = once(() => readTurns(run));
  const made: Workload[] = [];
  let isOutdated = false;

  async function advance(subject: Subject): Promise<Standing> {
    const alone = planRestart(caseFor(subject));
    const standing = alone.approved ? planRestart(caseFor(subject, await rollingOut())) : alone;
    const { approved } = standing;
    if (!approved || mode === 'status') return standing;

    const workload = await restart(context, approved, subject.lags).catch(requestFailure);
    const undecided = { ...standing, deferrable: undefined };
    if (workload instanceof KubeError) {
      const isRace = workload.code === 'Stale' || workload.code === 'NotFound';
      // Whoever came first may have restarted it.
      if (isRace) begun.push({ object: workloadObject(approved.step.workload), at: view.now() });
      return isRace ? undecided : planRestart(caseFor({ ...subject, refusal: workload.message }));
    }
    if (!workload) return undecided;
    made.push(workload);
    if (approved.step.bypassed.length > 0) isOutdated = mode === 'apply';
    else if (subject.serving > 0 || isRollingOut(workload)) begun.push(...turnOf(workload));
    return mode === 'apply' ? planRestart(caseFor({ ...subject, workload })) : undecided;
  }

  const standings: Standing[] = [];
  for (const each of cases) standings.push(await advance(each));
  const isOwed = standings.some(
    ({ status, isOnItsWay }, index) => cases[index]?.isListed && (status ?? isOnItsWay),
  );
  if (mode !== 'status') await noteRestarts(context, made, isOwed);
  const warnings = missing.map(
    (id) => `${id} is under restart, and does not exist in ${spec.secret.namespace}.`,
  );
  return { standings, warnings, isOutdated };
}
