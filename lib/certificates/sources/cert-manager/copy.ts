// Injection from a Secret that is no Certificate's. Someone else rotates that, so CAs are only added.
import type { Result, Status } from '../../../job/result.js';
import { idOf, type NamespacedName } from '../../../kube/api.js';
import { requestFailure } from '../../../kube/errors.js';
import { fromBase64, SECRETS } from '../../../kube/resources/secrets.js';
import { type Bundle, effective, readBundle, union, without } from '../../../pki/bundle.js';
import { isExpired } from '../../../pki/certificate.js';
import { type Caller, callersOf, targetName } from '../../../servers/caller.js';
import { appliedAmong, gitAdvice } from '../../../servers/gitops/change.js';
import { type Inventory, refresh } from '../../../servers/inventory.js';
import { KINDS, objectName } from '../../../servers/kinds.js';
import { claimedTargets, settleClaims } from '../../apply/claims.js';
import { writeBundles } from '../../apply/execute.js';
import { approveAddition } from '../../plan/guard.js';
import { encodeMark } from '../../record/mark.js';
import { noProgress, type Progress } from '../../run.js';
import { judgeUnmanaged } from '../../served.js';
import { resultOf, type SourceRun } from '../source.js';
import type { Unaccounted } from './injection.js';
import type { CertManager } from './issuers.js';

const UNDONE = 'Each sync takes out the CAs that certrotor has added.';

/** With `mayWrite` false it only judges. */
export async function copyCas(
  run: SourceRun,
  { callers, source, namespace }: Unaccounted,
  { template }: CertManager,
  mayWrite: boolean,
): Promise<Result> {
  const [{ source: object }] = callers;
  const name = targetName(object);
  const { view } = run;
  const inventory = await view.inventory();

  // A CRD outlives its chart, and its Certificate with it. Whether it is in use is for its server to say.
  const isFault =
    'reason' in source && !(KINDS[object.kind].outlivesProduct && source.reason !== 'NotServed');
  if (isFault) return resultOf(run, { name, namespace, state: 'Broken', ...source });

  const progress = noProgress();
  const current = (): Caller[] =>
    callersOf(inventory.objects.get(objectName(object)) ?? object).filter(({ path }) =>
      callers.some((caller) => caller.path === path),
    );
  const warnings: string[] = [];
  if (!('reason' in source) && mayWrite) {
    await addCas(run, inventory, callers, source, progress);
    warnings.push(...gitAdvice(appliedAmong(current()), true, UNDONE));
    warnings.push(...(await settleClaims(run.api, claimedTargets(current()), progress)).warnings);
  }
  const status: Status | undefined =
    'reason' in source ? { ...source, state: 'Skipped', reason: 'NotInstalled' } : undefined;
  const destinations = await view.destinations(current());
  const result = await judgeUnmanaged(run, { name, destinations, lifetimes: template, status });
  warnings.push(...(result.warnings ?? []));
  return {
    ...result,
    namespace,
    warnings: warnings.length > 0 ? warnings : undefined,
    actions: progress.actions,
  };
}

async function addCas(
  { api, view }: SourceRun,
  inventory: Inventory,
  given: readonly [Caller, ...Caller[]],
  at: NamespacedName,
  progress: Progress,
): Promise<void> {
  const secret = await api.get(SECRETS, at);
  const alive = (cas: Bundle): Bundle => cas.filter((ca) => !isExpired(ca, view.now()));
  const cas = alive(readBundle(fromBase64(secret?.data?.['ca.crt'])).certificates);
  const updates = given
    .filter(({ bundle }) => without(cas, effective(bundle)).length > 0)
    .map((caller) => ({ caller, bundle: union(cas, alive(caller.bundle.certificates)) }));
  const approved = approveAddition(updates, view.now());
  if (approved.step.updates.length === 0) return;

  const [{ source, object }] = given;
  const failure = await writeBundles(api, approved, source, (git) =>
    encodeMark({ secret: at }, { retiredKeys: [] }, view.now(), git),
  ).catch(requestFailure);
  if (failure && failure.code !== 'Stale') throw failure;
  await refresh(api, inventory, [source]);
  if (failure) return;
  if (source.claim.isApplied) progress.applied.add(object);
  const message = `add the CAs of the Secret ${idOf(at)}`;
  progress.actions.push({ verb: 'update', object, reason: 'TrustPublished', message });
}
