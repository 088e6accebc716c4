// An event about a target: its caBundles are repaired before all else, and then only what it leads to
// is looked at.
import type { Result } from '../job/result.js';
import { type Caller, callersOf } from '../servers/caller.js';
import { isCallerKind } from '../servers/kinds.js';
import { type Remembered, repairTarget } from './apply/repair.js';
import { rememberedFor } from './memory/visits.js';
import type { JobRun } from './rounds.js';
import { ALL, isWithin, namespaceIn } from './sources/names.js';
import { scopesOf } from './sources/scopes.js';
import { type CertificateSource, resultOf } from './sources/source.js';
import { keeps } from './spec.js';

/** More namespaces than this are searched as a whole cluster. */
const MAX_SCOPES = 4;

/** Gives the run that follows the repair, and what it is to search. Any other run stays as it is. */
export async function repairFirst(
  given: JobRun,
  sources: readonly CertificateSource[],
): Promise<{ run: JobRun; scopes: readonly string[] }> {
  const { focus } = given;
  if (focus?.kind !== 'target' || !isCallerKind(focus.target.kind))
    return { run: given, scopes: [given.scope] };
  const target = { ...focus.target, kind: focus.target.kind };
  const isListed = ({ spec }: Remembered): boolean => spec.names === 'configured';
  const remembered = rememberedFor(given, target).filter((each) => focus.scopes ?? isListed(each));
  const asked = remembered.every(isListed)
    ? []
    : sources.flatMap(({ hasRival }) => hasRival?.(given.view) ?? []);
  const isUnrivalled = Promise.all(asked).then(
    (all) => !all.includes(true),
    () => false,
  );
  const { object, progress } = await repairTarget(given, target, remembered, isUnrivalled);
  const scopes = new Set(focus.scopes && [...focus.scopes, ...scopesOf(object)]);
  const specs = remembered.flatMap((each) => (object && each.isStillOf(object) ? each.spec : []));
  const isKnown = (caller: Caller): boolean => specs.some((spec) => keeps(spec, caller));
  const concerned =
    specs.length > 0 && object && callersOf(object).every(isKnown) ? specs : undefined;
  const { operation } = given.sweep;
  if (concerned && operation.kind === 'reconcile') operation.onUnaffected?.(ALL);
  return {
    run: { ...given, concerned, repaired: progress, since: given.locks.moment() },
    scopes: scopes.has(ALL) || scopes.size > MAX_SCOPES ? [ALL] : [...scopes],
  };
}

/** The same run, as a search of that scope. */
export function within(run: JobRun, scope: string): JobRun {
  const namespace = namespaceIn(scope);
  const focus = { kind: 'discovery', namespace, isFromWatch: run.focus?.isFromWatch } as const;
  return { ...run, scope, focus, isWanted: () => true };
}

/** No write goes untold, even for a certificate that the search then no longer manages. */
export function withRepairs(run: JobRun, found: readonly Result[]): Result[] {
  const results = [...found];
  const message = 'Its caBundle was repaired, and it is no longer found.';
  for (const [name, { actions }] of run.repaired) {
    if (actions.length === 0) continue;
    const own = results.findIndex((each) => each.name === name);
    const index = own >= 0 ? own : results.findIndex((each) => isWithin(each.name, name));
    const gone = resultOf(run, { name, state: 'Skipped', reason: 'NotDiscovered', message });
    const result = results[index] ?? { ...gone, discovered: true };
    results[index < 0 ? results.length : index] = {
      ...result,
      actions: [...actions, ...result.actions],
    };
  }
  return results;
}
