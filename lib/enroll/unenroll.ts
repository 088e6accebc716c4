// `unenroll`: takes a cluster out of the fleet, and leaves its webhooks working.

import type { Cluster } from '../clusters/cluster.js';
import { fleetOf } from '../clusters/fleet.js';
import { ReconcileError } from '../job/failure.js';
import { certrotor, forCluster, toDo } from '../job/remedy.js';
import { isFailure, type Result } from '../job/result.js';
import { type Connection, refusedConnection } from '../kube/client.js';
import { KubeError } from '../kube/errors.js';
import { collect, sweep } from '../sweep/sweep.js';
import { UsageError } from '../util/errors.js';
import { SECOND, timestamp } from '../util/time.js';
import { sanitised } from '../util/words.js';
import { removeCrds } from './crds.js';
import { revokeHub, withHub } from './hub.js';
import {
  contextNamed,
  eachMember,
  enrollmentName,
  failureOf,
  listedClusters,
  type Member,
  memberOf,
  type MemberRun,
  namesake,
  type Outcome,
  type Request,
  requireSameCluster,
} from './members.js';
import { accountIn, areOurs, type Claim } from './owner.js';
import { enrolledObjects, type RbacObject, refusal, remove, restore } from './rbac.js';
import { removeKubeconfig } from './store.js';

/** For the authorizer to hear of it, and for the hub's last requests to land. */
const REVOCATION = SECOND;
/** The cluster has answered, and it is the context that will not do. */
const STILL_THERE: readonly Result['reason'][] = ['Forbidden', 'Unauthorized'];

export interface UnenrollRequest extends Request {
  readonly names: readonly string[];
}

type Leaving = UnenrollRequest & { readonly fleet: readonly Cluster[] };

/** Rejects with a `UsageError` before it writes anything. */
export function unenroll(request: UnenrollRequest): Promise<Result[]> {
  return withHub(request, async (hub) => {
    const fleet = await listedClusters(request);
    const named = request.names.map((name) => memberNamed(name, fleet, request));
    const members = [...new Map(named.map((each) => [each.admin.name, each])).values()];
    const results = await eachMember(request, members, (run, each) =>
      leave(run, each, { ...request, fleet }),
    );
    const hasLeft = ({ name }: Cluster): boolean =>
      results.some(({ cluster, reason }) => cluster === name && reason === 'Unenrolled');
    // Another source may be empty for now, and get its clusters from elsewhere.
    const configs = [request.config, hub?.installation?.running ?? request.config];
    const hasOneSource = configs.every(({ clusters }) => clusters?.length === 1);
    const isLast = hub && hasOneSource && fleet.every(hasLeft) && !results.some(isFailure);
    return isLast ? [...results, await revokeHub(hub)] : results;
  });
}

function memberNamed(name: string, fleet: readonly Cluster[], request: UnenrollRequest): Member {
  const { contexts, force } = request;
  const known = fleet.find((each) => each.name === name);
  if (!known || namesake(known, contexts)) {
    const context = contextNamed(name, contexts, fleet);
    return memberOf(context, known ?? namesake(context, fleet));
  }
  const cause = `there is no administrator's context for "${name}"`;
  if (!force)
    throw new UsageError(
      sanitised(`${cause}; give --kubeconfig, or --force if the cluster is gone`),
    );
  const connect = (): Connection => refusedConnection(new KubeError('BadCredentials', cause));
  return memberOf({ ...known, connect }, known);
}

async function leave(run: MemberRun, member: Member, request: Leaving): Promise<Outcome> {
  const { listed } = member;
  const stored = listed?.enrollment && listed.store;
  const lines = await clearCluster(run, member, request).catch((error: unknown) => {
    const { reason, message, state } = failureOf(error);
    if (!stored || run.signal.aborted || STILL_THERE.includes(reason)) throw error;
    if (request.force) return [`Its account and roles may remain: ${message}`];
    throw state === 'Unreachable'
      ? new ReconcileError(reason, `${message}\nIf the cluster is gone, add --force.`)
      : error;
  });
  // Last, since a second run knows the account by it.
  if (stored) await removeKubeconfig(run, stored);
  const outcome = { state: 'Skipped', reason: 'Unenrolled', message: lines.join('\n') } as const;
  if (!listed || stored) return outcome;
  const warnings = [`Remove it from ${listed.source} too, or certrotor goes on visiting it.`];
  return { ...outcome, warnings };
}

