// `scan`: one result for each server that a cluster's API server calls.
import pLimit from 'p-limit';
import { skewWarning } from '../certificates/run.js';
import { statusOf } from '../job/failure.js';
import { forCluster } from '../job/remedy.js';
import type { Result, Status } from '../job/result.js';
import type { Run } from '../job/run.js';
import { idOf } from '../kube/api.js';
import { type Bundle, same } from '../pki/bundle.js';
import { isInDate } from '../pki/certificate.js';
import { type Destination, trustOf } from '../servers/caller.js';
import { describeCalls } from '../servers/calls.js';
import { appliedAt, gitAdvice } from '../servers/gitops/change.js';
import { type Impact, impactOf } from '../servers/impact.js';
import { type ServingSecret, whyServed } from '../servers/locate-secret.js';
import { type Grounded, isClaimed, type Owner } from '../servers/owner.js';
import { type Renewal, renewalOf } from '../servers/renewal.js';
import { endpointsIn, lookAt, type LookOptions, type Server } from '../servers/server.js';
import type { Expiry } from '../servers/tls.js';
import { judgeServer, notAllFound, worstOf } from '../servers/verdict.js';
import { type ClusterView, createView } from '../servers/view.js';
import { type Clock, timestamp } from '../util/time.js';
import { hazardsOf } from './hazards.js';

const SERVERS_AT_ONCE = 16;

export interface ScanOptions extends Pick<LookOptions, 'probing' | 'mayDial'> {
  /** How far ahead an expiry calls for action. */
  readonly within: number;
  readonly clock: Clock;
  /** Which servers to look at. Omitted: all. */
  readonly includes?: (destination: Destination) => boolean;
}

export interface ServerReport {
  /** The cluster's time when it was judged. */
  readonly now: number;
  readonly first: Expiry | undefined;
  readonly secret: (Grounded & { readonly name: string }) | undefined;
  readonly owner: Owner;
  readonly renewal: Renewal;
  readonly callers: readonly Impact[];
  /** Where the server's own certificate was seen. */
  readonly seen: 'live' | 'secret' | 'nowhere';
  /** A Secret may hold its certificate, and could not be read. */
  readonly isSecretUnread: boolean;
  /** How it could stop its own repair, or the cluster, once it fails. */
  readonly hazards: readonly string[];
  readonly unseen: readonly string[];
}

export interface ScanResult extends Result {
  /** Undefined for a result about a whole cluster. */
  readonly server?: ServerReport;
}

type Scanned = Status & Pick<ScanResult, 'name' | 'kind' | 'server' | 'calls' | 'warnings'>;

/** Never rejects: what goes wrong with a cluster or one server is a result, and hides no other. */
export async function scanCluster(visit: Run, options: ScanOptions): Promise<ScanResult[]> {
  const { name: cluster } = visit.cluster;
  const all = await scan(createView(visit, options.clock), options).catch(
    (error: unknown): Scanned[] => [{ kind: 'Cluster', name: cluster, ...statusOf(error) }],
  );
  return all.map((each) => {
    const { notBefore, notAfter } = each.server?.first ?? {};
    const result = { cluster, ...each, notBefore, notAfter, actions: [] };
    return forCluster(result, visit.cluster, visit.sweep.fleet.env, { mayEnroll: false });
  });
}

