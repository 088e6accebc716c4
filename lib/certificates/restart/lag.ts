// Which pods have yet to load the leaf in the Secret, and how long they can go on without it.
import { type Bundle, same } from '../../pki/bundle.js';
import { issuedAt } from '../../pki/spec.js';
import type { Caller } from '../../servers/caller.js';
import type { ServingSecret } from '../../servers/locate-secret.js';
import { isReady, type Pod, secretsOf, startedAfter } from '../../servers/pods.js';
import type { ProbedEndpoint, Served } from '../../servers/probe.js';
import type { Server } from '../../servers/server.js';
import { checkTls, expiriesOf, soonest } from '../../servers/tls.js';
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
  readonly isFailing: boolean;
  readonly notBefore: number;
  /** When calls to it fail. */
  readonly notAfter: number;
  /** Those that work with it, and would not with the Secret's leaf. */
  readonly stranded: readonly Caller[];
}

/** The leaf that pods are to follow. */
export interface Goal extends Reloading {
  readonly secret: ServingSecret;
  /** When it came into the Secret, at the latest. */
  readonly since: number;
  /** By target. In a plan, they have the caBundles that it would write. */
  readonly callers: ReadonlyMap<string, Caller>;
}

/** Undefined also for a pod that has its certificate from elsewhere: no restart would change that. */
export function lagOf(
  { pod, name: endpoint, served }: Pick<ProbedEndpoint, 'pod' | 'name'> & { served?: Served },
  callers: readonly Caller[],
  goal: Goal,
  now: number,
): Lag | undefined {
  const { secret, since, leaf, record } = goal;
  const chain = served && served.by !== 'nothing' ? served.chain : undefined;
  if (!pod || same(chain?.[0], leaf)) return undefined;
  const takesIn = (updatedOnly: boolean): boolean =>
    secretsOf(pod.spec, secret.keyEntry, updatedOnly).includes(secret.at.name);
  const predates = takesIn(false) && !startedAfter(pod, since);
  const about = { pod, endpoint, isFrozen: takesIn(false) && !takesIn(true) };
  const { pastLeaves = [] } = record;

  if (!chain) {
    const past = predates && pastLeaves.find(({ replacedAt }) => !startedAfter(pod, replacedAt));
    if (!past) return undefined;
    const { notBefore, notAfter } = past;
    const isFailing = about.isFrozen && now > notAfter;
    const stranded = callers.filter((caller) => !accepts(secret.chain, caller, now));
    return { ...about, isSeen: false, isFailing, notBefore, notAfter, stranded };
  }

  const [old] = chain;
  if (!old || !(predates || pastLeaves.some(({ fingerprint }) => fingerprint === old.fingerprint)))
    return undefined;
  const working = callers.filter((caller) => accepts(chain, caller, now));
  const ends = callers.flatMap((caller) => expiriesOf(chain, caller, now));
  const notAfter = Math.min(soonest(ends)?.notAfter ?? old.notAfter, goal.distrustAt(chain));
  // A caller that would refuse the new leaf too is no reason to hurry.
  const isFailing = callers.some(
    (caller) => !working.includes(caller) && accepts(secret.chain, caller, now),
  );
  return {
    ...about,
    isSeen: true,
    isFailing,
    notBefore: issuedAt(old),
    notAfter: isFailing && notAfter > now ? since : notAfter,
    stranded: working.filter((caller) => !accepts(secret.chain, caller, now)),
  };
}

function accepts(chain: Bundle, caller: Caller, now: number): boolean {
  return checkTls(chain, caller, now).outcome !== 'fails';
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
    if (others.length === 0 || !callers.some((caller) => accepts(goal.secret.chain, caller, now)))
      return [];
    const older = pods.filter((pod) => isReady(pod) && !startedAfter(pod, goal.since));
    return others
      .flatMap((each) => (each.at ? each : older.map((pod) => ({ ...each, pod }))))
      .flatMap((each) => lagOf(each, callers, goal, now) ?? []);
  });
}
