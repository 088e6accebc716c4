// The certificates that the configuration does not list, found anew in each run.

import { statusOf } from '../../job/failure.js';
import { type Interest, itemsIn, type Job, type JobItem } from '../../job/job.js';
import type { Permission } from '../../job/permission.js';
import type { Result, Status } from '../../job/result.js';
import type { Run } from '../../job/run.js';
import type { NamespacedName } from '../../kube/api.js';
import { amongAll, certificateRun, isInFocus } from '../job.js';
import { type CertificateSpec, RECORD_SUFFIX } from '../spec.js';
import type { CertificateRun, SyncBundles } from '../run.js';
import { ALL, isFoundName, scopeFor } from './names.js';

/** Its neighbours are the listed certificates. */
export interface FindingRun extends CertificateRun {
  /** What it is to cover: `*`, `NAMESPACE/*` or one name. */
  readonly scope: string;
  readonly isWanted: (name: string) => boolean;
  /** Whether the configuration has another use for this Secret. */
  readonly isTaken: (secret: NamespacedName) => boolean;
}

export interface Coverage {
  readonly results: readonly Result[];
  /** Why something may have been missed. */
  readonly blindSpots: readonly string[];
}

/** One way to find certificates in a cluster. */
export interface Finder extends JobItem {
  cover(run: FindingRun): Promise<Coverage>;
  permissions(): Permission[];
  hubPermissions(): Permission[];
  watches(): Interest[];
}

/** What the rest of the configuration has. It wins over what is found. */
export interface Listed {
  readonly certificates: readonly CertificateSpec[];
  /** The Secrets that trust bundles write, in any namespace. */
  readonly bundleSecrets: readonly string[];
  readonly syncBundles: SyncBundles;
}

/** A result that no planner gave. */
export type Judged = Status & Pick<Result, 'name' | 'notBefore' | 'notAfter' | 'ready'>;

export function resultOf({ cluster }: Pick<Run, 'cluster'>, judged: Judged): Result {
  return { cluster: cluster.name, kind: 'Certificate', ...judged, actions: [] };
}

/** Where two finders have the same name for something, the later one's verdict stands. */
export function foundJob(configured: readonly Finder[], listed: Listed): Job<Finder> {
  return {
    about: { kind: 'Certificate', name: ALL },
    configured,
    items: (run) =>
      Promise.resolve(scopeOf(run, listed) === undefined ? [] : itemsIn(run.cluster, configured)),
    async reconcile(given, finders) {
      const run = await findingRun(given, listed, configured);
      const results: Result[] = [];
      const blindSpots: string[] = [];
      for (const finder of finders) {
        try {
          const coverage = await finder.cover(run);
          results.push(...coverage.results);
          blindSpots.push(...coverage.blindSpots);
        } catch (error) {
          results.push(resultOf(run, { name: run.scope, ...statusOf(error) }));
        }
      }
      const rest = restOf(run, results, [...new Set(blindSpots)]);
      if (rest) results.push(resultOf(run, { name: run.scope, ...rest }));
      return results.map((result) => ({ ...amongAll(run, result), discovered: true }));
    },
    permissions: (finder) => finder.permissions(),
    hubPermissions: (finder) => finder.hubPermissions(),
    watches: (finder) => finder.watches(),
  };
}

function scopeOf({ focus }: Run, { certificates }: Listed): string | undefined {
  if (!focus || focus.kind === 'admitted') return ALL;
  if (focus.kind === 'certificates' && focus.found) return ALL;
  if (focus.kind === 'discovery') return scopeFor(focus);
  if (focus.kind !== 'certificate' || certificates.some(({ name }) => name === focus.name))
    return undefined;
  return isFoundName(focus.name) ? focus.name : undefined;
}

async function findingRun(
  run: Run,
  listed: Listed,
  finders: readonly Finder[],
): Promise<FindingRun> {
  // The hub may be a member too, and nothing tells which.
  const ofIssuers = [
    ...listed.certificates.flatMap(({ issuer }) => issuer ?? []),
    ...finders,
  ].flatMap((each) => each.hubPermissions());
  const certificates = itemsIn(run.cluster, listed.certificates);
  return {
    ...(await certificateRun(run, certificates, listed.syncBundles)),
    scope: scopeOf(run, listed) ?? ALL,
    isWanted: (name) => run.focus?.kind === 'discovery' || isInFocus(run, { name }),
    isTaken: ({ namespace, name }) =>
      listed.bundleSecrets.includes(name) ||
      ofIssuers.some((each) => each.namespace === namespace && each.name === name) ||
      certificates.some(
        ({ secret }) =>
          secret.namespace === namespace && [name, name + RECORD_SUFFIX].includes(secret.name),
      ),
  };
}

/** The verdict on whatever in the scope has had none. */
function restOf(
  { focus, scope, sweep }: FindingRun,
  results: readonly Result[],
  blindSpots: readonly string[],
): Status | undefined {
  const isForOne = focus?.kind === 'certificate';
  if (focus?.kind === 'admitted' || (isForOne && results.length > 0)) return undefined;
  if (blindSpots.length > 0) {
    const message = `Not every server could be found: ${blindSpots.join('; ')}`;
    return { state: 'Broken', reason: 'DiscoveryIncomplete', message };
  }
  if (!isForOne || sweep.operation.kind === 'reconcile') return undefined;
  const message = `No ${scope} is found here. It may be listed under another name, or left out.`;
  return { state: 'Skipped', reason: 'NotDiscovered', message };
}

/** `rotate` and `retire` must not seem to have worked. */
export function unmanaged<Verdict extends Judged>(verdict: Verdict): Verdict {
  if (verdict.state === 'Unreachable') return verdict;
  const message = `Nothing was changed: certrotor does not manage it.\n${verdict.message}`;
  return { ...verdict, state: 'Broken', reason: 'OnlyMonitored', message };
}
