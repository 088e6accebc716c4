import { statusOf } from '../../job/failure.js';
import { messageWithTrail, type Result } from '../../job/result.js';
import { isClusterWide, KubeError } from '../../kube/errors.js';
import { leaveEvents } from '../../kube/resources/events.js';
import { objectName } from '../../servers/kinds.js';
import { createLocks } from '../../util/async.js';
import { shuffled } from '../../util/values.js';
import { crdsToRemember, rememberCrds } from '../record/cache.js';
import { type FirstLook, takeFirstLook } from '../observe/first-look.js';
import { inventoryOf } from '../../servers/inventory.js';
import { relevantObjects } from '../observe/select-callers.js';
import type { CertificateSpec } from '../spec.js';
import type { Verdict } from '../plan/checks/verdict.js';
import { type CertificateRun, skewWarning, timeIn } from '../run.js';
import { noProgress } from './progress.js';
import { repairAhead, repairTarget } from './repair.js';
import { type Outcome, settle, type Work } from './settle.js';

export interface Reconciled {
  readonly result: Result;
  /** The last, which in a plan is that after its writes. Undefined if the cluster could not be read. */
  readonly verdict: Verdict | undefined;
}

/**
 * One for each certificate in focus, whatever goes wrong with the cluster. None for one that was
 * found by a shortcut and needs more than a look. `look` is the one that found them.
 */
export async function reconcileWithVerdicts(
  run: CertificateRun,
  all: readonly CertificateSpec[],
  look?: FirstLook,
): Promise<Reconciled[]> {
  const outcomes = new Map<Work, Outcome>();
  let failure: unknown;
  let work = all.map((spec): Work => ({
    spec,
    progress: noProgress(),
    verdicts: [],
    warnings: new Set(),
  }));
  const locks = run.mode === 'apply' ? run.locks : createLocks();
  try {
    if (run.focus?.kind === 'target') {
      const { target } = run.focus;
      const since = locks.moment();
      const partialInventory = await inventoryOf(run.api, target);
      work = work.filter(({ spec }) =>
        relevantObjects(partialInventory, spec).map(objectName).includes(objectName(target)),
      );
      for (const each of work)
        await locks.hold(each.spec.name, since, (overtaken) =>
          repairTarget(run, partialInventory, each, overtaken),
        );
    }
    if (work.length === 0) return [];
    const specs = work.map(({ spec }) => spec);
    const firstLook = look ?? (await takeFirstLook(run, specs));
    if (run.mode === 'apply' && !run.intent && specs.some(({ issuer }) => issuer?.isRemote))
      for (const each of work) await repairAhead(run, firstLook, each);
    for (const each of shuffled(work)) {
      // The sweep keeps the answer. Under the lock, the wait for it would hold up an event's repair.
      if (each.spec.issuer?.isRemote) await each.spec.issuer.state(run);
      const settled = locks.hold(each.spec.name, firstLook.since, (overtaken) =>
        settle(run, firstLook, each, overtaken),
      );
      const outcome = await settled.catch((error: unknown) => {
        if (error instanceof KubeError && isClusterWide(error)) throw error;
        return statusOf(error);
      });
      if (outcome) outcomes.set(each, outcome);
      else work = work.filter((other) => other !== each);
      await announce(run, each);
    }
    const crds =
      run.mode === 'apply' && crdsToRemember(firstLook.inventory, firstLook.recollection);
    for (const { spec, progress, verdicts } of work) {
      const last = verdicts.at(-1);
      // Anyone may have a certificate that nothing calls, and is not told of the cluster's CRDs.
      const isTenants = spec.found && last?.reason === 'NoTargets';
      if (crds && last?.writable && last.state !== 'Broken' && !isTenants)
        progress.actions.push(...(await rememberCrds(run.api, spec, crds)));
    }
  } catch (error) {
    failure = error;
  }
  return work.map((each) => ({
    result: resultOf(run, each, outcomes.get(each) ?? statusOf(failure)),
    verdict: each.verdicts.at(-1),
  }));
}

export async function reconcileCertificates(
  ...given: Parameters<typeof reconcileWithVerdicts>
): Promise<Result[]> {
  return (await reconcileWithVerdicts(...given)).map(({ result }) => result);
}

/** A plan says how things stand now, beside the writes that would change that, unless one would be held. */
function resultOf(
  { api, cluster, mode }: CertificateRun,
  { spec, progress, verdicts, warnings }: Work,
  outcome: Outcome,
): Result {
  const [first] = verdicts;
  const last = verdicts.at(-1);
  const planned = mode === 'plan' && first && outcome === last;
  const { state, reason, message, resumeAt, ready } = planned
    ? { ...(last.state === 'Broken' ? last : first), resumeAt: undefined }
    : outcome;
  const { offset } = api.clockOffset();
  const cautions = [...(last?.warnings ?? []), ...warnings, ...skewWarning(offset)];
  const { notBefore, notAfter, rotatedAt, deferrable, step, leaf, holdings } =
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
    ready,
    notBefore,
    notAfter,
    rotatedAt,
    deferrable: state === 'Due' ? deferrable : undefined,
    step,
    fingerprint: leaf?.fingerprint,
    holdings,
    actions: progress.actions,
  };
}

async function announce(run: CertificateRun, { spec, progress }: Work): Promise<void> {
  const happenings = progress.actions
    .filter(({ reason }) => reason !== 'RecordUpdated' && reason !== 'OwnershipReleased')
    .map((action) => ({
      reason: action.reason,
      message: `${action.object}: ${messageWithTrail(action)}`,
      at: timeIn(run).now,
    }));
  await leaveEvents(run.api, { apiVersion: 'v1', kind: 'Secret', ...spec.secret }, happenings);
}
