// Takes some certificates of one cluster through the planner, each under its lock.
import { statusOf } from '../../job/failure.js';
import { type Action, messageWithTrail, type Result } from '../../job/result.js';
import { isClusterWide, KubeError } from '../../kube/errors.js';
import { leaveEvents } from '../../kube/resources/core.js';
import { refresh } from '../../servers/inventory.js';
import { createLocks } from '../../util/async.js';
import { shuffled } from '../../util/values.js';
import { recordLocation } from '../record/format.js';
import { type CertificateRun, noProgress, skewWarning, timeIn } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import { unreadTargets } from './attribution.js';
import { type PlannersLook, readAhead } from './observe.js';
import { repairAhead } from './repair.js';
import { type Outcome, settle, type Work } from './settle.js';

export interface Reconciled {
  readonly result: Result;
  /** In a plan, that after its writes. Undefined if the cluster could not be read. */
  readonly last: PlannersLook | undefined;
  /** How the cluster is: in a plan, before its writes. */
  readonly look: PlannersLook | undefined;
}

export function workFor(
  spec: CertificateSpec,
  given: Partial<Pick<Work, 'intent' | 'isReadOnly' | 'progress'>>,
): Work {
  const { intent, isReadOnly = false, progress = noProgress() } = given;
  return { spec, intent, isReadOnly, progress, looks: [], warnings: new Set() };
}

/** One for each, in the order given, whatever goes wrong with the cluster. */
export async function reconcileAll(
  run: CertificateRun,
  all: readonly Work[],
): Promise<Reconciled[]> {
  const { view } = run;
  const outcomes = new Map<Work, Outcome>();
  const locks = run.mode === 'apply' ? run.locks : createLocks();
  const specs = all.map(({ spec }) => spec);
  let failure: unknown;

  try {
    const listing = view.inventory();
    for (const spec of specs) readAhead(view, spec);
    const inventory = await listing;
    await refresh(run.api, inventory, unreadTargets(inventory, specs));
    if (run.mode === 'apply' && !run.intent && specs.some(({ issuer }) => issuer?.isRemote))
      for (const work of all) await repairAhead(run, inventory, work);

    for (const work of shuffled(all)) {
      const { spec, progress } = work;
      // The sweep keeps the answer. Under the lock, the wait for it would hold up an event's repair.
      if (spec.issuer?.isRemote) await spec.issuer.state(run);
      const settled = locks.hold(spec.name, run.since, (overtaken) => settle(run, work, overtaken));
      const outcome = await settled.catch((error: unknown) => {
        if (error instanceof KubeError && isClusterWide(error)) throw error;
        return statusOf(error);
      });
      outcomes.set(work, outcome);
      const isInView =
        outcome === work.looks.at(-1)?.verdict &&
        !progress.actions.some(({ reason }) => reason.startsWith('Ownership'));
      if (progress.actions.length > 0 && !isInView)
        for (const at of [spec.secret, recordLocation(spec)]) view.forget(at);
      await announce(run, spec, progress.actions);
    }
  } catch (error) {
    failure = error;
  }

  return all.map((work) => ({
    result: resultOf(run, work, outcomes.get(work) ?? statusOf(failure)),
    last: work.looks.at(-1),
    look: work.looks.at(run.mode === 'plan' ? 0 : -1),
  }));
}

/** A plan says how things stand now, beside the writes that would change that, unless one would be held. */
function resultOf(
  { api, cluster, mode }: CertificateRun,
  { spec, progress, looks, warnings }: Work,
  outcome: Outcome,
): Result {
  const [first, last] = [looks[0]?.verdict, looks.at(-1)?.verdict];
  const planned = mode === 'plan' && first && outcome === last;
  const { state, reason, message, resumeAt, awaits, ready } = planned
    ? { ...(last.state === 'Broken' ? last : first), resumeAt: undefined }
    : outcome;
  const { offset } = api.clockOffset();
  const cautions = [...(last?.warnings ?? []), ...warnings, ...skewWarning(offset)];
  const { notBefore, notAfter, rotatedAt, deferrable, leaf, holdings } =
    (planned ? first : last) ?? {};
  const about = { cluster: cluster.name, kind: 'Certificate', name: spec.name } as const;
  return {
    ...about,
    state,
    reason,
    message,
    warnings: cautions.length > 0 ? cautions : undefined,
    // Whoever waits for this does so by our own clock.
    resumeAt: resumeAt && resumeAt - offset,
    revisitAt: last?.revisitAt && last.revisitAt - offset,
    awaits,
    ready,
    notBefore,
    notAfter,
    rotatedAt,
    deferrable: state === 'Due' ? deferrable : undefined,
    fingerprint: leaf?.fingerprint,
    holdings,
    actions: progress.actions,
  };
}

export async function announce(
  run: CertificateRun,
  spec: CertificateSpec,
  actions: readonly Action[],
): Promise<void> {
  const happenings = actions
    .filter(({ reason }) => reason !== 'RecordUpdated' && !reason.startsWith('Ownership'))
    .map((action) => ({
      reason: action.reason,
      message: `${action.object}: ${messageWithTrail(action)}`,
      at: timeIn(run).now,
    }));
  await leaveEvents(run.api, { apiVersion: 'v1', kind: 'Secret', ...spec.secret }, happenings);
}
