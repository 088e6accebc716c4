// A healthy verdict is given again, without a certificate being parsed, while all that it was drawn
// from is the same and no instant that matters has passed. Its pods are still called.
import type { Result } from '../../job/result.js';
import { idOf } from '../../kube/api.js';
import type { CallerObject } from '../../servers/kinds.js';
import { isStillWell, type Routine } from '../../servers/probe.js';
import { podsIn } from '../../servers/route.js';
import { endpointsIn } from '../../servers/server.js';
import { type Traits, traitsOf } from '../apply/attribution.js';
import type { PlannersLook } from '../apply/observe.js';
import { restsUntil } from '../plan/rest.js';
import type { CertificateRun } from '../run.js';
import type { OwnServer } from '../served.js';
import type { Task } from '../sources/source.js';
import {
  digestOf,
  digestOfBackends,
  digestOfCaller,
  digestOfIssuer,
  digestOfSettings,
} from './basis.js';

export interface RememberedVerdict {
  readonly from: number;
  readonly until: number;
  readonly traits: Traits;
  readonly issuer: string;
  readonly backends: string;
  readonly pods: readonly Routine[];
  readonly results: readonly Omit<Result, 'cluster' | 'kind' | 'name' | 'actions'>[];
  /** Whether it was drawn from the objects with this digest. */
  isFor(objects: string): boolean;
}

export interface NewVerdict extends RememberedVerdict {
  readonly objects: string;
}

export function digestOfObjects(
  run: CertificateRun,
  task: Task,
  related: readonly CallerObject[],
  secrets: string,
): string {
  const settings = digestOfSettings(run, task, related);
  return digestOf(settings, task.request?.content, related.map(digestOfCaller), secrets);
}

export interface Judgement {
  readonly look: PlannersLook;
  readonly servers: readonly OwnServer[];
  /** Of the Secret and the record. */
  readonly secrets: string;
  readonly results: readonly Result[];
}

/** Undefined if it rests on anything that is not checked before it is given again. */
export async function rememberable(
  run: CertificateRun,
  task: Task,
  { look, servers, secrets, results }: Judgement,
): Promise<NewVerdict | undefined> {
  const { view } = run;
  const { spec } = task;
  const isWell = ({ state, warnings, resumeAt, awaits }: Result): boolean =>
    state === 'Healthy' && !(warnings ?? resumeAt ?? awaits);
  if (!results.every(isWell)) return undefined;

  const listed = (await Promise.all(spec.services.map((at) => view.backend(at)))).flatMap(podsIn);
  const isPlain = ({ isStray, server: { id, route } }: OwnServer): boolean =>
    !isStray &&
    spec.services.map(idOf).includes(id) &&
    route.kind === 'ports' &&
    route.ports.every((port) => port.leadsTo === 'endpoints' && port.endpoints.length > 0);
  const endpoints = servers.flatMap(({ server }) => endpointsIn(server.route));
  const areSeen = endpoints.every(
    ({ pod, routine, served }) =>
      pod && listed.includes(pod) && (run.probing === 'never' ? served.by === 'mounts' : routine),
  );
  const until = servers.every(isPlain) && areSeen && restsUntil(look.inputs, look.verdict);
  if (!until) return undefined;

  const { identity, snapshot } = look.observation;
  const objects = digestOfObjects(run, task, snapshot.related, secrets);
  return {
    from: look.inputs.now,
    until,
    traits: traitsOf(identity),
    issuer: digestOfIssuer(look.inputs.issuer),
    backends: await digestOfBackends(view, spec),
    pods: endpoints.flatMap(({ routine }) => routine ?? []),
    results,
    objects,
    isFor: isEqualTo(objects),
  };
}

/** Apart, so that it keeps nothing of the visit alive. */
const isEqualTo = (known: string) => (other: string) => other === known;

export function isInDate(run: CertificateRun, { from, until }: RememberedVerdict): boolean {
  const now = run.view.now();
  return run.api.clockOffset().offset === 0 && from <= now && now < until;
}

export async function hasSameIssuer(
  run: CertificateRun,
  { spec }: Task,
  { issuer }: RememberedVerdict,
): Promise<boolean> {
  return digestOfIssuer(await spec.issuer?.state(run)) === issuer;
}

/** Whether the same pods stand behind its Services, and the API server still reaches each. */
export async function hasSamePods(
  { view }: CertificateRun,
  { spec }: Task,
  { backends, pods }: RememberedVerdict,
): Promise<boolean> {
  if ((await digestOfBackends(view, spec)) !== backends) return false;
  // Whoever can write the record does not choose which pods are called.
  const own = await Promise.all(
    spec.services.map(async (at) =>
      podsIn(await view.backend(at)).map(({ metadata: { name } }) => idOf({ ...at, name })),
    ),
  );
  if (!pods.every(({ at }) => own.flat().includes(idOf(at)))) return false;
  return (await Promise.all(pods.map((each) => isStillWell(view, each)))).every(Boolean);
}
