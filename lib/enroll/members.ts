// Pairs the administrator's contexts with the clusters that the configuration lists already.

import { existsSync } from 'node:fs';
import type { Cluster } from '../clusters/cluster.js';
import { fleetOf, readEachSource } from '../clusters/fleet.js';
import type { Config } from '../config/config.js';
import { statusOf } from '../job/failure.js';
import type { Action, Result, Status } from '../job/result.js';
import { type Run, startRun, startSweep } from '../job/run.js';
import type { NamespacedName } from '../kube/api.js';
import type { Environment } from '../kube/auth/credentials.js';
import { CANCELLED } from '../kube/errors.js';
import { UsageError } from '../util/errors.js';
import { oncePer } from '../util/memo.js';
import type { Clock } from '../util/time.js';
import { sanitised, suggest } from '../util/words.js';
import { ACCOUNTS, refusal, type Writer } from './rbac.js';
import { isWritable, type StoreAccess } from './store.js';

const DEFAULT_NAME = 'certrotor-fleet';

/** What `enroll` and `unenroll` are both given. */
export interface Request {
  /** Its `hub` is reached as an administrator. */
  readonly config: Config;
  /** Whether the hub was chosen, and is not merely the current context. */
  readonly isHubNamed: boolean;
  readonly hubAccount?: NamespacedName | undefined;
  /** All of the administrator's. */
  readonly contexts: readonly Cluster[];
  /** Of the account and its roles. Default: as when it was enrolled. */
  readonly name?: string | undefined;
  readonly force: boolean;
  readonly isDryRun: boolean;
  readonly env: Environment;
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly onProgress?: (done: number, total: number) => void;
}

export interface Member {
  /** Signs in as the administrator, and bears the cluster's name in the fleet. */
  readonly admin: Cluster;
  /** As the fleet has it now. */
  readonly listed?: Cluster | undefined;
}

export type MemberRun = Run & Writer & StoreAccess;

/** One URL may lead to several clusters, by the way that it is dialled. */
const serverOf = oncePer((cluster: Cluster): string | undefined => {
  const { server, serverName, proxyUrl } = cluster.credentials?.() ?? {};
  return server && JSON.stringify([server, serverName, proxyUrl]);
});

/**
 * A fleet that has yet to get its first cluster is no mistake here. A source that fails is a
 * `UsageError`, or its clusters would be taken for new ones.
 */
export async function listedClusters({ config, env }: Request): Promise<Cluster[]> {
  const { all, readings } = await readEachSource(config, env);
  for (const { source, failure } of readings) {
    const isNewFolder =
      source.type === 'kubeconfig' && isWritable(source) && !existsSync(source.path);
    if (failure && !isNewFolder) throw new UsageError(failure.message);
  }
  return all.filter(({ unreadable }) => !unreadable);
}

/** By its name, or else by its address. */
export function namesake(cluster: Cluster, among: readonly Cluster[]): Cluster | undefined {
  const server = serverOf(cluster);
  return (
    among.find(({ name }) => name === cluster.name) ??
    among.find((each) => server !== undefined && serverOf(each) === server)
  );
}

/** The context of this name, or else the one at the address of the fleet's cluster of this name. */
export function contextNamed(
  name: string,
  contexts: readonly Cluster[],
  fleet: readonly Cluster[] = [],
): Cluster {
  const known = fleet.find((each) => each.name === name);
  const found = known ? namesake(known, contexts) : contexts.find((each) => each.name === name);
  if (found) return found;
  const names = contexts.map((each) => each.name);
  const cause = contexts.find(({ unreadable }) => unreadable)?.unreadable?.message;
  throw new UsageError(
    sanitised(`there is no context "${name}"; ${cause ?? suggest(name, names)}`),
  );
}

export function memberOf(context: Cluster, listed: Cluster | undefined): Member {
  const { name = context.name, labels = {} } = listed ?? {};
  return { admin: { ...context, name, labels, store: undefined }, listed };
}

export function enrollmentName({ name }: Request, { listed }: Member): string {
  const earlier = listed?.enrollment?.account.name;
  if (name && earlier && name !== earlier)
    throw refusal(`It was enrolled with --name ${earlier}. Leave the flag out.`);
  return earlier ?? name ?? DEFAULT_NAME;
}

/** Contexts are renamed and reused, and one that now leads elsewhere must not stand in for a member. */
export async function requireSameCluster({ api }: Run, { admin, listed }: Member): Promise<void> {
  if (!listed || serverOf(listed) === serverOf(admin)) return;
  const account = listed.enrollment?.account;
  const found = account && (await api.get(ACCOUNTS, account));
  if (found && found.metadata.uid === account.uid) return;
  throw refusal(
    `The fleet has another cluster of this name, or one that cannot be read, in ${listed.source}. Rename the context, or remove that entry.`,
  );
}

/** Takes all the members at once, up to `concurrency`. One that fails stops no other. */
export function eachMember<M extends Member>(
  request: Request,
  members: readonly M[],
  work: (run: MemberRun, member: M) => Promise<Outcome>,
): Promise<Result[]> {
  const { config, isDryRun, signal, onProgress } = request;
  const fleet = fleetOf(config, request);
  const operation = { kind: 'reconcile', plan: isDryRun } as const;
  const gate = { mayStart: () => true };
  const sweep = startSweep({ fleet, operation, gate, report: () => undefined }, { signal });
  const visit = sweep.visitor();
  const useHub: StoreAccess['useHub'] = (inHub) => sweep.useHub(inHub);
  let done = 0;
  onProgress?.(done, members.length);
  return Promise.all(
    members.map(async (member): Promise<Result> => {
      const actions: Action[] = [];
      const outcome = await visit(member.admin, (stay) =>
        work({ ...startRun(sweep, stay), actions, isDryRun, useHub }, member),
      ).catch((error: unknown) => failureOf(signal.aborted ? CANCELLED : error));
      onProgress?.(++done, members.length);
      const { name } = member.admin;
      return { cluster: name, kind: 'Cluster', name, ...outcome, actions };
    }),
  );
}

export type Outcome = Status & Pick<Result, 'warnings' | 'notAfter'>;

export function enrolled(
  run: Writer,
  message: string,
  warnings: string[],
  notAfter?: number,
): Outcome {
  const warned = warnings.length > 0 && { warnings };
  if (run.isDryRun && run.actions.length > 0)
    return { state: 'Due', reason: 'Enrolled', message: 'Run this without --dry-run.', ...warned };
  return { state: 'Healthy', reason: 'Enrolled', message, notAfter, ...warned };
}

export function failureOf(error: unknown): Status {
  const status = statusOf(error, { confidential: true });
  const { reason, message } = status;
  if (reason === 'Cancelled') return { ...status, message: 'It was stopped. Run this again.' };
  return reason === 'Forbidden'
    ? { ...status, state: 'Broken', message: `${message}\nUse an administrator's context.` }
    : status;
}