async function scan(view: ClusterView, options: ScanOptions): Promise<Scanned[]> {
  const { cluster, api } = view;
  if (cluster.unreadable) throw cluster.unreadable;
  const failures = [...(await view.inventory()).unlistable.values()];
  const gap: Scanned[] =
    failures.length > 0 ? [{ kind: 'Cluster', name: cluster.name, ...notAllFound(failures) }] : [];

  const servers = await pLimit(SERVERS_AT_ONCE).map(
    (await view.destinations()).filter((each) => options.includes?.(each) ?? true),
    async (destination): Promise<Scanned> => {
      const about = { kind: 'Certificate', name: destination.id } as const;
      try {
        const server = await lookAt(view, destination, { ...options, secret: 'search' });
        const serving = server.secret.kind === 'found' ? server.secret.search : undefined;
        const canKeep = serving !== undefined && !(server.keeper && isClaimed(server.keeper.owner));
        const cautions = [
          ...gitAdvice(appliedAt(server.callers, serving), canKeep),
          ...skewWarning(api.clockOffset().offset),
        ];
        const report = reportOn(server, await hazardsOf(view, server), {
          now: view.now(),
          within: options.within,
          isComplete: gap.length === 0,
        });
        return { ...about, ...report, warnings: cautions.length > 0 ? cautions : undefined };
      } catch (error) {
        return { ...about, ...statusOf(error) };
      }
    },
  );
  return [...gap, ...servers];
}

export interface ScanSetting {
  readonly now: number;
  readonly within: number;
  /** Whether every kind of caller could be listed. */
  readonly isComplete: boolean;
}

const INCOMPLETE: Status = {
  state: 'Unknown',
  reason: 'DiscoveryIncomplete',
  message: 'It may have callers that could not be listed.',
};
const NO_OWNER: Owner = {
  kind: 'unknown',
  name: 'unknown',
  inferred: false,
  evidence: 'it has no certificate to check',
};
const UNDATED: Renewal = { status: 'unknown', inferred: false, evidence: 'no expiry was seen' };

export function reportOn(
  server: Server,
  hazards: readonly string[],
  { now, within, isComplete }: ScanSetting,
): Status & Pick<Result, 'calls'> & { server: ServerReport } {
  const { secret, keeper, route } = server;
  const verdict = judgeServer(server, { now, isNear: ({ notAfter }) => notAfter <= now + within });
  const { state, reason, message } =
    worstOf([verdict, ...(isComplete ? [] : [INCOMPLETE])]) ?? verdict;
  const { first, due = first, failing } = verdict;
  const served = endpointsIn(route).flatMap(({ served }) =>
    served.by === 'handshake' ? served.chain.slice(0, 1) : [],
  );
  const seen = served.length > 0 ? 'live' : secret.kind === 'found' ? 'secret' : 'nowhere';
  const isBlind = seen === 'nowhere' && route.kind === 'ports' && state !== 'Skipped';

  return {
    state,
    reason,
    message,
    calls: describeCalls([{ server, verdict }], now),
    server: {
      now,
      first,
      secret: secret.kind === 'found' ? describeSecret(secret, served) : undefined,
      owner: keeper?.owner ?? NO_OWNER,
      renewal: due ? renewalOf(keeper, due, now) : UNDATED,
      callers: server.callers.map((caller) => impactOf(caller, failing.has(caller))),
      seen,
      isSecretUnread: secret.kind === 'unseen',
      hazards,
      unseen: [
        ...verdict.unseen,
        ...(isBlind
          ? blindSpots(server, Math.min(now + within, first?.notAfter ?? Infinity), now)
          : []),
      ],
    },
  };
}

function describeSecret(
  { at, chain, search }: ServingSecret,
  served: Bundle,
): ServerReport['secret'] {
  const isServed = served.some((leaf) => same(leaf, chain[0]));
  const isRequired = search?.evidence?.named && search.mounts.some(({ optional }) => !optional);
  const evidence = isServed || !search ? 'Its certificate is served' : whyServed(search);
  return { name: idOf(at), inferred: !isServed && !isRequired, evidence };
}

/** Of several CAs only the last one's end is certain, but the leaf may be from an earlier one. */
function blindSpots({ secret, callers }: Server, horizon: number, now: number): string[] {
  const early = trustOf(callers).find((ca) => isInDate(ca, now) && ca.notAfter < horizon);
  return [
    ...(secret.kind === 'found' ? [] : [`its Secret: ${secret.why}`]),
    ...(early ? [`whether it is from a CA that expires at ${timestamp(early.notAfter)}`] : []),
  ];
}
