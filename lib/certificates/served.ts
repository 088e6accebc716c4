// A certificate's servers. The planner judges the Secret and the caBundles, and this adds what the
// API server meets, by the same verdict that a server without a certificate of ours gets.
import { describesCalls } from '../job/operation.js';
import { type ReasonEntry, REASONS } from '../job/reasons.js';
import type { Calls, Result, Status } from '../job/result.js';
import { sameSet } from '../pki/bundle.js';
import { covers } from '../pki/names.js';
import { type Caller, type Destination, objectsOf } from '../servers/caller.js';
import { describeCalls, type Judged } from '../servers/calls.js';
import { holdingsOf } from '../servers/holdings.js';
import { callersIn, isWhole } from '../servers/inventory.js';
import { lastWriteTo, type SecretMatch } from '../servers/locate-secret.js';
import { witnessesOf } from '../servers/probe.js';
import { chainOf, endpointsIn, lookAt, type Server } from '../servers/server.js';
import { type Expiry, soonest } from '../servers/tls.js';
import { judgeServer, ONCE_LOADED, worstOf } from '../servers/verdict.js';
import type { Observation } from './apply/observe.js';
import { readContents } from './plan/facts/layout.js';
import { dueAt } from './plan/facts/renewal.js';
import { witnessesIn } from './record/cache.js';
import { explainedBy, type Restarts } from './restart/outcome.js';
import { type CertificateRun, skewWarning } from './run.js';
import { callsService, type CertificateSpec, isNamedBy, keeps } from './spec.js';

/** A server, and whether it is only suspected of belonging to the certificate. */
export interface OwnServer {
  readonly server: Server;
  readonly isStray: boolean;
}

export function ownAmong(servers: readonly OwnServer[]): Server[] {
  return servers.flatMap(({ server, isStray }) => (isStray ? [] : server));
}

export function secretFor(
  spec: CertificateSpec,
  { secret, recordSecret, snapshot }: Observation,
  callers: readonly Caller[],
): SecretMatch {
  const { chain, key, layout, chainIsWellFormed } = readContents(
    snapshot.secret,
    spec,
    snapshot.record?.layout,
  );
  const [leaf] = chain;
  // A CA's callers mostly reach what it has signed.
  const isPresented =
    spec.purpose !== 'ca' || callers.some(({ host }) => leaf && covers(leaf.names, host));
  if (!secret || !leaf || !isPresented) return NO_SECRET;
  return {
    kind: 'found',
    at: spec.secret,
    chain,
    keyEntry: chainIsWellFormed && key?.matches(leaf) ? layout.key : undefined,
    writtenAt: lastWriteTo(secret),
    isLikely: true,
    witnesses: witnessesIn(recordSecret),
  };
}

const NO_SECRET: SecretMatch = { kind: 'none', why: 'no Secret is known to hold it' };

/** Where the Secret could not be read, its Services' callers are all that is known. */
export async function serversOf(
  { view, probing }: CertificateRun,
  spec: CertificateSpec,
  observation: Observation | undefined,
): Promise<OwnServer[]> {
  const { targets = [], unlisted = [], unverified = [], strays = [] } = observation?.snapshot ?? {};
  const callers = observation
    ? [...targets, ...unlisted, ...unverified]
    : callersIn(await view.inventory()).filter(
        (caller) =>
          isWhole(caller.source) && (keeps(spec, caller) || callsService(caller.host, spec)),
      );

  const own = (await view.destinations(callers)).map(async (destination) => {
    const secret = observation ? secretFor(spec, observation, destination.callers) : NO_SECRET;
    const server = await lookAt(view, destination, {
      probing,
      secret,
      addresses: spec.liveAddresses,
    });
    return { server, isStray: false };
  });
  const others = (await view.destinations(strays)).map(async (destination) => ({
    server: await lookAt(view, destination, { probing, secret: NO_SECRET }),
    isStray: true,
  }));
  return Promise.all([...own, ...others]);
}

/** The reasons by which the planner says that calls fail. It goes by the Secret, which no pod may serve yet. */
function presumesSecretIsServed({ reason }: Result): boolean {
  const entry: ReasonEntry = REASONS[reason];
  return entry.group === 'leaf' || ['CABundleMismatch', 'HostNotCovered'].includes(reason);
}

const LEFT_BEHIND = 'If that has a public certificate, remove the caBundle: no sync will. ';

