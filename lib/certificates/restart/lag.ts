// Which pods have yet to load the leaf in the Secret, and how long they can go on without it.
import { same } from '../../pki/bundle.js';
import { issuedAt } from '../../pki/spec.js';
import type { Caller } from '../../servers/caller.js';
import type { ServingSecret } from '../../servers/locate-secret.js';
import { isReady, type Pod, secretsOf, startedAfter } from '../../servers/pods.js';
import type { ProbedEndpoint } from '../../servers/probe.js';
import type { Server } from '../../servers/server.js';
import { expiriesOf, isAcceptedBy, soonest } from '../../servers/tls.js';
import type { Reloading } from '../plan/reload.js';

/** A ready pod that serves an earlier leaf, or may. */
export interface Lag {
  readonly pod: Pod;
  /** The name of the endpoint at which that shows. */
  readonly endpoint: string;
  /** A pod that was not seen may have reloaded. */
  readonly isSeen: boolean;
  /** It has the key only by a subPath mount or in its environment, and will never reload. */
  readonly isFrozen: boolean;
  /** Since when the Secret has had some later leaf than the pod. */
  readonly since: number;
  /** No caller of that endpoint accepts what it serves. */
  readonly isFailing: boolean;
  /** Some caller does not, and would accept the Secret's leaf. */
  readonly isUrgent: boolean;
  /** The targets that refuse what it serves. */
  readonly refusedBy: readonly string[];
  readonly notBefore: number;
  /** When the calls that work now fail. */
  readonly notAfter: number;
}

/** The leaf that pods are to follow. */
export interface Goal extends Reloading {
  readonly secret: ServingSecret;
  /** When it came into the Secret, at the latest. */
  readonly since: number;
  /** Whether an earlier run saw this very process serve it. */
  readonly hasServed: (endpoint: ProbedEndpoint) => boolean;
  /** By target. In a plan, they have the caBundles that it would write. */
  readonly callers: ReadonlyMap<string, Caller>;
}

/** Undefined also for a pod that has its certificate from elsewhere: no restart would change that. */
function lagOf(
  probed: ProbedEndpoint,
  callers: readonly Caller[],
  goal: Goal,
  now: number,
): Lag | undefined {
  const { pod, name: endpoint, served } = probed;
  const { secret, since, leaf, record } = goal;
  const chain = served.by !== 'nothing' ? served.chain : undefined;
  if (!pod || same(chain?.[0], leaf)) return undefined;
  const takesIn = (updatedOnly: boolean): boolean =>
    secretsOf(pod.spec, secret.keyEntry, updatedOnly).includes(secret.at.name);
  const predates = takesIn(false) && !startedAfter(pod, since);
  const about = { pod, endpoint, since, isFrozen: takesIn(false) && !takesIn(true) };
  const { pastLeaves = [] } = record;

  if (!chain) {
    const possible = pastLeaves.filter(({ replacedAt }) => !startedAfter(pod, replacedAt));
    // A pod that has outlived a leaf without a restart must have reloaded since.
    const past =
      possible.find(({ notAfter }) => about.isFrozen || notAfter > since) ?? possible.at(-1);
    if (!predates || goal.hasServed(probed) || !past) return undefined;
    const { notBefore, notAfter } = past;
    const isFailing = about.isFrozen && now > notAfter;
    const refusedBy = isFailing ? callers.map(({ target }) => target) : [];
    return {
      ...about,
      isSeen: false,
      isFailing,
      isUrgent: isFailing,
      refusedBy,
      notBefore,
      notAfter,
    };
  }

  const [old] = chain;
  const past = pastLeaves.findLast(({ fingerprint }) => fingerprint === old?.fingerprint);
  if (!old || !(past ?? predates)) return undefined;
  const refusing = callers.filter((caller) => !isAcceptedBy(chain, caller, now));
  const working = callers.filter((caller) => !refusing.includes(caller));
  const ends = working.flatMap((caller) => expiriesOf(chain, caller, now));
  return {
    ...about,
    since: Math.min(since, past?.replacedAt ?? since),
    isSeen: true,
    isFailing: working.length === 0,
    isUrgent: refusing.some((caller) => isAcceptedBy(secret.chain, caller, now)),
    refusedBy: refusing.map(({ target }) => target),
    notBefore: issuedAt(old),
    notAfter: Math.min(
      soonest(ends)?.notAfter ?? (now > old.notAfter ? old.notAfter : since),
      goal.distrustAt(chain),
    ),
  };
}

/** `pods` are those of its Service, for which an address that is dialled in their place speaks. */
export function lagsAt({ route }: Server, pods: readonly Pod[], goal: Goal, now: number): Lag[] {
  return (route.kind === 'ports' ? route.ports : []).flatMap((port) => {
    const callers = port.callers
      .filter(({ skipsVerify }) => !skipsVerify)
      .map((caller) => goal.callers.get(caller.target) ?? caller);
    const others = (port.leadsTo === 'endpoints' ? port.endpoints : []).filter(
      ({ served }) => served.by === 'nothing' || !same(served.chain[0], goal.leaf),
    );
    // Another port may have a certificate of its own.
    if (
      others.length === 0 ||
      !callers.some((caller) => isAcceptedBy(goal.secret.chain, caller, now))
    )
      return [];
    const older = pods.filter((pod) => isReady(pod) && !startedAfter(pod, goal.since));
    return others
      .flatMap((each) => (each.at ? each : older.map((pod) => ({ ...each, pod }))))
      .flatMap((each) => lagOf(each, callers, goal, now) ?? []);
  });
}
