// What each certificate of a watched cluster rested on at its last visit, and so which of them an
// event has to do with. None of this takes a request.
import type { Result } from '../../job/result.js';
import type { NamespacedName } from '../../kube/api.js';
import type { Mirror, ObjectId } from '../../kube/mirror.js';
import { SECRETS } from '../../kube/resources/secrets.js';
import { callersOf } from '../../servers/caller.js';
import { type CallerObject, type ObjectKey, objectName } from '../../servers/kinds.js';
import { SERVICES } from '../../servers/route.js';
import { oncePer } from '../../util/memo.js';
import { relatedObjects, type Traits } from '../apply/attribution.js';
import type { Remembered } from '../apply/repair.js';
import { recordLocation } from '../record/format.js';
import type { CertificateRun } from '../run.js';
import type { Task } from '../sources/source.js';
import { type CertificateSpec, injectionOf } from '../spec.js';
import { digestOf, digestOfSettings } from './basis.js';

export interface Sighted {
  readonly traits: Traits;
  readonly related: readonly CallerObject[];
  /** Of its Secret. */
  readonly version: string | undefined;
}

interface LastVisit extends Omit<Sighted, 'related'> {
  /** By the name of each related object, a digest of where it led. */
  readonly addresses: Readonly<Record<string, string>>;
  readonly spec: CertificateSpec;
  /** The objects that ask for it. */
  readonly request: readonly ObjectId[];
  readonly settings: string;
  /** The mirror's moment before anything was read. */
  readonly since: number;
  /** It failed, or something was not seen, which is worth another look at any chance. */
  readonly isOpen: boolean;
}

/** They go with their mirror, after which a change may have been missed. */
const visitsUnder = oncePer<Mirror, Map<string, LastVisit>>(() => new Map());

export function visitsIn({ view }: CertificateRun): Map<string, LastVisit> | undefined {
  return view.mirroring && visitsUnder(view.mirroring.mirror);
}

export function noteVisit(
  run: CertificateRun,
  task: Task,
  { related, ...sighted }: Sighted,
  results: readonly Pick<Result, 'state'>[],
): void {
  const { spec } = task;
  visitsIn(run)?.set(spec.name, {
    ...sighted,
    spec,
    addresses: Object.fromEntries(related.map((each) => [objectName(each), addressesOf(each)])),
    request: task.request?.ids ?? [],
    settings: digestOfSettings(run, task, related),
    since: run.view.mirroring?.since ?? 0,
    isOpen: results.some(({ state }) => ['Broken', 'Unreachable', 'Unknown'].includes(state)),
  });
}

/** Before it is judged, in case that fails. */
export function noteOpen(run: CertificateRun, { spec }: Task): void {
  const last = visitsIn(run)?.get(spec.name);
  if (last) visitsIn(run)?.set(spec.name, { ...last, isOpen: true });
}

const secretId = (at: NamespacedName): ObjectId => ({ ...at, kind: SECRETS.kind });

/** Whether nobody else has changed what it rested on, its callers aside, or any of `more`. */
function isUntouched(
  { view: { mirroring } }: CertificateRun,
  { spec, request, since }: LastVisit,
  more: readonly ObjectId[] = [],
): boolean {
  const ids = [
    ...[spec.secret, recordLocation(spec)].map(secretId),
    ...spec.services.map((at) => ({ ...at, kind: SERVICES.kind })),
    ...request,
    ...more,
  ];
  return (
    mirroring?.isTrusted === true &&
    !ids.some((id) => mirroring.mirror.wasChanged(id, since, 'others'))
  );
}

/** Whether a search that a watch has started may pass it over. */
export async function isUnaffected(run: CertificateRun, task: Task): Promise<boolean> {
  const { view } = run;
  const { spec, signedWith, isInDoubt } = task;
  const last = visitsIn(run)?.get(spec.name);
  if (!last || last.isOpen || isInDoubt || !isUntouched(run, last)) return false;
  // The visit that replaces a CA may not have come to all that it signs.
  if (signedWith && view.mirroring?.mirror.wasChanged(secretId(signedWith), last.since, 'anyone'))
    return false;
  const inventory = await view.inventory().catch(() => undefined);
  if (!inventory || inventory.unlistable.size > 0) return false;
  const related = relatedObjects(inventory, spec, last.traits);
  return isUntouched(run, last, related) && digestOfSettings(run, task, related) === last.settings;
}

function addressesOf(object: CallerObject): string {
  const callers = callersOf(object).map(({ target, host, port }) => [target, host, port]);
  return digestOf(injectionOf(object.metadata.annotations), callers);
}

/** Those that had to do with this object, and of which no watch has told anything else since. */
export function rememberedFor(run: CertificateRun, key: ObjectKey): Remembered[] {
  const id = objectName(key);
  const found: Remembered[] = [];
  for (const last of visitsIn(run)?.values() ?? []) {
    const { spec, addresses, version } = last;
    const before = addresses[id];
    if (!before || !isUntouched(run, last)) continue;
    found.push({ spec, version, isStillOf: (now) => addressesOf(now) === before });
  }
  return found;
}
