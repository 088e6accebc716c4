// The loop of one certificate: decide, take one step, and read again.
import { ReconcileError } from '../../job/failure.js';
import type { Intent } from '../../job/operation.js';
import type { Result } from '../../job/result.js';
import { requestFailure } from '../../kube/errors.js';
import { type Inventory, refreshCached } from '../../servers/inventory.js';
import { decide, type Decision } from '../plan/plan.js';
import type { Inputs } from '../plan/situation.js';
import type { BundlePropagation, Snapshot } from '../plan/snapshot.js';
import type { Step } from '../plan/step.js';
import { type CertificateRun, noProgress, type Progress, timeIn } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import { claimedIn, settleClaims } from './claims.js';
import { blockersIn, type Breaker, breakerFor } from './deadlock/breaker.js';
import { forSecretOf } from './deadlock/passages.js';
import { explainRefusal } from './deadlock/refused-write.js';
import { evidenceFor } from './evidence.js';
import { execute } from './execute.js';
import { type PlannersLook, type Observation, observe, observeAgain } from './observe.js';
import { afterFailure } from './ordering.js';
import { proofFor } from './proof.js';
import { release } from './release.js';

/** A whole CA rotation takes about ten. */
const MAX_ROUNDS = 40;

export type Outcome = Pick<
  Result,
  'state' | 'reason' | 'message' | 'resumeAt' | 'awaits' | 'ready'
>;

/** One certificate in one run. */
export interface Work {
  readonly spec: CertificateSpec;
  readonly intent: Intent | undefined;
  /** What its spec rests on is enough to find that all is well, and not for a write. */
  readonly isReadOnly: boolean;
  readonly progress: Progress;
  /** The first and the latest, so that a failure can still report the expiry. */
  readonly looks: PlannersLook[];
  readonly warnings: Set<string>;
}

const ofRecordAlone = ({ kind }: Step): boolean => ['record', 'stage', 'order'].includes(kind);

/**
 * Whether a step may rest on the view, and not on a new reading. `isOrdered`: this run has read the
 * Secret and the record in order, and written nothing but the record since. Each such write is refused
 * if the record has changed. While there is no Secret, so is its creation, and no leaf can be lost.
 */
function mayRestOnView(
  step: Step,
  { secret, recordSecret }: Observation,
  isOrdered: boolean,
): boolean {
  if (secret) return isOrdered && step.kind === 'record';
  const isOwn = ofRecordAlone(step) || step.kind === 'issue' || step.kind === 'deliver';
  return isOwn && (isOrdered || !recordSecret);
}

/** Whether a first look shows that there is nothing to do, and nothing amiss. */
export async function isSettled(run: CertificateRun, spec: CertificateSpec): Promise<boolean> {
  const inventory = await run.view.inventory();
  const { snapshot } = await observe(run, inventory, spec, { isFirstLook: true });
  const issuer = await spec.issuer?.state(run);
  const decision = decide({
    snapshot,
    spec,
    journal: noProgress(),
    intent: run.intent,
    issuer,
    ...timeIn(run),
  });
  return !run.intent && !snapshot.record?.staged && isAtRest(decision);
}

function isAtRest({ approved, verdict }: Decision): boolean {
  return !approved && ['Healthy', 'Unknown', 'Skipped'].includes(verdict.state);
}

/**
 * Reads, decides and takes one step, until there is nothing left to do now. `overtaken` says that
 * another run has worked on this certificate since the view was read.
 */
export async function settle(
  run: CertificateRun,
  work: Work,
  overtaken: boolean,
): Promise<Outcome> {
  const inventory = await run.view.inventory();
  const breaker = breakerFor(run, work.spec, inventory, work.progress, forSecretOf(work.spec));
  const steps = takeSteps(run, inventory, work, overtaken, breaker);
  await steps.catch(() => undefined);
  return (await breaker.close()) ?? steps;
}