/** Gives what its owner needs to know. */
async function clearCluster(run: MemberRun, member: Member, request: Leaving): Promise<string[]> {
  const name = enrollmentName(request, member);
  const objects = await enrolledObjects(run.api, name);
  await requireSameCluster(run, member);
  const { listed } = member;
  if (objects.length === 0 && !listed) return ['It is not enrolled.'];
  if (objects.length === 0 && listed && !listed.enrollment) {
    const message = `It is not enrolled. ${toDo('let go of its certificates', certrotor('release', '--all'))}`;
    throw refusal(forCluster({ message }, listed, request.env).message);
  }
  await requireOurs(run, objects, member, request);

  const bindings = objects.filter(({ subjects }) => subjects);
  let released = await release(run, member, request, { plan: true });
  try {
    // A hub that still had its rights would adopt each certificate again as it is released.
    await remove(run, bindings);
    if (!run.isDryRun) {
      await run.clock.sleep(REVOCATION, run.signal);
      released = await release(run, member, request, { plan: false });
    }
  } catch (error) {
    // The run's own connection is of no use once it has been stopped.
    const { requestTimeout } = request.config;
    const api = member.admin.connect({ requestTimeout, signal: new AbortController().signal });
    await restore({ ...run, api }, name, bindings).finally(() => api.close());
    throw error;
  }
  const keepsCrds = await removeCrds(run, name);
  await remove(
    run,
    objects.filter((each) => !bindings.includes(each)),
  );
  return [
    ...released,
    ...(keepsCrds
      ? ["cert-manager's CRDs stay, as they hold objects. Nothing serves those now."]
      : []),
  ];
}

async function requireOurs(
  run: MemberRun,
  objects: readonly RbacObject[],
  { listed }: Member,
  { config, fleet, force }: Leaving,
): Promise<void> {
  const uid = accountIn(objects)?.metadata.uid;
  const holder = fleet.find(({ enrollment }) => enrollment && enrollment.account.uid === uid);
  if (holder && holder !== listed)
    throw refusal(`It is enrolled as "${holder.name}". Give the context that name.`);
  const subject = subjectOf(listed, config);
  if (force || (await areOurs(run, objects, { config, listed, subject }))) return;
  throw refusal(
    "It is enrolled for a credential that this configuration does not list, such as another fleet's. Check the file, the hub and --name. To remove that enrollment anyway, add --force.",
  );
}

/** As far as that can be told without a credential, which may have ended. */
function subjectOf(listed: Cluster | undefined, { clusters }: Leaving['config']): Claim['subject'] {
  if (!clusters || listed?.enrollment) return { kind: 'ServiceAccount' };
  return listed && { kind: 'User' };
}

/** Gives a line for each certificate. Without `force`, it rejects unless all are let go. */
async function release(
  { actions, signal, isDryRun }: MemberRun,
  { admin }: Member,
  request: UnenrollRequest,
  { plan }: { readonly plan: boolean },
): Promise<string[]> {
  const intent = { kind: 'release' } as const;
  const fleet = fleetOf(request.config, request, [admin]);
  const results = await collect(
    sweep(fleet, { kind: 'request', certificate: undefined, intent, plan }, { signal }),
  );
  const failures = results.filter(isFailure);
  const isRefused = failures.length > 0 && !request.force;
  if (!plan || (isDryRun && !isRefused)) actions.push(...results.flatMap((each) => each.actions));
  const line = ({ name, message }: Result): string => `${name}: ${message.split('\n')[0] ?? ''}`;
  if (!isRefused)
    return [
      ...failures.map(leftAsItIs),
      ...results.filter(({ reason }) => reason === 'Released').map(line),
    ];
  throw refusal(
    [
      ...failures.map(({ name, message }) => `${name}: ${message}`),
      'It stays enrolled. To unenroll it anyway, add --force.',
    ].join('\n'),
  );
}

/** Its own message would advise a command that has lost its credential. */
function leftAsItIs({ name, reason, notAfter }: Result): string {
  const end = notAfter === undefined ? '' : ` It expires at ${timestamp(notAfter)}.`;
  return `${name}: It was not released (${reason}), and keeps its record.${end}`;
}
