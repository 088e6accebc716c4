// The way of a call, place by place, with the verdict's own findings at each. It judges nothing anew.
import { type Calls, type Hop, type State, STATES } from '../job/result.js';
import { idOf } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { type Bundle, effective, same } from '../pki/bundle.js';
import { shortId } from '../pki/certificate.js';
import { timestamp } from '../util/time.js';
import { groupBy } from '../util/values.js';
import { brief, listOf } from '../util/words.js';
import type { Caller, Destination } from './caller.js';
import { failsClosed, impactOf, whatStops } from './impact.js';
import type { ServingSecret } from './locate-secret.js';
import type { ProbedEndpoint } from './probe.js';
import { renewalOf } from './renewal.js';
import { activeCallers, endpointsIn, type Port, secretMeantFor, type Server } from './server.js';
import { isAcceptedBy, soonest } from './tls.js';
import { judgeServer, type ServerVerdict } from './verdict.js';

const PODS_SHOWN = 20;

export interface Judged {
  readonly server: Server;
  readonly verdict: Pick<ServerVerdict, 'findings' | 'due'>;
}

export interface Keeping extends Pick<Calls, 'owner' | 'endsAt'> {
  /** For a Secret that is known, and holds nothing that a pod could serve. */
  readonly secret?: Hop | undefined;
}

export function aliasesOf({ callers }: Destination): string[] {
  return [
    ...new Set(
      callers.flatMap(({ webhook, source, target, host, port }) => [
        webhook ?? source.name,
        target,
        host,
        `${host}:${port}`,
      ]),
    ),
  ];
}

/** `keeping` is for servers whose Secret was given, and which so have no keeper. */
export function describeCalls(all: readonly Judged[], now: number, keeping?: Keeping): Calls {
  const findings = all.flatMap(({ verdict }) => verdict.findings);
  const failing = new Set(findings.flatMap((each) => each.failing ?? []));
  const impacts = all.flatMap(({ server }) =>
    server.callers.map((caller) => impactOf(caller, failing.has(caller))),
  );
  const { owner, endsAt } = keeping ?? byKeepers(all, now);
  return {
    way: all.flatMap((each) => wayOf(each, now, keeping?.secret)),
    aliases: all.flatMap(({ server }) => aliasesOf(server)),
    areFailing: failing.size > 0,
    failsClosed: failsClosed(impacts),
    impact: whatStops(impacts),
    owner,
    endsAt,
  };
}

function byKeepers(all: readonly Judged[], now: number): Keeping {
  const ends = all.flatMap(({ server, verdict }) =>
    verdict.findings
      .flatMap(({ ends = [] }) => ends)
      .filter((end) => renewalOf(server.keeper, end, now).status !== 'automatic'),
  );
  const owners = all.flatMap(({ server }) => server.keeper?.owner.name ?? []);
  return { owner: listOf(owners) || 'unknown', endsAt: soonest(ends)?.notAfter };
}

const rank = ({ state }: { readonly state: State }): number => STATES.indexOf(state);

/** The first of the worst, if anything on the way is wrong. */
export function firstFault(way: readonly Hop[]): Hop | undefined {
  return way.find(({ state }) => state === 'Broken') ?? way.find(({ state }) => state === 'Due');
}

function describeChain([leaf]: Bundle): string {
  return leaf ? `${shortId(leaf)}, until ${timestamp(leaf.notAfter)}` : 'nothing that can be read';
}

