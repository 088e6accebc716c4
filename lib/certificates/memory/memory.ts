// What is known of a certificate before it is judged again. `serve` keeps that in memory, and any
// other run finds the verdict beside the record.
import type { Cluster } from '../../clusters/cluster.js';
import { describesCalls } from '../../job/operation.js';
import { type Result } from '../../job/result.js';
import type { NamespacedName } from '../../kube/api.js';
import type { Mirror, ObjectId } from '../../kube/mirror.js';
import { lastOwnWrite } from '../../kube/resources/metadata.js';
import { type Secret, SECRETS } from '../../kube/resources/secrets.js';
import { callersOf } from '../../servers/caller.js';
import { isWhole } from '../../servers/inventory.js';
import { type CallerObject, type ObjectKey, objectName } from '../../servers/kinds.js';
import { SERVICES } from '../../servers/route.js';
import { oncePer } from '../../util/memo.js';
import { DAY } from '../../util/time.js';
import { relatedObjects, type Traits } from '../apply/attribution.js';
import { type PlannersLook, readSecretsAhead } from '../apply/observe.js';
import type { Remembered } from '../apply/repair.js';
import { type CacheEntry, changedIn } from '../record/cache.js';
import { recordLocation } from '../record/format.js';
import type { CertificateRun } from '../run.js';
import type { OwnServer } from '../served.js';
import type { Task } from '../sources/source.js';
import { type CertificateSpec, injectionOf } from '../spec.js';
import { digestOf, digestOfSecrets, digestOfSettings } from './basis.js';
import {
  digestOfObjects,
  hasSameIssuer,
  hasSamePods,
  isInDate,
  rememberable,
  type RememberedVerdict,
  verdictIn,
  verdictToCache,
} from './verdict.js';

/** The Secret and the record, as they were read. */
interface Secrets {
  readonly digest: string;
  readonly versions: readonly (string | undefined)[];
}

/** The last visit to a certificate. */
interface LastVisit {
  readonly spec: CertificateSpec;
  readonly traits: Traits;
  readonly related: readonly CallerObject[];
  readonly settings: string;
  /** The object that asks for it, if one does. */
  readonly restsOn: readonly ObjectId[];
  readonly secrets: Secrets;
  /** The mirror's moment before anything was read, where the cluster was watched. */
  readonly heard: { readonly mirror: WeakRef<Mirror>; readonly since: number } | undefined;
  /** It failed, or something was not seen, which is worth another look at any chance. */
  readonly isOpen: boolean;
  readonly verdict: RememberedVerdict | undefined;
}

const visitsTo = oncePer<Cluster, Map<string, LastVisit>>(() => new Map());

const isKeptInMemory = ({ sweep, mode }: CertificateRun): boolean =>
  mode === 'apply' && describesCalls(sweep.operation);
const mayRemember = ({ sweep, mode }: CertificateRun): boolean =>
  mode === 'apply' && sweep.operation.kind === 'reconcile';

const secretId = (at: NamespacedName): ObjectId => ({ ...at, kind: SECRETS.kind });
const secretsOf = (spec: CertificateSpec): NamespacedName[] => [spec.secret, recordLocation(spec)];

function asRead(secret?: Secret, record?: Secret, entries?: readonly CacheEntry[]): Secrets {
  return {
    digest: digestOfSecrets(secret, record, entries),
    versions: [secret, record].map((each) => each?.metadata.resourceVersion),
  };
}

/** Whether the watches have been open since that visit, and nobody else has changed any of these. */
function areUntouched(run: CertificateRun, last: LastVisit, ids: readonly ObjectId[]): boolean {
  const { mirror, isTrusted } = run.view.mirroring ?? {};
  if (!mirror || !isTrusted || last.heard?.mirror.deref() !== mirror) return false;
  const { since } = last.heard;
  return !ids.some((id) => mirror.wasChanged(id, since, 'others'));
}

/** All that a watch tells of, but for its callers. */
function objectsOf(spec: CertificateSpec): ObjectId[] {
  const services = spec.services.map((at) => ({ ...at, kind: SERVICES.kind }));
  return [...secretsOf(spec).map(secretId), ...services];
}

/**
 * For a search that a watch's event has started: whether no event since its last visit has had to do
 * with it. It takes no request.
 */
export async function isUnaffected(
  run: CertificateRun,
  { spec, request, signedWith }: Task,
): Promise<boolean> {
  const last = run.focus?.isFromWatch && visitsTo(run.cluster).get(spec.name);
  if (!last || last.isOpen || !last.heard) return false;
  const inventory = await run.view.inventory().catch(() => undefined);
  if (!inventory || inventory.unlistable.size > 0) return false;
  const related = relatedObjects(inventory, spec, last.traits);
  return (
    areUntouched(run, last, [...objectsOf(spec), ...related, ...(request ? [request.id] : [])]) &&
    !(
      signedWith &&
      run.view.mirroring?.mirror.wasChanged(secretId(signedWith), last.heard.since, 'anyone')
    ) &&
    digestOfSettings(run, spec, related) === last.settings
  );
}

function addressesOf(object: CallerObject): string {
  const callers = callersOf(object).map(({ target, host, port }) => [target, host, port]);
  return digestOf(injectionOf(object.metadata.annotations), callers);
}

