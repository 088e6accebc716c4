import { ReconcileError } from '../../job/failure.js';
import type { Result } from '../../job/result.js';
import { requestFailure } from '../../kube/errors.js';
import { blockersIn, type Breaker, breakerFor } from './deadlock/breaker.js';
import type { FirstLook } from '../observe/first-look.js';
import { observe, observeAgain } from './observe.js';
import { decide } from '../plan/plan.js';
import type { CertificateSpec } from '../spec.js';
import type { Verdict } from '../plan/checks/verdict.js';
import { type CertificateRun, timeIn } from '../run.js';
import { execute } from './execute.js';
import { afterFailure } from './ordering.js';
import type { Progress } from './progress.js';
import { propagationFor } from './propagation.js';
import { explainRefusal } from './refused-write.js';
import { release } from './release.js';
import { releaseClaims } from './release-claims.js';
import { proberFor, withServed } from './served.js';
import { withTrail } from './trail.js';

/** A whole CA rotation takes about ten. */
const MAX_ROUNDS = 40;

export type Outcome = Pick<Result, 'state' | 'reason' | 'message' | 'resumeAt' | 'ready'>;

/** One certificate in one run. */
export interface Work {
  readonly spec: CertificateSpec;
  readonly progress: Progress;
  /** Every verdict so far, so that a failure can still report the expiry. */
  readonly verdicts: Verdict[];
  readonly warnings: Set<string>;
}

/**
 * Reads, decides and takes one step, until there is nothing left to do now. `overtaken` says that
 * another run has worked on this certificate since the first look. Undefined for one that was found
 * by a shortcut, and needs more than a look.
 */
export async function settle(
  run: CertificateRun,
  firstLook: FirstLook,
  work: Work,
  overtaken: boolean,
): Promise<Outcome | undefined> {
  const breaker = breakerFor(run, work.spec, firstLook.inventory, work.progress);
  const steps = takeSteps(run, firstLook, work, overtaken, breaker);
  await steps.catch(() => undefined);
  return (await breaker.close()) ?? steps;
}

async function takeSteps(
  run: CertificateRun,
  firstLook: FirstLook,
  { spec, progress, verdicts, warnings }: Work,
  overtaken: boolean,
  breaker: Breaker,
): Promise<Outcome | undefined> {
  const { api } = run;
  // The planner only judges what is to be released.
  const isReleasing = run.intent?.kind === 'release' && spec.mode === 'manage';
  const intent = isReleasing ? undefined : run.intent;
  const { inventory } = firstLook;
  const cluster = run.cluster.name;
  const deferring = !run.sweep.gate.mayStart(cluster, spec.name);
  const takesStock = run.sweep.operation.kind !== 'reconcile';
  const servedIn = proberFor(run, spec);
  const propagationOf = propagationFor(run, spec);
  const first =
    overtaken || isReleasing
      ? undefined
      : await observe({ ...run, api: firstLook.api }, inventory, spec);
  let server = first?.server;
  let issuer = await spec.issuer?.state(run);

  for (let round = 0; round < MAX_ROUNDS; round++) {
    const unordered = round === 0 && !first?.snapshot.record?.staged ? first : undefined;
    if (!unordered && spec.found === 'shortcut') return undefined;
    const observation = unordered ?? (await observeAgain(run, inventory, spec, server));
    if (!observation) continue;
    const { snapshot } = observation;
    ({ server } = observation);
    const propagation = await propagationOf(snapshot);
    const served = await servedIn(snapshot);
    const hasNoPods = spec.services.length + snapshot.targets.length === 0;
    const unprovenReason =
      served?.state === 'Healthy' || hasNoPods
        ? undefined
        : (served?.message ?? 'it is not known what the pods serve');
    const inputs = { snapshot, spec, journal: progress, intent, deferring, issuer, propagation };
    const { step, verdict } = decide({ ...inputs, unprovenReason, takesStock, ...timeIn(run) });
    // Reads in no order may show a fault that is only another run's work, half seen.
    if (unordered && (step ?? !['Healthy', 'Skipped'].includes(verdict.state))) continue;

    verdicts.push(verdict);
    for (const warning of observation.warnings) warnings.add(warning);
    if (run.mode === 'status') return withServed(verdict, served);
    if (isReleasing) {
      const outcome = await release(api, spec, observation, verdict, progress);
      if (outcome) return outcome;
      continue;
    }
    if (!step) {
      const released = verdict.writable
        ? await releaseClaims(api, spec, observation, progress)
        : undefined;
      for (const warning of released?.warnings ?? []) warnings.add(warning);
      if (released?.stale) continue;
      return verdict;
    }
    const before = progress.actions.length;
    await execute({ run, spec, observation, progress }, step).catch(async (error: unknown) => {
      // All that needs no signature is still to be done.
      const failed = afterFailure(issuer, error);
      if (failed) return void (issuer = failed);
      const failure = requestFailure(error);
      const deleted =
        failure.code === 'NotFound' && (observation.secret ?? observation.recordSecret);
      if (failure.code === 'Stale' || deleted) return;
      const refusal = explainRefusal(failure, { cluster, spec, observation, verdict });
      if (
        refusal.reason !== 'AdmissionDeadlock' ||
        !(await breaker.force(blockersIn(observation, failure)))
      )
        throw refusal;
    });
    const made = progress.actions.splice(before);
    progress.actions.push(...made.map((action) => withTrail(action, step, snapshot)));
  }
  throw new ReconcileError(
    'NotSettled',
    'The objects kept changing during this run. The next one goes on from here.',
  );
}