function wayOf({ server, verdict: { findings, due } }: Judged, now: number, unusable?: Hop): Hop[] {
  const { route, secret, service } = server;
  const endpoints = endpointsIn(route);

  /** The place as it is described, unless there is a finding at it or one of its certificates is due. */
  function hop(place: object, plain: Hop, certificates: Bundle = []): Hop {
    const [worst] = findings
      .filter(({ at }) => at?.includes(place))
      .sort((a, b) => rank(a) - rank(b));
    if (worst && worst.state !== 'Healthy') {
      const state = worst.state === 'Unreachable' ? 'Unknown' : worst.state;
      const unseen = worst.unseen && `not seen: ${worst.unseen}`;
      return {
        ...plain,
        state,
        note: worst.cause ?? unseen ?? (plain.state === 'Due' ? plain.note : worst.message),
      };
    }
    if (due && certificates.some((each) => same(each, due.certificate)))
      return {
        ...plain,
        state: 'Due',
        note: `${due.role === 'ca' ? 'its CA' : 'it'} expires at ${timestamp(due.notAfter)}`,
      };
    return worst && plain.state === 'Skipped' ? { ...plain, state: 'Healthy' } : plain;
  }

  /** That an APIService is not available is a symptom, where anything else fails too. */
  function isSymptom(caller: Caller): boolean {
    const causes = findings.filter(
      ({ cause, failing }) => failing?.includes(caller) && cause !== caller.failure,
    );
    return causes.length > 0 && !causes.some(({ at }) => at?.includes(caller));
  }

  function callerHop(caller: Caller): Hop {
    const about = { part: 'Caller', name: caller.target } as const;
    if (caller.notCalled) return { ...about, state: 'Skipped', note: caller.notCalled };
    if (caller.failure && isSymptom(caller))
      return { ...about, state: 'Skipped', note: caller.failure };
    const cas = effective(caller.bundle);
    const trust = caller.skipsVerify
      ? 'accepts any certificate'
      : `trusts ${cas.length > 0 ? `CA ${listOf(cas.map(shortId))}` : "the system's CAs"}`;
    // Where it accepts some pod's certificate, it is the other pods that are wrong.
    const isAtFault =
      findings.some(
        ({ reason, failing }) => reason === 'CABundleMismatch' && failing?.includes(caller),
      ) &&
      !endpoints.some(({ served }) => 'chain' in served && isAcceptedBy(served.chain, caller, now));
    const note =
      caller.admission?.failurePolicy === 'Ignore' ? `is ignored if it fails, and ${trust}` : trust;
    return hop(
      caller,
      isAtFault
        ? { ...about, state: 'Broken', note: `${note}, which did not sign the certificate` }
        : { ...about, state: 'Healthy', note },
      cas,
    );
  }

  function podHops(endpoint: ProbedEndpoint, meant: ServingSecret | undefined): Hop[] {
    const { at, served, arrival } = endpoint;
    const isReached =
      arrival !== undefined && !(arrival instanceof KubeError) && arrival.kind === 'arrived';
    const pod = hop(endpoint, {
      part: at ? 'Pod' : 'Address',
      name: at ? `${idOf(at)}:${endpoint.port}` : endpoint.name,
      state: isReached ? 'Healthy' : 'Skipped',
      note: isReached ? 'the API server reaches it' : "the API server's way to it was not tried",
    });
    if (served.by === 'nothing')
      return [pod, hop(served, { part: 'Serves', name: '', state: 'Skipped', note: served.why })];
    const isStale = meant && !same(served.chain[0], meant.chain[0]);
    const source = served.by === 'mounts' ? 'known by its mounts' : 'seen in a handshake';
    const serves = hop(
      served,
      {
        part: 'Serves',
        name: describeChain(served.chain),
        state: isStale ? 'Due' : 'Skipped',
        note: isStale ? "not the Secret's certificate" : source,
      },
      served.chain,
    );
    return [
      pod,
      serves.state === 'Skipped' ? { ...serves, note: `${source}, and not judged` } : serves,
    ];
  }

  function portHops(port: Port): Hop[] {
    const number = port.callers[0]?.port;
    const name = service ? [idOf(service), number].filter(Boolean).join(':') : server.id;
    const entry = {
      part: service ? 'Service' : 'URL',
      name,
      state: service ? 'Healthy' : 'Skipped',
      note: '',
    } as const;
    if (port.leadsTo !== 'endpoints') return [hop(port, entry)];
    const meant = secretMeantFor(server, port, now);
    const pods = port.endpoints.map((each) => podHops(each, meant));
    const worst = (hops: readonly Hop[]): number => Math.min(...hops.map(rank));
    const isCut = pods.length > PODS_SHOWN;
    const note = isCut ? `the worst ${PODS_SHOWN} follow` : '';
    return [
      hop(route, entry),
      ...(service
        ? [hop(port, { part: 'Endpoints', name: `${pods.length} ready`, state: 'Healthy', note })]
        : []),
      ...(isCut ? pods.sort((a, b) => worst(a) - worst(b)).slice(0, PODS_SHOWN) : pods).flat(),
    ];
  }

  const callers = groupBy(server.callers.map(callerHop), ({ state, note }) => state + note).map(
    (alike) => ({ ...alike[0], name: listOf(alike.map(({ name }) => name)) }),
  );
  const toService = hop(route, { part: 'Service', name: server.id, state: 'Healthy', note: '' });
  if (route.kind === 'noService') return [...callers, toService];
  if (route.kind === 'apiServer') {
    const onward = [...route.servers.values()].flatMap((next) =>
      next
        ? wayOf({ server: next, verdict: judgeServer(next, { now, isNear: () => false }) }, now)
        : [],
    );
    return route.servers.size > 0 ? [...callers, toService, ...onward] : callers;
  }
  // The verdict leaves the Secret alone where what is served fails already.
  const isSound = ({ chain, keyEntry }: ServingSecret): boolean =>
    keyEntry !== undefined && activeCallers(server).every((each) => isAcceptedBy(chain, each, now));
  const stored: Hop =
    secret.kind === 'found'
      ? hop(
          secret,
          {
            part: 'Secret',
            name: idOf(secret.at),
            state: isSound(secret) ? 'Healthy' : 'Skipped',
            note: `holds ${describeChain(secret.chain)}`,
          },
          secret.chain,
        )
      : hop(
          secret,
          unusable ?? {
            part: 'Secret',
            name: '',
            state: secret.kind === 'unseen' ? 'Unknown' : 'Skipped',
            note: brief(secret.why),
          },
        );
  return [...callers, ...route.ports.flatMap(portHops), stored];
}
