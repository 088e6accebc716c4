// While a caBundle is broken, every request counts. So where something slow would come first, the
// repairs go ahead of it. Whatever goes wrong with them here, `settle` meets again.

import type { IssuerState } from '../issuer.js';
import { ReconcileError } from '../../job/failure.js';
import { requestFailure } from '../../kube/errors.js';
import { type Inventory, inventoryOf, refresh } from '../../servers/inventory.js';
import { type CallerObject, type ObjectKey, objectName } from '../../servers/kinds.js';
import type { Approved } from '../plan/guard.js';
import { decide } from '../plan/plan.js';
import { isRepair, type Step } from '../plan/step.js';
import { type CertificateRun, noProgress, type Progress, timeIn } from '../run.js';
import type { CertificateSpec } from '../spec.js';
import { isConcerned } from './attribution.js';
import { execute } from './execute.js';
import { type Observation, observe, observeAgain, readSecretsAhead } from './observe.js';
import type { Work } from './settle.js';

/** The Secret's CA entry, the targets, and once more for either if it had changed meanwhile. */
const MAX_REPAIRS = 4;
const UNASKED: IssuerState = { roots: [], problem: 'it has not been asked yet' };

function repairFor(
  run: CertificateRun,
  { spec, progress }: Pick<Work, 'spec' | 'progress'>,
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
  work: Pick<Work, 'spec' | 'progress'>,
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

/** A certificate that is known to depend on an event's object. */
export interface Remembered {
  readonly spec: CertificateSpec;
  /** The version at which its Secret was last read. */
  readonly version: string | undefined;
  /** Whether that object, as it now is, would give it the same spec. */
  isStillOf(object: CallerObject): boolean;
}

export interface Repaired {
  /** Undefined if it is gone. */
  readonly object: CallerObject | undefined;
  /** By name, the certificates that it has to do with. */
  readonly progress: Map<string, Progress>;
}

/**
 * Mends the one target that an event is about, before the rest of the cluster is read. A certificate
 * that a search has found is taken as it is remembered, unless a rival may have taken it over.
 */
export async function repairTarget(
  run: CertificateRun,
  target: ObjectKey,
  remembered: readonly Remembered[],
  isUnrivalled: Promise<boolean>,
): Promise<Repaired> {
  const { api, view, neighbours: listed } = run;
  const heard = view.mirroring?.mirror.versionOf(target);
  const reading = inventoryOf(api, target);
  for (const { spec } of remembered) readSecretsAhead(view, spec);
  const inventory = await reading;
  const object = inventory.objects.get(objectName(target));

  /** What still has a version that was known before the reads were sent has as good as been read first. */
  async function isInOrder({ name, secret }: CertificateSpec): Promise<boolean> {
    const { version } = remembered.find(({ spec }) => spec.name === name) ?? {};
    if (!version || !heard || object?.metadata.resourceVersion !== heard) return false;
    return (await view.secret(secret))?.metadata.resourceVersion === version;
  }

  const found = ((await isUnrivalled) ? remembered : []).filter(
    (each) => object && each.spec.names === 'observed' && each.isStillOf(object),
  );
  // One that the object has just left may now have no caller.
  const names = new Set(remembered.map(({ spec }) => spec.name));
  const specs = [
    ...listed.filter((spec) => isConcerned(spec, target, object) || names.has(spec.name)),
    ...found.map(({ spec }) => spec),
  ];
  const all = new Map<string, Progress>();
  for (const spec of specs) {
    const progress = noProgress();
    const mend = async (overtaken: boolean): Promise<void> => {
      const isStale = overtaken || [...all.values()].some(({ actions }) => actions.length > 0);
      if (isStale) await refresh(api, inventory, [target]);
      const isFirstLook = !isStale && (await isInOrder(spec));
      await repairOnce(
        run,
        { spec, progress },
        await observe(run, inventory, spec, { isFirstLook }),
      );
      progress.hasReadInOrder = progress.actions.every(
        (each) => each.object === objectName(target),
      );
    };
    await run.locks.hold(spec.name, run.since, mend).catch(passOver);
    all.set(spec.name, progress);
  }
  return { object, progress: all };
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
