// While a caBundle is broken, every request counts. So where something slow would come first, the
// repairs go ahead of it. Whatever goes wrong with them here, `settle` meets again.

import type { IssuerState } from '../issuer.js';
import { ReconcileError } from '../../job/failure.js';
import { requestFailure } from '../../kube/errors.js';
import { type Inventory, refresh } from '../../servers/inventory.js';
import type { Approved } from '../plan/guard.js';
import { decide } from '../plan/plan.js';
import { isRepair, type Step } from '../plan/step.js';
import { type CertificateRun, timeIn } from '../run.js';
import { execute } from './execute.js';
import { type Observation, observe, observeAgain } from './observe.js';
import type { Work } from './settle.js';

/** The Secret's CA entry, the targets, and once more for either if it had changed meanwhile. */
const MAX_REPAIRS = 4;
const UNASKED: IssuerState = { roots: [], problem: 'it has not been asked yet' };

function repairFor(
  run: CertificateRun,
  { spec, progress }: Work,
  { snapshot }: Observation,
): Approved<Step> | undefined {
  const issuer = spec.issuer && UNASKED;
  const { approved, asksPods } = decide({
    snapshot,
    spec,
    journal: progress,
    issuer,
    ...timeIn(run),
  });
  return approved && isRepair(approved.step) && !asksPods ? approved : undefined;
}

/** False if there was nothing to repair. */
async function repairOnce(
  run: CertificateRun,
  work: Work,
  observation: Observation,
): Promise<boolean> {
  const { spec, progress } = work;
  const step = repairFor(run, work, observation);
  if (!step) return false;
  await execute({ run, spec, observation, progress }, step);
  return true;
}

function passOver(error: unknown): void {
  if (!(error instanceof ReconcileError)) requestFailure(error);
}

/** Mends the one target that an event is about, before the rest of the cluster is read. */
export async function repairTarget(
  run: CertificateRun,
  partialInventory: Inventory,
  work: Work,
  overtaken: boolean,
): Promise<void> {
  try {
    if (overtaken) await refresh(run.api, partialInventory, [...partialInventory.objects.values()]);
    await repairOnce(run, work, await observe(run, partialInventory, work.spec));
  } catch (error) {
    passOver(error);
  }
}

/** Mends what the first look shows, before an issuer is asked. A healthy certificate costs no request. */
export async function repairAhead(
  run: CertificateRun,
  inventory: Inventory,
  work: Work,
): Promise<void> {
  const { spec } = work;
  if (work.isReadOnly) return;
  try {
    const first = await observe(run, inventory, spec, { isFirstLook: true });
    if (!repairFor(run, work, first)) return;
    await run.locks.hold(spec.name, run.since, async () => {
      for (let round = 0; round < MAX_REPAIRS; round++) {
        const observation = await observeAgain(run, inventory, spec, first.identity);
        if (observation && !(await repairOnce(run, work, observation))) return;
      }
    });
  } catch (error) {
    passOver(error);
  }
}