/** Those of which no watch has told anything else since their last visit. */
export function rememberedFor(run: CertificateRun, key: ObjectKey): Remembered[] {
  const found: Remembered[] = [];
  for (const last of run.focus?.isFromWatch ? visitsTo(run.cluster).values() : []) {
    const { spec, related, secrets, restsOn } = last;
    const before = related.find(({ kind, name }) => name === key.name && kind === key.kind);
    if (!before || !areUntouched(run, last, [...objectsOf(spec), ...restsOn])) continue;
    const isStillOf = (object: CallerObject): boolean =>
      addressesOf(object) === addressesOf(before);
    found.push({ spec, version: secrets.versions[0], isStillOf });
  }
  return found;
}

/** Before it is judged. Should that fail, nothing is known of it. */
export function noteOpen(run: CertificateRun, { spec }: Task): void {
  const visits = visitsTo(run.cluster);
  const last = visits.get(spec.name);
  if (last) visits.set(spec.name, { ...last, isOpen: true });
}

/** After a search, those that it should have found and has not. */
export function forgetVisits(run: CertificateRun, isGone: (name: string) => boolean): void {
  if (!isKeptInMemory(run)) return;
  const visits = visitsTo(run.cluster);
  for (const name of visits.keys()) if (isGone(name)) visits.delete(name);
}

function noteVisit(
  run: CertificateRun,
  { spec, request }: Task,
  visit: Pick<LastVisit, 'traits' | 'related' | 'secrets' | 'verdict'>,
  results: readonly Pick<Result, 'state'>[],
): void {
  if (!isKeptInMemory(run)) return;
  const { mirroring } = run.view;
  const isOpen = results.some((each) => ['Broken', 'Unreachable', 'Unknown'].includes(each.state));
  visitsTo(run.cluster).set(spec.name, {
    ...visit,
    spec,
    restsOn: request ? [request.id] : [],
    settings: digestOfSettings(run, spec, visit.related),
    heard: mirroring && { mirror: referenceTo(mirroring.mirror), since: mirroring.since },
    isOpen,
  });
}

/** A mirror that was replaced is let go, whoever was last visited under it. */
const referenceTo = oncePer((mirror: Mirror) => new WeakRef(mirror));

/** Where both are watched by name, and are still at the versions that were read. */
function knownSecrets(run: CertificateRun, { spec, isWatched }: Task): Secrets | undefined {
  const last = isWatched && visitsTo(run.cluster).get(spec.name);
  const ids = secretsOf(spec).map(secretId);
  if (!last || last.spec.secret !== spec.secret || !areUntouched(run, last, ids)) return undefined;
  const isAsRead = (id: ObjectId, index: number): boolean =>
    [undefined, last.secrets.versions[index]].includes(run.view.mirroring?.mirror.versionOf(id));
  return ids.every(isAsRead) ? last.secrets : undefined;
}

/** Begins to read what `recall` and a first look will ask for, so that it takes one round trip. */
export function readAhead(run: CertificateRun, task: Task): void {
  const { view } = run;
  if (!knownSecrets(run, task)) readSecretsAhead(view, task.spec);
  for (const at of task.spec.services) void view.backend(at);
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
    ? visitsTo(run.cluster).get(spec.name)?.verdict
    : verdictIn(await view.secret(recordLocation(spec)));
  if (!verdict) return undefined;

  const inventory = await view.inventory();
  const secrets =
    knownSecrets(run, task) ??
    asRead(await view.secret(spec.secret), await view.secret(recordLocation(spec)));
  const { traits } = verdict;
  const related = relatedObjects(inventory, spec, traits);
  const isSeen = (object: CallerObject): boolean =>
    isWhole(object) && !inventory.unreadable.has(objectName(object));
  const isRemote = spec.issuer?.isRemote === true;
  const stands =
    inventory.unlistable.size === 0 &&
    related.every(isSeen) &&
    isInDate(run, verdict) &&
    verdict.isFor(digestOfObjects(run, task, related, secrets.digest)) &&
    (isRemote || (await hasSameIssuer(run, task, verdict)));
  if (!stands) return undefined;

  return {
    results: verdict.results,
    async confirm() {
      const checks = [hasSamePods, ...(isRemote ? [hasSameIssuer] : [])];
      const answers = checks.map((check) => check(run, task, verdict).catch(() => false));
      if (!(await Promise.all(answers)).every(Boolean) || !isInDate(run, verdict)) return false;
      noteVisit(run, task, { traits, related, secrets, verdict }, verdict.results);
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

  const secrets = asRead(secret, recordSecret, entries);
  const judgement = { look, servers, secrets: secrets.digest, results };
  const verdict = await rememberable(run, task, judgement);
  const traits = verdict?.traits ?? { names: identity.names, keyIds: identity.keyIds };
  noteVisit(run, task, { traits, related: snapshot.related, secrets, verdict }, results);
  return verdict && !isInMemory && !isStoredAlready(verdictIn(recordSecret), verdict)
    ? verdictToCache(verdict)
    : undefined;
}

/** A run that asks every pod judges afresh, and mostly finds what is stored. */
function isStoredAlready(
  stored: RememberedVerdict | undefined,
  { objects, until, issuer, backends }: RememberedVerdict & { readonly objects: string },
): boolean {
  return (
    stored?.until === until &&
    stored.issuer === issuer &&
    stored.backends === backends &&
    stored.isFor(objects)
  );
}
