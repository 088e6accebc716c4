// `unenroll`: takes a cluster out of the fleet, and leaves its webhooks working.

import type { Cluster } from '../clusters/cluster.js';
import { fleetOf } from '../clusters/fleet.js';
import { isFailure, type Result } from '../job/result.js';
import { type Connection, refusedConnection } from '../kube/client.js';
import { KubeError } from '../kube/errors.js';
import { collect, sweep } from '../sweep/sweep.js';
import { UsageError } from '../util/errors.js';
import { SECOND } from '../util/time.js';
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
import { enrolledObjects, refusal, remove, restore } from './rbac.js';
import { removeKubeconfig } from './store.js';

/** For the authorizer to hear of it, and for the hub's last requests to land. */
const REVOCATION = SECOND;

export interface UnenrollRequest extends Request {
  readonly names: readonly string[];
  /** Go on past a cluster that is gone, and a certificate that cannot be released. */
  readonly force: boolean;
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
    const isLast =
      hub && fleet.length > 0 && fleet.every(hasLeft) && request.config.clusters?.length === 1;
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
    if (!request.force || !stored || run.signal.aborted) throw error;
    return [`Its account and roles may remain: ${failureOf(error).message}`];
  });
  // Last, since a second run knows the account by it.
  if (stored) await removeKubeconfig(run, stored);
  const warnings =
    listed && !stored
      ? [`Remove it from ${listed.source} too, or certrotor goes on visiting it.`]
      : [];
  return { state: 'Skipped', reason: 'Unenrolled', message: lines.join('\n'), warnings };
}

/** Gives what its owner needs to know. */
async function clearCluster(run: MemberRun, member: Member, request: Leaving): Promise<string[]> {
  const name = enrollmentName(request, member);
  const objects = await enrolledObjects(run.api, name);
  await requireSameCluster(run, member);
  if (objects.length === 0) {
    if (member.listed?.enrollment) return ['Nothing of the enrollment was left in the cluster.'];
    throw refusal(
      'It is not enrolled. To let go of its certificates, run certrotor release --all.',
    );
  }
  const holder = request.fleet.find(({ enrollment }) =>
    objects.some(({ metadata }) => enrollment && metadata.uid === enrollment.account.uid),
  );
  if (holder && holder !== member.listed)
    throw refusal(`It is enrolled as "${holder.name}". Give the context that name.`);

  const bindings = objects.filter(({ subjects }) => subjects);
  let released = await release(run, member, request, { plan: true });
  // A hub that still had its rights would adopt each certificate again as it is released.
  await remove(run, bindings);
  if (!run.isDryRun) {
    await run.clock.sleep(REVOCATION, run.signal);
    released = await release(run, member, request, { plan: false }).catch(
      async (error: unknown) => {
        await restore(run, name, bindings);
        throw error;
      },
    );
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
    return [...failures, ...results.filter(({ reason }) => reason === 'Released')].map(line);
  throw refusal(
    [...failures.map(line), 'It stays enrolled. To leave it as it is, add --force.'].join('\n'),
  );
}
