// Where a verdict is kept: in memory under `serve`, and beside the record for any other run.
import type { Cluster } from '../../clusters/cluster.js';
import { describesCalls } from '../../job/operation.js';
import type { Result } from '../../job/result.js';
import { lastOwnWrite } from '../../kube/resources/metadata.js';
import { isWhole } from '../../servers/inventory.js';
import { type CallerObject, objectName } from '../../servers/kinds.js';
import { oncePer } from '../../util/memo.js';
import { DAY } from '../../util/time.js';
import { relatedObjects, traitsOf } from '../apply/attribution.js';
import type { PlannersLook } from '../apply/observe.js';
import { type CacheEntry, changedIn } from '../record/cache.js';
import { recordLocation } from '../record/format.js';
import type { CertificateRun } from '../run.js';
import type { OwnServer } from '../served.js';
import type { Task } from '../sources/source.js';
import { digestOfSecrets } from './basis.js';
import { verdictIn, verdictToCache } from './stored.js';
import {
  digestOfObjects,
  hasSameIssuer,
  hasSamePods,
  isInDate,
  type NewVerdict,
  rememberable,
  type RememberedVerdict,
} from './verdict.js';
import { noteVisit, visitsIn } from './visits.js';

const verdictsIn = oncePer<Cluster, Map<string, RememberedVerdict>>(() => new Map());

const mayRemember = ({ sweep, mode }: CertificateRun): boolean =>
  mode === 'apply' && sweep.operation.kind === 'reconcile';
/** The page's part of a result is large, and is not stored. */
const isKeptInMemory = ({ sweep }: CertificateRun): boolean => describesCalls(sweep.operation);

/** For those that a search should have found, and has not. */
export function forget(run: CertificateRun, isGone: (name: string) => boolean): void {
  if (!mayRemember(run) || !isKeptInMemory(run)) return;
  for (const known of [verdictsIn(run.cluster), visitsIn(run)])
    for (const name of known?.keys() ?? []) if (isGone(name)) known?.delete(name);
}

export interface Recalled {
  readonly results: RememberedVerdict['results'];
  /** Whether it stands, once whatever may be slow has answered: its pods, and a remote issuer. */
  confirm(): Promise<boolean>;
}

/** Given where nothing that calls for a write has changed. Whatever fails here, the planner meets again. */
export function recall(run: CertificateRun, task: Task): Promise<Recalled | undefined> {
  const isAllowed = mayRemember(run) && run.probing !== 'always';
  return isAllowed ? lookUp(run, task).catch(() => undefined) : Promise.resolve(undefined);
}

async function lookUp(run: CertificateRun, task: Task): Promise<Recalled | undefined> {
  const { view } = run;
  const { spec } = task;
  const verdict = isKeptInMemory(run)
    ? verdictsIn(run.cluster).get(spec.name)
    : verdictIn(await view.secret(recordLocation(spec)));
  if (!verdict) return undefined;

  const inventory = await view.inventory();
  const secret = await view.secret(spec.secret);
  const secrets = digestOfSecrets(secret, await view.secret(recordLocation(spec)));
  const { traits } = verdict;
  const related = relatedObjects(inventory, spec, traits);
  const isSeen = (object: CallerObject): boolean =>
    isWhole(object) && !inventory.unreadable.has(objectName(object));
  const isRemote = spec.issuer?.isRemote === true;
  const stands =
    inventory.unlistable.size === 0 &&
    related.every(isSeen) &&
    isInDate(run, verdict) &&
    verdict.isFor(digestOfObjects(run, task, related, secrets)) &&
    (isRemote || (await hasSameIssuer(run, task, verdict)));
  if (!stands) return undefined;

  return {
    results: verdict.results,
    async confirm() {
      const checks = [hasSamePods, ...(isRemote ? [hasSameIssuer] : [])];
      const answers = checks.map((check) => check(run, task, verdict).catch(() => false));
      if (!(await Promise.all(answers)).every(Boolean) || !isInDate(run, verdict)) return false;
      noteVisit(
        run,
        task,
        { traits, related, version: secret?.metadata.resourceVersion },
        verdict.results,
      );
      return true;
    },
  };
}

export interface Visited {
  readonly look: PlannersLook;
  readonly servers: readonly OwnServer[];
  readonly results: readonly Result[];
  /** What is about to be written beside the record. Undefined: nothing may be. */
  readonly entries: readonly CacheEntry[] | undefined;
}

/**
 * Resolves with the entry to write along with the others, if any. One that would take a write of its
 * own waits until the record has rested for a day, so that no two runners can take turns at it.
 */
export async function remember(
  run: CertificateRun,
  task: Task,
  { look, servers, results, entries }: Visited,
): Promise<CacheEntry | undefined> {
  if (!mayRemember(run)) return undefined;
  const { secret, recordSecret, identity, snapshot } = look.observation;
  const isInMemory = isKeptInMemory(run);
  const isWritten = (): boolean =>
    entries !== undefined &&
    recordSecret !== undefined &&
    (changedIn(recordSecret, entries).length > 0 ||
      Date.parse(lastOwnWrite(recordSecret.metadata)) < run.view.now() - DAY);
  if (!isInMemory && !isWritten()) return undefined;

  const secrets = digestOfSecrets(secret, recordSecret, entries);
  const verdict = await rememberable(run, task, { look, servers, secrets, results });
  if (!isInMemory)
    return verdict && !isStoredAlready(verdictIn(recordSecret), verdict)
      ? verdictToCache(verdict)
      : undefined;

  const traits = verdict?.traits ?? traitsOf(identity);
  const version = secret?.metadata.resourceVersion;
  noteVisit(run, task, { traits, related: snapshot.related, version }, results);
  if (verdict) verdictsIn(run.cluster).set(task.spec.name, verdict);
  else verdictsIn(run.cluster).delete(task.spec.name);
  return undefined;
}

/** A run that asks every pod judges afresh, and mostly finds what is stored. */
function isStoredAlready(
  stored: RememberedVerdict | undefined,
  { objects, until, issuer, backends }: NewVerdict,
): boolean {
  return (
    stored?.until === until &&
    stored.issuer === issuer &&
    stored.backends === backends &&
    stored.isFor(objects)
  );
}