/** The worst leads, and the planner where they are equal, since it knows the remedy. */
export function withServers(
  result: Result,
  spec: CertificateSpec,
  servers: readonly OwnServer[],
  restarts: Restarts | undefined,
  now: number,
  describe?: (all: readonly Judged[]) => Calls,
): Result {
  // When the certificate is due is for the planner to say.
  const isSecretJudged = result.state === 'Broken' && presumesSecretIsServed(result);
  const policy = { now, isNear: () => false, isSecretJudged, lagging: explainedBy(restarts) };
  const judged = servers.map((each) => ({ ...each, ...judgeServer(each.server, policy) }));
  const own = judged.filter(({ isStray }) => !isStray);
  const called = own.filter(({ state }) => state !== 'Skipped');
  // A CA may be shared with servers that are no business of this certificate, and cannot be seen.
  const isSuspect = ({ callers, service }: Server): boolean =>
    called.length === 0 ||
    service?.namespace === spec.secret.namespace ||
    callers.some((caller) => spec.targets.some((target) => isNamedBy(target, caller)));
  const strays = judged
    .filter(
      ({ isStray, state, server }) =>
        isStray && (state === 'Broken' || (state === 'Unknown' && isSuspect(server))),
    )
    .map((each) => ({
      ...each,
      message: `${objectsOf(each.server.callers)} seems meant for this certificate, and calls ${each.server.id}. ${each.server.service ? '' : LEFT_BEHIND}${each.message}`,
    }));

  const isSpared =
    isSecretJudged && called.length > 0 && called.every(({ servesWell }) => servesWell);
  const planned: Status = isSpared
    ? { ...result, state: 'Due', message: `${ONCE_LOADED} ${result.message}` }
    : result;
  // A Secret that is made ahead of its product is as it should be, whatever an earlier install left.
  const idle = called.length > 0 || result.reason === 'NoTargets' ? [] : own;
  const ofPods = (restarts?.standings ?? []).flatMap(({ status }) => status ?? []);
  const worst = worstOf([planned, ...ofPods, ...called, ...idle, ...strays]) ?? planned;
  // That the Secret and the caBundles are in order is worth knowing beside any other fault.
  const status = worst.message.includes(planned.message)
    ? worst
    : { ...worst, message: `${worst.message}\n${planned.message}` };

  const first = soonest(own.map((each) => each.first));
  const isSooner =
    first?.certificate &&
    first.notAfter < (result.notAfter ?? Infinity) &&
    (first.role === 'leaf' || result.fingerprint);
  return {
    ...result,
    ...status,
    calls: describe?.([...own, ...strays].map((each) => ({ server: each.server, verdict: each }))),
    stored: { state: result.state, notBefore: result.notBefore, notAfter: result.notAfter },
    ...(isSooner && {
      notAfter: first.notAfter,
      ...(first.role === 'leaf' && { notBefore: first.notBefore }),
    }),
  };
}

/** What the next run need not ask again, if this one has found out anything new. */
export function newWitnesses(servers: readonly OwnServer[]): string[] | undefined {
  const seen = servers.flatMap(({ server: { route, secret } }) =>
    endpointsIn(route).flatMap((endpoint) => {
      const { pod, served } = endpoint;
      if (secret.kind !== 'found' || !pod || (served.by !== 'handshake' && served.by !== 'memory'))
        return [];
      const { own, kind } = witnessesOf(endpoint, secret);
      const witnesses = kind ? [own, kind] : [own];
      const isKnown = witnesses.some((each) => secret.witnesses?.includes(each));
      return { witnesses, isKnown, isTrue: sameSet(served.chain, secret.chain) };
    }),
  );
  if (seen.every(({ isKnown, isTrue }) => isKnown === isTrue)) return undefined;
  const refuted = seen.flatMap(({ witnesses, isTrue }) => (isTrue ? [] : witnesses));
  return seen.flatMap(({ witnesses }) => witnesses).filter((each) => !refuted.includes(each));
}

export interface Unmanaged {
  readonly name: string;
  readonly destinations: readonly Destination[];
  /** By which its certificates come due. */
  readonly lifetimes: Pick<CertificateSpec, 'duration' | 'renewBefore' | 'ca'>;
  /** What is known against it besides. */
  readonly status?: Status | undefined;
}

/** The result of servers whose certificate certrotor does not keep. Rejects only with a failure of the whole cluster. */
export async function judgeUnmanaged(
  run: CertificateRun,
  { name, destinations, lifetimes, status }: Unmanaged,
): Promise<Result> {
  const { view, probing } = run;
  const servers = await Promise.all(
    destinations.map((each) => lookAt(view, each, { probing, secret: 'mounted' })),
  );
  const now = view.now();
  const isNear = ({ role, certificate, notBefore, notAfter }: Expiry): boolean =>
    now >=
    (certificate
      ? dueAt(certificate, role === 'ca' ? lifetimes.ca : lifetimes, false)
      : notAfter - (notAfter - notBefore) / 3);
  const judged = servers.map((server) => ({
    server,
    verdict: judgeServer(server, { now, isNear }),
  }));
  const verdicts = judged.map(({ verdict }) => verdict);
  const worst = worstOf([...(status ? [status] : []), ...verdicts]) ?? {
    state: 'Skipped',
    reason: 'NotCalled',
    message: 'Nothing calls it.',
  };
  const { notBefore, notAfter } = soonest(verdicts.map(({ first }) => first)) ?? {};
  const chain = servers.map(chainOf).find(({ length }) => length > 0) ?? [];
  const callers = servers.flatMap((server) => server.callers);
  const warnings = skewWarning(run.api.clockOffset().offset);
  return {
    cluster: run.cluster.name,
    kind: 'Certificate',
    name,
    ...worst,
    warnings: warnings.length > 0 ? warnings : undefined,
    notBefore,
    notAfter,
    ready: !['Broken', 'Unreachable', 'Skipped'].includes(worst.state),
    fingerprint: chain[0]?.fingerprint,
    holdings: run.mode === 'status' ? holdingsOf(chain, callers) : undefined,
    calls: describesCalls(run.sweep.operation) ? describeCalls(judged, now) : undefined,
    actions: [],
  };
}