async function takeSteps(
  run: CertificateRun,
  inventory: Inventory,
  work: Work,
  overtaken: boolean,
  breaker: Breaker,
): Promise<Outcome> {
  const { spec, progress, looks, warnings } = work;
  // The planner only judges what is to be released.
  const isReleasing = work.intent?.kind === 'release' && spec.mode === 'manage';
  const intent = isReleasing ? undefined : work.intent;
  const deferring = !run.sweep.gate.mayStart(run.cluster.name, spec.name);
  const { configuredAt } = run.sweep.fleet;
  const includeDetails = run.sweep.operation.kind !== 'reconcile';
  const propagationOf = propagationFor(run, spec);
  const doubtOf = intent?.kind === 'retire' && !intent.force ? proofFor(run, spec) : undefined;
  const evidenceOf = evidenceFor(run, spec);

  const first =
    overtaken || isReleasing
      ? undefined
      : await observe(run, inventory, spec, { isFirstLook: true });
  let identity = first?.identity;
  let issuer = await spec.issuer?.state(run);
  let isOrdered = progress.hasReadInOrder === true && !overtaken;
  let fromView = isOrdered || !first?.snapshot.record?.staged ? first : undefined;

  for (let round = 0; round < MAX_ROUNDS; round++) {
    const unordered = fromView;
    fromView = undefined;
    const observation = unordered ?? (await observeAgain(run, inventory, spec, identity));
    if (!observation) continue;
    isOrdered ||= !unordered;
    const { snapshot } = observation;
    ({ identity } = observation);

    const propagation = await propagationOf(snapshot);
    const unprovenReason = await doubtOf?.(observation);
    const given = { snapshot, spec, journal: progress, intent, deferring, issuer, propagation };
    let inputs: Inputs = {
      ...given,
      unprovenReason,
      includeDetails,
      configuredAt,
      ...timeIn(run),
    };
    const unasked = decide(inputs);
    const pods = await evidenceOf(observation, unasked);
    if (pods) inputs = { ...inputs, pods, ...timeIn(run) };
    const decision = pods ? decide(inputs) : unasked;
    const { approved, verdict } = decision;
    // Reads in no order may show a fault that is only another run's work, half seen.
    const isSafe = approved && mayRestOnView(approved.step, observation, isOrdered);
    if (unordered && !isAtRest(decision) && !isSafe) continue;
    looks.splice(1, 1, { observation, verdict, inputs });
    for (const warning of observation.warnings) warnings.add(warning);
    const notesRepair = approved?.step.kind === 'record' && progress.unrecorded.length > 0;
    if (run.mode === 'status' || (approved && work.isReadOnly && !notesRepair)) return verdict;

    if (isReleasing) {
      const outcome = await release(run, spec, observation, verdict, progress);
      if (outcome) return outcome;
      continue;
    }
    if (!approved) {
      const released = verdict.writable
        ? await settleClaims(run.api, claimedIn(spec, observation), progress)
        : undefined;
      for (const warning of released?.warnings ?? []) warnings.add(warning);
      if (released?.stale) continue;
      return verdict;
    }

    // The cache is in other certificates' records, so whoever can write one could hide a caller.
    const isNewLeaf = approved.step.kind === 'issue' || approved.step.kind === 'deliver';
    // Likewise a watch that lags, where there is a leaf to lose.
    if (isNewLeaf && observation.secret && (await run.view.relist())) continue;
    if (isNewLeaf && (await refreshCached(run.api, inventory))) continue;

    const isWritten = await execute({ run, spec, observation, progress }, approved).then(
      () => true,
      async (error: unknown) => {
        // All that needs no signature is still to be done.
        const failed = afterFailure(issuer, error);
        if (failed) return void (issuer = failed);
        const failure = requestFailure(error);
        const deleted =
          failure.code === 'NotFound' && (observation.secret ?? observation.recordSecret);
        if (failure.code === 'Stale' || deleted) return;
        const refusal = explainRefusal(failure, { spec, observation, verdict });
        if (
          refusal.reason !== 'AdmissionDeadlock' ||
          !(await breaker.force(blockersIn(observation, failure)))
        )
          throw refusal;
      },
    );
    // The reply has shown all that changed. Whoever undoes our work does so to a Secret or a target.
    if (isWritten && (ofRecordAlone(approved.step) || (isNewLeaf && !observation.secret))) {
      isOrdered = true;
      fromView = await observe(run, inventory, spec, { isFirstLook: true });
    }
  }
  throw new ReconcileError(
    'NotSettled',
    'The objects kept changing during this run. The next one goes on from here.',
  );
}

/** Brings a staged CA to the trust bundles, once in a run. */
function propagationFor(
  run: CertificateRun,
  spec: CertificateSpec,
): (snapshot: Snapshot) => Promise<BundlePropagation | undefined> {
  const asked = new Map<string, BundlePropagation & { since: number | undefined }>();
  return async ({ record, secret }) => {
    const staged = record?.staged;
    if (!staged || secret?.paused || spec.mode === 'monitor') return undefined;
    const { fingerprint } = staged.certificate;
    const since = staged.held?.since;
    const first = asked.get(fingerprint) ?? {
      since,
      ...(await run.syncBundles(run, spec.name, staged.certificate)),
    };
    asked.set(fingerprint, first);
    // Drift counts until the wait has been started again.
    return { ...first, drifted: first.drifted && since === first.since };
  };
}
